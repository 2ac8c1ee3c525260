#include "daemon/capture/source/intel-pt.h"

#include "daemon/capture/host/fan-out.h"
#include "daemon/capture/perf/copy.h"
#include "daemon/capture/source/arrange.h"

/* A process that is going to leave its cgroup, as a login's or a container's does, does so soon after its
 * birth. */
#define LEAVING_USEC 1000000
#define MAX_LEAVERS 1024
/* Reopening is a gap, which a program that ends before this is spared. */
#define JIT_DELAY_NS (5 * PTD_NS_PER_SEC)

static bool overlap(const ptd_source *a, const ptd_source *b) {
        return ptd_target_contains(ptd_source_target(a), ptd_source_target(b)) ||
               ptd_target_contains(ptd_source_target(b), ptd_source_target(a));
}

static int configure(ptd_source *source, const ptd_recorder_options *options, ptd_ring_plan *plan,
                     ptd_error *err) {
        const ptd_tracer *other;
        int r = ptd_pt_configure(source, options, err);

        if (r < 0)
                return r;
        plan->switch_ring_divisor = PTD_PT_SWITCH_RING_DIVISOR;
        plan->max_default_bytes = 16 * PTD_MIB;
        plan->contiguous = source->unit->pmu.needs_contiguous_ring;

        TAILQ_FOREACH(other, &source->unit->tracers, siblings) {
                if (!overlap(source, other->source))
                        continue;
                if (!PTD_EXCHANGE(source->psb_period_given, true))
                        source->pt.psb_period = other->source->pt.psb_period;
                if (!ptd_pt_options_equal(&other->source->pt, &source->pt))
                        return ptd_error_set(
                                err, -EBUSY,
                                "Recording \"%s\" holds the Intel PT rings with other options, so they cannot be "
                                "shared; use the same PT options, or stop it",
                                other->source->name);
                if (other->running &&
                    ptd_target_contains(ptd_source_target(other->source), ptd_source_target(source)))
                        plan->joined_bytes = other->setup.lender->setup.buffer_bytes;
        }
        return 0;
}

/* A process that has left a cgroup keeps its events, and cannot have others until they are taken from it. */
static void find_leavers(const ptd_source *source, pid_t pid) {
        ptd_tracer *other;

        if (PTD_EXCHANGE(source->unit->finding_leavers, true))
                return;
        TAILQ_FOREACH(other, &source->unit->tracers, siblings)
                if (other->source != source &&
                    (pid == 0 ||
                     (other->tasks.by_cpu && ptd_processes_find_live(&other->source->tracker->table, pid))))
                        ptd_tracker_sync(other->source->tracker);
        source->unit->finding_leavers = false;
}

static int start(ptd_source *source, uint64_t buffer_bytes, ptd_error *err) {
        ptd_tracer *tracer;
        int r;

        if (!source->psb_period_given)
                source->pt.psb_period = ptd_pmu_psb_period_for(&source->unit->pmu, buffer_bytes);
        find_leavers(source, 0);
        tracer = source->state = ptd_tracer_new(source, buffer_bytes);
        if (!tracer)
                return ptd_error_oom(err);
        source->stops = &tracer->stops;
        LIST_INSERT_HEAD(&source->unit->users, source, pt_users);
        r = ptd_stack_events_init(&tracer->switches.stacks, source->stacks, &tracer->switches.rings, NULL,
                                  err);
        return r < 0 ? r : ptd_tracers_arrange(source->unit, NULL, err);
}

static void close_source(ptd_source *source) {
        if (!source->state)
                return;
        LIST_REMOVE(source, pt_users);
        ptd_tracers_arrange(source->unit, source->state, NULL);
        ptd_foreign_clear(&source->foreign);
}

static void stop(ptd_source *source, ptd_stop reason) {
        ptd_tracer_stop(source->state, reason);
        if (reason == PTD_STOP_PAUSE)
                ptd_tracers_arrange(source->unit, NULL, NULL);
}

static void restart(ptd_source *source, ptd_stop reason) {
        ptd_tracer *tracer = source->state;

        ptd_stop_count_remove(&tracer->stops, reason);
        if (reason == PTD_STOP_PAUSE)
                ptd_tracers_arrange(source->unit, NULL, NULL);
        else
                ptd_tracers_apply_stops(source->unit);
}

static void stop_ring(ptd_source *source, int cpu, PTD_UNUSED pid_t tid) {
        ptd_tracer_stop_ring(source->state, cpu);
}

