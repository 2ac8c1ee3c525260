/* Writes what a decoder must find. docs/internals/testing.md describes the files. */
#include <sys/stat.h>

#include "lib/base/text.h"
#include "tests/truth/tool/replay.h"

static FILE *create(const char *directory, const char *name, const char *suffix) {
        return MUST(fopen(MUST(ptd_format("%s/%s%s", directory, name, suffix)), "we"));
}

static void finish(FILE *file) {
        if (ferror(file) || fclose(file))
                err(EXIT_FAILURE, "cannot write the truth");
}

static bool is_in_ring(const stretch *s) {
        return s->psb_offset >= s->unit->ring_start;
}

static const char *flow_name(const thread *t, uint64_t position) {
        static const char *const names[] = {
                [KIND_OTHER] = "other",   [KIND_BRANCH] = "branchTaken", [KIND_JUMP] = "jump",
                [KIND_CALL] = "call",     [KIND_INDIRECT_JUMP] = "jump", [KIND_INDIRECT_CALL] = "call",
                [KIND_RETURN] = "return", [KIND_SYSCALL] = "farCall",
        };
        const instruction *i = instruction_at(t, position);

        if (i->kind == KIND_BRANCH && instruction_at(t, position + 1)->address == i->address + i->length)
                return "branchNotTaken";
        return names[i->kind];
}

static uint64_t write_lists(const machine *m, const thread *t, const char *directory) {
        const char *name = MUST(ptd_format("%d", t->tid));
        FILE *addresses = create(directory, name, ""), *details = create(directory, name, ".details");
        FILE *all = create(directory, name, ".all");
        uint64_t count = 0;

        PTD_FOREACH(s, t->stretches, t->n_stretches)
                for (uint64_t position = s->from; is_in_ring(s) && position < s->to; position++) {
                        const instruction *i = instruction_at(t, position);
                        uint64_t tsc = s->tsc + position - s->from;

                        if (i->missing)
                                continue;
                        fprintf(addresses, "0x%016" PRIx64 "\n", i->address);
                        fprintf(details, "0x%016" PRIx64 " %s %u %" PRIu64 " %" PRIu64 "\n", i->address,
                                flow_name(t, position), s->cpu, ptd_tsc_to_ns(&m->bundle->conversion, tsc),
                                position);
                        count++;
                }

        for (uint64_t position = t->start; position < t->end; position++)
                if (instruction_at(t, position)->kind != KIND_INTERRUPTED)
                        fprintf(all, "0x%016" PRIx64 "\n", instruction_at(t, position)->address);

        finish(addresses);
        finish(details);
        finish(all);
        return count;
}

static uint64_t count_instructions(const thread *t) {
        uint64_t count = 0;

        PTD_FOREACH(s, t->stretches, t->n_stretches)
                if (is_in_ring(s))
                        count += s->to - s->from;
        return count;
}

void truth_write(const machine *m, const char *directory) {
        if (mkdir(directory, 0777) < 0)
                err(EXIT_FAILURE, "%s", directory);

        FILE *threads = create(directory, "threads", "");

        PTD_FOREACH(p, m->programs, m->n_programs)
                PTD_FOREACH(t, p->threads, p->hidden ? 0 : p->n_threads)
                        fprintf(threads, "%d %d %" PRIu64 "\n", t->pid, t->tid,
                                settings.counts_only ? count_instructions(t) : write_lists(m, t, directory));
        finish(threads);
}
