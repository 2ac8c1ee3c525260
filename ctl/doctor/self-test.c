#include "ctl/doctor/self-test.h"

#include <inttypes.h>
#include <signal.h>

#include "ctl/control/command.h"
#include "ctl/control/save.h"
#include "ctl/doctor/rounds.h"
#include "lib/format/records.h"

#define TRACED_ROUNDS 300
#define SHORT_ROUNDS 40
/* Enough to span dozens of sampling periods. */
#define SAMPLED_ROUNDS 20000
/* The traced rounds fill it several times. */
#define SMALL_RING_BYTES (16 * PTD_KIB)
/* How long a triggered snapshot may take to reach the store, and how often to look for it. */
#define TRIGGER_TIMEOUT_MS 30000
#define TRIGGER_POLL_MS 50

typedef struct recorded {
        ctl_plan plan;
        ctl_known_program program;
        pid_t pid;
        ptd_trace *trace;
        ctl_stepped_round *truths; /* by workload, for all trials */
} recorded;

/* Whatever the verdict, finding says what was found. */
typedef struct examination {
        const char *name;
        ctl_verdict (*examine)(const recorded *run, ptd_error *finding);
} examination;

/* One recording, and what is checked in it. */
typedef struct recording_test {
        ctl_plan plan;
        uint64_t buffer_size_bytes;
        examination examinations[6];
} recording_test;

static void recorded_clear(recorded *run) {
        ctl_known_program_clear(&run->program);
        ptd_trace_freep(&run->trace);
}

/* what says in words what these workloads do. */
static ctl_verdict check_rounds(const recorded *run, ctl_workload first, ctl_workload last, const char *what,
                                ctl_rounds *sum, ptd_error *finding) {
        unsigned rounds = 0;

        for (ctl_workload i = first; i <= last; i++) {
                if (ctl_rounds_check(run->trace, run->program.tids[i], i, run->truths + i,
                                     run->plan.rounds[i], sum, finding) < 0)
                        return CTL_VERDICT_FAILED;
                rounds += run->plan.rounds[i];
        }
        if (sum->exact == 0) {
                ptd_error_format(finding, 0, "Gaps in the trace leave none of the %u rounds%s whole", rounds,
                                 what);
                return first == CTL_WORK_PLAIN ? CTL_VERDICT_FAILED : CTL_VERDICT_WARNING;
        }
        ptd_error_format(finding, 0,
                         "%s decoded instructions%s (%" PRIu64 " of %u rounds) equal single-stepping",
                         ptd_format_count(sum->instructions).text, what, sum->exact, rounds);
        return CTL_VERDICT_OK;
}

static ctl_verdict check_plain(const recorded *run, ptd_error *finding) {
        return check_rounds(run, CTL_WORK_PLAIN, CTL_WORK_PLAIN, "", &(ctl_rounds){ 0 }, finding);
}

static ctl_verdict check_sharing(const recorded *run, ptd_error *finding) {
        return check_rounds(run, CTL_WORK_SHARING, CTL_WORK_SHARING_TOO, " of two threads on one CPU",
                            &(ctl_rounds){ 0 }, finding);
}

static ctl_verdict check_migration(const recorded *run, ptd_error *finding) {
        ctl_rounds sum = { 0 };
        ctl_verdict verdict = check_rounds(run, CTL_WORK_MIGRATING, CTL_WORK_MIGRATING,
                                           " of a thread that changes CPU", &sum, finding);

        if (verdict != CTL_VERDICT_OK || sum.cpu_changes > 0 || ptd_trace_bundle(run->trace)->n_cpus == 0)
                return verdict;
        ptd_error_format(finding, 0,
                         "Not tested, as the thread kept to one CPU; run doctor where it may use two");
        return CTL_VERDICT_WARNING;
}