static int follow_cgroup(ptd_source *source, ptd_error *err) {
        ptd_tracer *tracer = source->state;
        int r = ptd_tracers_arrange(source->unit, NULL, err);

        if (r < 0 || !tracer->tasks.by_cpu)
                return r;
        ptd_tracer_stop(tracer, PTD_STOP_REOPEN);
        r = ptd_tracer_open_switches(tracer, PTD_ANY_CPU, err);
        ptd_tracer_restart(tracer, PTD_STOP_REOPEN);
        return r;
}

static int reopen_cpu(ptd_source *source, int cpu, ptd_error *err) {
        ptd_tracer *tracer = source->state;

        if (tracer->setup.tracing == PTD_TRACING_CPUS && tracer->setup.n_borrowers == 0 &&
            !tracer->reopening && ptd_budget_available(source->budget) > 2 * tracer->setup.buffer_bytes)
                return ptd_tracer_reopen_cpu(tracer, cpu, err);
        tracer->stale = true;
        return ptd_tracers_arrange(source->unit, NULL, err);
}

static int follow_thread(ptd_source *source, ptd_known_thread *thread, ptd_error *err) {
        ptd_tracer *tracer = source->state, *lender = tracer->setup.lender;
        bool is_process = thread->tid == thread->process->pid;

        if (thread->exit_ns || !lender->tasks.by_cpu)
                return 0;
        /* The lender does not hear of a move into a cgroup below its own. */
        if (lender != tracer) {
                if (is_process && thread->process->parent == 0)
                        ptd_tracker_sync_later(lender->source->tracker, 0);
                return 0;
        }

        if (is_process && ptd_source_target(source)->kind == PTD_TARGET_CGROUP)
                ptd_tracker_sync_later(source->tracker, LEAVING_USEC);
        if (thread->inheritance == PTD_INHERITED)
                return 0;
        find_leavers(source, thread->process->pid);
        return ptd_tracer_attach(tracer, thread, err);
}

/* With return compression, one call of code that a bundle lacks loses every return until the next PSB. */
static int follow_code(ptd_source *source, ptd_error *err) {
        uint64_t due_ns = source->tracker->table.jit_ns + JIT_DELAY_NS,
                 now_ns = ptd_clock_now(source->clock);
        const ptd_processes *table = &source->tracker->table;
        ptd_tracer *tracer = source->state;

        if (table->jit_ns == 0 || tracer->setup.lender->setup.no_return_compression ||
            table->by_pid.count == table->n_exited_processes)
                return 0;
        if (now_ns < due_ns || !tracer->running) {
                if (!tracer->stops.by_reason[PTD_STOP_PAUSE] && !tracer->stops.by_reason[PTD_STOP_YIELD])
                        ptd_tracker_sync_later(source->tracker,
                                               (now_ns < due_ns ? due_ns - now_ns : JIT_DELAY_NS) /
                                                       PTD_NS_PER_USEC);
                return 0;
        }
        tracer->stale = true;
        return ptd_tracers_arrange(source->unit, NULL, err);
}

/* Only closing the events that they have inherited takes them away. */
static int follow_leavers(ptd_source *source, const ptd_pids *pids, ptd_error *err) {
        ptd_tracer *tracer = source->state, *reader;

        if (!tracer->tasks.by_cpu || ptd_source_target(source)->kind != PTD_TARGET_CGROUP)
                return 0;
        TAILQ_FOREACH(reader, &source->unit->tracers, siblings) {
                ptd_pids *leavers = &reader->source->foreign.leavers;

                if (reader->setup.lender != tracer)
                        continue;
                if (leavers->count > MAX_LEAVERS)
                        leavers->count = 0;
                PTD_FOREACH(pid, pids->items, pids->count)
                        ptd_pids_add(leavers, *pid);
                ptd_tracer_mark_foreign(reader);
        }
        tracer->stale = true;
        return ptd_tracers_arrange(source->unit, NULL, err);
}

/* All are given up or taken back together, for the first that is asked. */
static void yield(ptd_source *source) {
        ptd_tracer *tracer;

        TAILQ_FOREACH(tracer, &source->unit->tracers, siblings)
                if (!tracer->stops.by_reason[PTD_STOP_YIELD])
                        ptd_tracer_stop(tracer, PTD_STOP_YIELD);
        ptd_tracers_arrange(source->unit, NULL, NULL);
}

