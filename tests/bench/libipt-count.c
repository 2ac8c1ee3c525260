/* The peer to beat: counts the instructions in a bundle of one process with libipt alone, as quickly as
 * libipt can. It tells no threads apart and interpolates no time. */
#include <err.h>
#include <intel-pt.h>
#include <inttypes.h>

#include "lib/base/text.h"
#include "lib/bundle/bundle.h"

static void add_code(struct pt_image *image, struct pt_image_section_cache *cache,
                     const ptd_bundle *bundle) {
        PTD_FOREACH(mapping, bundle->processes[0].mappings, bundle->processes[0].n_mappings) {
                PTD_AUTO(ptd_freep)
                char *path =
                        ptd_format("%s/%s", bundle->directory, bundle->files[mapping->file].content.path);
                int section = pt_iscache_add_file(cache, path, mapping->offset,
                                                  mapping->end - mapping->start, mapping->start);

                if (section < 0 || pt_image_add_cached(image, cache, section, NULL) < 0)
                        errx(EXIT_FAILURE, "libipt cannot load %s", path);
        }
}

static uint64_t count_by_blocks(const struct pt_config *config, struct pt_image *image) {
        struct pt_block_decoder *decoder = pt_blk_alloc_decoder(config);
        struct pt_block block;
        struct pt_event event;
        uint64_t count = 0;

        pt_blk_set_image(decoder, image);
        for (int status = pt_blk_sync_forward(decoder); status >= 0;) {
                if (status & pts_event_pending)
                        status = pt_blk_event(decoder, &event, sizeof(event));
                else {
                        block.ninsn = 0;
                        status = pt_blk_next(decoder, &block, sizeof(block));
                        count += block.ninsn;
                }
        }
        pt_blk_free_decoder(decoder);
        return count;
}

static uint64_t count_by_instructions(const struct pt_config *config, struct pt_image *image) {
        struct pt_insn_decoder *decoder = pt_insn_alloc_decoder(config);
        struct pt_insn instruction;
        struct pt_event event;
        uint64_t count = 0;

        pt_insn_set_image(decoder, image);
        for (int status = pt_insn_sync_forward(decoder); status >= 0;) {
                if (status & pts_event_pending)
                        status = pt_insn_event(decoder, &event, sizeof(event));
                else {
                        status = pt_insn_next(decoder, &instruction, sizeof(instruction));
                        count += status >= 0;
                }
        }
        pt_insn_free_decoder(decoder);
        return count;
}

static uint64_t count_stream(const ptd_bundle *bundle, const ptd_stream *stream, struct pt_image *image,
                             bool by_blocks) {
        struct pt_config config = {
                .size = sizeof(config),
                .begin = (uint8_t *) stream->packets.data,
                .end = (uint8_t *) stream->packets.data + stream->packets.size,
                .cpuid_0x15_eax = bundle->timing.tsc_ctc_denominator,
                .cpuid_0x15_ebx = bundle->timing.tsc_ctc_numerator,
                .mtc_freq = bundle->timing.mtc_period,
                .nom_freq = bundle->timing.nominal_ratio,
        };

        if (stream->packets.size == 0)
                return 0;
        return by_blocks ? count_by_blocks(&config, image) : count_by_instructions(&config, image);
}

int main(int argc, char **argv) {
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *bundle = NULL;
        uint64_t count = 0;
        ptd_error error;

        if (argc != 3)
                errx(2, "usage: libipt-count block|instruction BUNDLE");
        if (ptd_bundle_open(argv[2], &bundle, &error) < 0)
                errx(EXIT_FAILURE, "%s", error.message);
        if (bundle->n_processes != 1)
                errx(EXIT_FAILURE, "%s must have one process", argv[2]);

        struct pt_image_section_cache *cache = pt_iscache_alloc(NULL);
        struct pt_image *image = pt_image_alloc(NULL);
        bool by_blocks = ptd_streq(argv[1], "block");

        /* Without a limit, the cache drops a section's blocks whenever the decoder leaves that section. */
        pt_iscache_set_limit(cache, UINT64_MAX);
        add_code(image, cache, bundle);
        PTD_FOREACH(cpu, bundle->cpus, bundle->n_cpus)
                count += count_stream(bundle, &cpu->stream, image, by_blocks);
        PTD_FOREACH(task, bundle->processes[0].tasks, bundle->processes[0].n_tasks)
                count += count_stream(bundle, &task->stream, image, by_blocks);
        printf("%" PRIu64 "\n", count);

        pt_image_free(image);
        pt_iscache_free(cache);
        return 0;
}
