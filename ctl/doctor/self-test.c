#include "ctl/doctor/self-test.h"

#include <inttypes.h>

#include "ctl/control/command.h"
#include "ctl/control/save.h"
#include "ctl/doctor/known-program.h"
#include "lib/decode/timeline/scan.h"
#include "lib/format/records.h"

#define TRACED_ROUNDS 300
/* Enough to span dozens of sampling periods. */
#define SAMPLED_ROUNDS 20000

#define REMEDY "; please report this, with the output of lscpu and uname -r"

typedef struct round_check {
        const uint64_t *truth;
        size_t length;
        size_t position; /* in the truth; 0 between rounds */
        uint64_t rounds; /* that were equal from start to end */
        uint64_t gaps;
        ptd_error *finding;
} round_check;

static int compare_item(round_check *c, const ptd_item *item) {
        if (item->kind == PTD_ITEM_ERROR)
                return ptd_error_set(c->finding, -EILSEQ,
                                     "The test program's trace fails at 0x%" PRIx64 ": %s" REMEDY,
                                     item->address, item->cause ?: ptd_fault_name(item->fault));

        /* Real hardware may overflow. That costs a round, but is no wrong answer. */
        if (ptd_item_is_gap(item)) {
                c->position = 0;
                c->gaps++;
        }
        if (item->kind != PTD_ITEM_INSTRUCTION)
                return 0;

        if (item->address == c->truth[c->position])
                c->position++;
        else if (c->position > 0)
                return ptd_error_set(c->finding, -EILSEQ,
                                     "The decode is wrong: instruction %zu of round %" PRIu64
                                     " ran at 0x%" PRIx64 ", not at 0x%" PRIx64 REMEDY,
                                     c->position + 1, c->rounds + 1, c->truth[c->position], item->address);

        if (c->position == c->length) {
                c->position = 0;
                c->rounds++;
        }
        return 0;
}

static int compare_items(const ptd_item *items, size_t count, void *userdata) {
        int r = 0;

        for (size_t i = 0; r == 0 && i < count; i++)
                r = compare_item(userdata, &items[i]);
        return r;
}

static bool has_wrapped(ptd_thread *thread) {
        const ptd_bundle *bundle = ptd_trace_bundle(ptd_thread_trace(thread));

        PTD_FOREACH(cpu, bundle->cpus, bundle->n_cpus)
                if (cpu->stream.wrapped || cpu->switches_wrapped)
                        return true;
        return ptd_thread_task(thread)->stream.wrapped;
}

static int check_thread(ptd_thread *thread, ptd_error *finding) {
        PTD_AUTO(ptd_freep) uint64_t *truth = NULL;
        round_check c = { .finding = finding };
        int r;

        r = ctl_known_program_step(&truth, &c.length, finding);
        if (r < 0)
                return r;

        c.truth = truth;
        r = ptd_thread_scan(thread, &(ptd_scan_options){ .level = PTD_SCAN_ALL }, compare_items, &c,
                            finding);
        if (r < 0)
                return r;

        if (c.rounds == 0 || c.rounds > TRACED_ROUNDS ||
            (c.rounds < TRACED_ROUNDS && c.gaps == 0 && !has_wrapped(thread)))
                return ptd_error_set(finding, -EILSEQ,
                                     "The decode has %" PRIu64 " of the test program's %d rounds" REMEDY,
                                     c.rounds, TRACED_ROUNDS);

        ptd_error_format(finding, 0,
                         "%s decoded instructions (%" PRIu64 " of %d rounds) equal single-stepping, address "
                         "for address",
                         ptd_format_count(c.rounds * c.length).text, c.rounds, TRACED_ROUNDS);
        return 0;
}

/* Takes the bundle over. */
static int check_trace(ptd_bundle *bundle, pid_t pid, ptd_error *finding) {
        PTD_AUTO(ptd_trace_freep) ptd_trace *trace = NULL;
        ptd_thread *thread;
        int r;

        r = ptd_trace_new(bundle, NULL, &trace, finding);
        if (r < 0)
                return r;

        thread = ptd_trace_find_thread(trace, pid);
        if (!thread)
                return ptd_error_set(finding, -ENODATA, "The snapshot lacks the test program" REMEDY);
        return check_thread(thread, finding);
}

static int check_samples(const ptd_bundle *bundle, pid_t pid, ptd_error *finding) {
        uint64_t count = 0;

        PTD_FOREACH(cpu, bundle->cpus, bundle->n_cpus) {
                ptd_sample sample;

                for (size_t offset = 0; ptd_samples_next(&cpu->samples, &offset, &sample);)
                        count += sample.pid == pid;
        }
        if (count == 0)
                return ptd_error_set(finding, -ENODATA,
                                     "The snapshot has no sample of the test program" REMEDY);

        ptd_error_format(finding, 0, "A test program was recorded, and its snapshot has %" PRIu64 " samples",
                         count);
        return 0;
}

int ctl_self_test(ctl_session *session, bool intel_pt, ptd_error *finding) {
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *bundle = NULL;
        PTD_AUTO(ctl_command_abandon) pid_t child = 0;
        int r;

        r = ctl_known_program_spawn(intel_pt ? TRACED_ROUNDS : SAMPLED_ROUNDS, &child, finding);
        if (r < 0)
                return r;

        r = ctl_session_record(session, child, finding);
        if (r >= 0)
                r = ctl_command_finish(&child, finding);
        if (r >= 0)
                r = ctl_snapshot_open(session->client, &(ctl_snapshot){ .name = session->name }, &bundle,
                                      NULL, finding);
        if (r < 0)
                return r;

        return bundle->type == PTD_BUNDLE_SAMPLE ? check_samples(bundle, session->child, finding)
                                                 : check_trace(PTD_STEAL(bundle), session->child, finding);
}