static ctl_verdict check_retpolines(const recorded *run, ptd_error *finding) {
        return check_rounds(run, CTL_WORK_RETPOLINES, CTL_WORK_RETPOLINES, " with retpolines",
                            &(ctl_rounds){ 0 }, finding);
}

static ctl_verdict check_signals(const recorded *run, ptd_error *finding) {
        return check_rounds(run, CTL_WORK_SIGNALS, CTL_WORK_SIGNALS, " with signal handlers",
                            &(ctl_rounds){ 0 }, finding);
}

static ctl_verdict check_wrapping(const recorded *run, ptd_error *finding) {
        ctl_rounds sum = { 0 };
        ctl_verdict verdict =
                check_rounds(run, CTL_WORK_PLAIN, CTL_WORK_PLAIN, " in a ring that wrapped", &sum, finding);

        if (verdict != CTL_VERDICT_OK || sum.wrapped)
                return verdict;
        ptd_error_format(
                finding, 0,
                "Not tested, as the test joined the larger rings of another recording; run doctor without one");
        return CTL_VERDICT_WARNING;
}

static ctl_verdict check_crash(const recorded *run, ptd_error *finding) {
        const ptd_trigger_record *trigger = &ptd_trace_bundle(run->trace)->trigger;
        uint64_t address = (uintptr_t) ctl_known_crash;

        if (!run->plan.crashes) {
                ptd_error_format(finding, 0, "Not tested, as crashes cannot trigger a snapshot here");
                return CTL_VERDICT_WARNING;
        }
        if (trigger->kind != PTD_TRIGGER_CRASH || trigger->signal != SIGILL || trigger->tid != run->pid) {
                ptd_error_format(finding, 0, "The test program's crash did not trigger the snapshot");
                return CTL_VERDICT_FAILED;
        }
        if (trigger->address != address) {
                ptd_error_format(finding, 0, "The test program crashed at 0x%" PRIx64 ", not at 0x%" PRIx64,
                                 address, trigger->address);
                return CTL_VERDICT_FAILED;
        }
        ptd_error_format(finding, 0,
                         "A crash triggered a snapshot, which names the right thread and instruction");
        return CTL_VERDICT_OK;
}

static ctl_verdict check_samples(const recorded *run, ptd_error *finding) {
        const ptd_bundle *bundle = ptd_trace_bundle(run->trace);
        uint64_t count = 0;

        PTD_FOREACH(cpu, bundle->cpus, bundle->n_cpus) {
                ptd_sample sample;

                for (size_t offset = 0; ptd_samples_next(&cpu->samples, &offset, &sample);)
                        count += sample.pid == run->pid;
        }
        if (count == 0) {
                ptd_error_format(finding, 0, "The snapshot has no sample of the test program");
                return CTL_VERDICT_FAILED;
        }
        ptd_error_format(finding, 0, "A test program was recorded, and its snapshot has %" PRIu64 " samples",
                         count);
        return CTL_VERDICT_OK;
}

static const recording_test traced_trials[] = {
        { .plan = { .rounds = { 0, SHORT_ROUNDS, SHORT_ROUNDS, SHORT_ROUNDS, SHORT_ROUNDS, SHORT_ROUNDS },
                    .crashes = true },
          .examinations = { { "test-shared-cpu", check_sharing },
                            { "test-migration", check_migration },
                            { "test-retpolines", check_retpolines },
                            { "test-signals", check_signals },
                            { "test-crash", check_crash } } },
        { .plan = { .rounds = { TRACED_ROUNDS } },
          .buffer_size_bytes = SMALL_RING_BYTES,
          .examinations = { { "test-wrapping", check_wrapping } } },
        { .plan = { .rounds = { TRACED_ROUNDS } }, .examinations = { { "self-test", check_plain } } },
};

static const recording_test sampled_trial = {
        .plan = { .rounds = { SAMPLED_ROUNDS }, .crashes = true },
        .examinations = { { "test-crash", check_crash }, { "self-test", check_samples } },
};

