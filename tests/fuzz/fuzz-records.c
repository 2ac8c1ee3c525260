/* perf records, as a bundle stores them and as the daemon takes them from the kernel. */
#include "daemon/capture/perf/ring.h"
#include "daemon/capture/process/sideband.h"
#include "lib/format/records.h"
#include "tests/fuzz/fuzz.h"

/* Above every real pid. */
#define NO_SUCH_PID 0x7f000000
#define MMAP2_PATH_OFFSET 72

static void read_switches(const ptd_blob *blob) {
        PTD_AUTO(ptd_freep) ptd_switch *switches = NULL;
        PTD_AUTO(ptd_blob_clear) ptd_blob encoded = { 0 };
        size_t count = 0;
        int r = ptd_switches_parse(blob, &switches, &count)
                        ?: ptd_switches_encode(switches, count, &encoded);

        assert(r == 0 && encoded.size <= blob->size);
}

static bool ends_before(ptd_packed_stack stack, const uint8_t *end) {
        return !stack.head ||
               stack.head->n_words <= (size_t) (end - (const uint8_t *) stack.words) / sizeof(*stack.words);
}

static void read_samples(const ptd_blob *blob) {
        ptd_wait_record wait;
        ptd_sample sample;

        for (size_t offset = 0; ptd_samples_next(blob, &offset, &sample);)
                assert((const uint8_t *) (sample.frames + sample.n_frames) <= blob->data + offset &&
                       ends_before(sample.stack, blob->data + offset));
        for (size_t offset = 0; ptd_waits_next(blob, &offset, &wait);)
                assert(ends_before(wait.stack, blob->data + offset) &&
                       ends_before(wait.waker_stack, blob->data + offset));
}

/* Keeps a record from naming a process or a file of this machine. */
static void disarm(struct perf_event_header *record) {
        size_t n_ids = record->type == PERF_RECORD_FORK || record->type == PERF_RECORD_EXIT ? 4 : 2;
        int32_t *ids = (int32_t *) (record + 1);
        char *bytes = (char *) record;

        for (size_t i = 0; i < n_ids && (char *) (ids + i) < bytes + record->size; i++)
                ids[i] = NO_SUCH_PID | (ids[i] & 0xf);
        if (record->size > MMAP2_PATH_OFFSET && bytes[MMAP2_PATH_OFFSET] == '/')
                bytes[MMAP2_PATH_OFFSET] = '_';
}

static void apply_sideband(const ptd_blob *blob) {
        PTD_AUTO(ptd_freep) const struct perf_event_header **records = NULL;
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *bundle = ptd_bundle_new();
        ptd_code_cache cache = { 0 };
        ptd_processes table;
        size_t count = 0;
        int r = ptd_records_index(blob, &records, &count);

        ptd_processes_init(&table, &cache);
        for (size_t i = 0; i < count && r == 0; i++) {
                disarm((struct perf_event_header *) records[i]);
                r = ptd_sideband_apply(&table, &(ptd_clock){ 0 }, NULL, records[i]);
        }
        r = r ?: ptd_processes_export(&table, true, bundle);
        ptd_processes_clear(&table);
        assert(r == 0 && cache.by_path.count == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
        PTD_AUTO(ptd_freep) uint8_t *copy = malloc(size ?: 1);
        ptd_blob blob = { .storage = PTD_BLOB_BORROWED, .data = memcpy(copy, data, size), .size = size };

        read_switches(&blob);
        read_samples(&blob);
        apply_sideband(&blob);
        return 0;
}