static int take_back(ptd_source *source, ptd_error *err) {
        ptd_tracer *tracer;
        int r;

        TAILQ_FOREACH(tracer, &source->unit->tracers, siblings) {
                if (!tracer->stops.by_reason[PTD_STOP_YIELD])
                        continue;
                /* The pause lasts until its events are open. */
                if (!PTD_EXCHANGE(tracer->reopening, true))
                        ptd_stop_count_add(&tracer->stops, PTD_STOP_REOPEN, 0);
                ptd_stop_count_remove(&tracer->stops, PTD_STOP_YIELD);
        }
        r = ptd_tracers_arrange(source->unit, NULL, err);
        if (r < 0)
                yield(source);
        return r;
}

typedef struct ring_copies {
        const ptd_tracer *tracer;
        ptd_bundle *bundle;
        bool failed;
} ring_copies;

static void copy_ring(size_t index, void *userdata) {
        ring_copies *copies = userdata;
        ptd_cpu *cpu = &copies->bundle->cpus[index];

        if (ptd_pt_ring_copy(&copies->tracer->rings[cpu->id], &cpu->stream) < 0)
                __atomic_store_n(&copies->failed, true, __ATOMIC_RELAXED);
}

static int copy(ptd_source *source, ptd_bundle *bundle) {
        const ptd_tracer *tracer = source->state;
        ring_copies copies = { tracer, bundle, false };

        ptd_source_begin_copy(source, bundle);
        copies.failed = ptd_switch_rings_prepare_copy(&tracer->switches, bundle) < 0;
        if (!copies.failed) {
                ptd_switch_rings_copy(&tracer->switches, bundle);
                ptd_fan_out(bundle->n_cpus, copy_ring, &copies);
        }
        ptd_source_end_copy(source);
        return copies.failed ? -ENOMEM : 0;
}

static void describe(const ptd_source *source, ptd_bundle *bundle) {
        PTD_FOREACH(cpu, bundle->cpus, source->lost_tsc ? bundle->n_cpus : 0) {
                ptd_copy_trim(&cpu->switches, 0);
                cpu->switches_wrapped = true;
        }
        ptd_pt_describe(source, bundle);
}

static int find_tail(ptd_source *source, int cpu, pid_t tid, uint64_t time_ns, ptd_blob *ret) {
        const ptd_tracer *tracer = source->state;

        return ptd_pt_tails_find(&tracer->setup.lender->tails, cpu, tid, time_ns, ret);
}

static void mute_tails(ptd_source *source, bool mute) {
        ptd_tracer *tracer = source->state;

        ptd_pt_tails_mute(&tracer->setup.lender->tails, mute);
        ptd_pt_tails_mute(&tracer->tails, mute);
}

static int report(ptd_source *source, ptd_recorder_status *status) {
        ptd_tracer *tracer = source->state;
        const ptd_tracer_setup *lent = &tracer->setup.lender->setup;
        uint64_t end_ns = ptd_stop_count_end_ns(&tracer->stops, source->clock);

        status->shared = tracer->setup.foreign;
        status->traced_cgroup = tracer->setup.cgroup;
        status->pt.no_return_compression |= lent->no_return_compression;
        status->buffer_bytes = lent->buffer_bytes;
        for (size_t cpu = 0; cpu < source->cpus->n_possible; cpu++)
                if (ptd_pt_ring_report(&tracer->rings[cpu], (int) cpu, 0, source->clock, end_ns, status) < 0)
                        return -ENOMEM;
        if (ptd_rings_report(&tracer->tails.rings, status) < 0)
                return -ENOMEM;
        return ptd_rings_report(&tracer->switches.rings, status);
}

const ptd_source_driver ptd_intel_pt_driver = {
        .kind = PTD_SOURCE_INTEL_PT,
        .per_cpu = true,
        .configure = configure,
        .start = start,
        .close = close_source,
        .stop = stop,
        .restart = restart,
        .copy = copy,
        .report = report,
        .describe = describe,
        .stop_ring = stop_ring,
        .follow_cgroup = follow_cgroup,
        .reopen_cpu = reopen_cpu,
        .follow_thread = follow_thread,
        .follow_code = follow_code,
        .follow_leavers = follow_leavers,
        .yield = yield,
        .take_back = take_back,
        .find_tail = find_tail,
        .restore_tail = ptd_pt_tail_restore,
        .mute_tails = mute_tails,
};