/* Returns 1 if the recording's trigger has saved a bundle, which then leaves the store. */
static int take_triggered(ctl_session *session, ptd_bundle **ret, ptd_error *err) {
        PTD_AUTO(yajl_tree_freep) yajl_val reply = NULL;
        int r;

        ptd_client_begin(session->client, "List", false);
        r = ptd_client_call(session->client, &reply, err);
        PTD_JSON_FOREACH(entry, ptd_json_get(reply, "bundles")) {
                if (!ptd_streq(ctl_text(entry, "recording"), session->name) ||
                    !ptd_streq(ctl_text(entry, "trigger"), "crash"))
                        continue;
                r = ptd_bundle_open(ctl_text(entry, "path"), ret, err);
                ptd_json_string(ptd_client_begin(session->client, "Remove", false), "bundle",
                                ctl_text(entry, "name"));
                (void) ptd_client_call(session->client, NULL, NULL);
                return r < 0 ? r : 1;
        }
        return r;
}

/* If the trigger does not fire, a snapshot on request still serves the other checks. */
static int take_bundle(ctl_session *session, ptd_bundle **ret, ptd_error *err) {
        for (unsigned ms = 0; session->on_crash && ms < TRIGGER_TIMEOUT_MS; ms += TRIGGER_POLL_MS) {
                int r = take_triggered(session, ret, err);

                if (r != 0)
                        return r;
                usleep(TRIGGER_POLL_MS * 1000);
        }
        return ctl_snapshot_open(session->client, &(ctl_snapshot){ .name = session->name }, ret, NULL, err);
}

static int record(ctl_session *session, const recording_test *what, recorded *run, ptd_error *err) {
        ptd_bundle *bundle = NULL;
        int r = ctl_known_program_spawn(&run->program, &run->plan, err);

        run->pid = run->program.pid;
        session->buffer_size_bytes = what->buffer_size_bytes;
        session->on_crash = run->plan.crashes;
        if (r >= 0)
                r = ctl_session_record(session, run->pid, err);
        if (r >= 0)
                r = ctl_command_finish(&run->program.pid, err);
        if (r >= 0)
                r = take_bundle(session, &bundle, err);
        ctl_session_stop(session);
        return r < 0 ? r : ptd_trace_new(bundle, NULL, &run->trace, err);
}

static void run_trial(ctl_checklist *list, ctl_session *session, const recording_test *what,
                      bool catches_crashes, ctl_stepped_round *truths) {
        PTD_AUTO(recorded_clear) recorded run = { .plan = what->plan, .truths = truths };
        unsigned failures = list->counts[CTL_VERDICT_FAILED];
        ptd_error finding;

        run.plan.crashes &= catches_crashes;
        if (record(session, what, &run, &finding) < 0)
                ctl_checklist_add(list, "self-test", CTL_VERDICT_FAILED, finding.message);
        for (const examination *each = what->examinations; run.trace && each->name; each++) {
                ctl_verdict verdict = each->examine(&run, &finding);

                ctl_checklist_add(list, each->name, verdict, finding.message);
        }

        if (run.trace && !list->self_test_failed) {
                ptd_trace_freep(&list->evidence);
                list->evidence = PTD_STEAL(run.trace);
                list->self_test_failed = list->counts[CTL_VERDICT_FAILED] > failures;
        }
}

void ctl_self_test(ctl_checklist *list, ctl_session *session, bool intel_pt, bool catches_crashes) {
        ctl_stepped_round truths[CTL_N_WORKLOADS] = { 0 };

        if (!intel_pt)
                return run_trial(list, session, &sampled_trial, catches_crashes, truths);
        PTD_FOREACH(each, traced_trials, PTD_ELEMENTS(traced_trials))
                run_trial(list, session, each, catches_crashes, truths);
        PTD_FOREACH(truth, truths, CTL_N_WORKLOADS)
                free(truth->addresses);
}
