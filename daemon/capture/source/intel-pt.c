#include "daemon/capture/source/intel-pt.h"

#include "daemon/capture/perf/copy.h"
#include "daemon/capture/source/pt-unit.h"

typedef struct membership {
        ptd_tracer *tracer;
        uint64_t joined_ns; /* history that was kept until then is from before this recording */
} membership;

static ptd_tracer *tracer_of(const ptd_source *source) {
        return ((membership *) source->state)->tracer;
}

static int check_sharing(const ptd_source *source, ptd_error *err) {
        const ptd_source *holder = ptd_pt_unit_holder(source->unit, true);

        if (holder && !ptd_pt_options_equal(&holder->pt, &source->pt))
                return ptd_error_set(
                        err, -EBUSY,
                        "Recording \"%s\" holds the Intel PT rings with other options, so they cannot be "
                        "shared; use the same PT options, or stop it",
                        holder->name);
        if (holder && holder->paused)
                return ptd_error_set(
                        err, -EBUSY,
                        "Recording \"%s\" holds the Intel PT rings and is paused; resume it or stop it",
                        holder->name);
        return 0;
}

static int configure(ptd_source *source, const ptd_recorder_options *options, ptd_ring_plan *plan,
                     ptd_error *err) {
        const ptd_tracer *shared = source->unit->tracer;
        int r = ptd_pt_configure(source, options, err);

        if (r < 0)
                return r;
        if (shared && !source->psb_period_given)
                source->pt.psb_period = shared->pt.psb_period;
        plan->switch_ring_divisor = PTD_PT_SWITCH_RING_DIVISOR;
        plan->max_default_bytes = 16 * PTD_MIB;
        plan->contiguous = source->unit->pmu.needs_contiguous_ring;
        plan->joined_bytes = shared ? shared->setup.buffer_bytes : 0;
        return check_sharing(source, err);
}

static int start(ptd_source *source, uint64_t buffer_bytes, ptd_error *err) {
        PTD_AUTO(ptd_freep) membership *member = calloc(1, sizeof(*member));
        PTD_AUTO(ptd_tracer_freep) ptd_tracer *made = NULL;
        ptd_pt_unit *unit = source->unit;
        ptd_tracer *tracer = unit->tracer;
        int r;

        if (!member)
                return ptd_error_oom(err);
        if (!tracer) {
                if (!source->psb_period_given)
                        source->pt.psb_period = ptd_pmu_psb_period_for(&unit->pmu, buffer_bytes);
                tracer = made = malloc(sizeof(*made));
                if (!made)
                        return ptd_error_oom(err);
                *made = (ptd_tracer){
                        .pt = source->pt,
                        .pmu = &unit->pmu,
                        .stacks = source->stacks,
                        .cpus = source->cpus,
                        .event = source->event,
                        .budget = unit->budget,
                        .clock = *source->clock,
                };
        }
        r = ptd_tracer_join(
                tracer, (ptd_tracer_member){ source->name, ptd_source_target(source), buffer_bytes }, err);
        if (r < 0)
                return r;

        made = NULL;
        unit->tracer = tracer;
        *member = (membership){ .tracer = tracer, .joined_ns = ptd_clock_now(source->clock) };
        source->state = PTD_STEAL(member);
        source->stops = &tracer->stops;
        LIST_INSERT_HEAD(&unit->users, source, pt_users);
        return 0;
}

static void close_source(ptd_source *source) {
        if (!source->state)
                return;
        LIST_REMOVE(source, pt_users);
        ptd_tracer_leave(tracer_of(source), ptd_source_target(source));
        if (tracer_of(source)->n_members == 0)
                ptd_tracer_free(PTD_STEAL(source->unit->tracer));
        free(source->state);
}

static void stop(ptd_source *source, ptd_stop reason) {
        ptd_tracer_stop(tracer_of(source), reason);
}

static void restart(ptd_source *source, ptd_stop reason) {
        ptd_tracer_restart(tracer_of(source), reason);
}

static void stop_ring(ptd_source *source, int cpu, PTD_UNUSED pid_t tid) {
        ptd_pt_ring_enable(&tracer_of(source)->rings[cpu], false);
}

static bool is_first_member(const ptd_source *source) {
        return tracer_of(source)->members[0].target == ptd_source_target(source);
}

static int check_pause(const ptd_source *source, ptd_error *err) {
        const ptd_tracer *tracer = tracer_of(source);

        if (tracer->n_members == 1)
                return 0;
        return ptd_error_set(
                err, -EBUSY,
                "Recording \"%s\" shares its Intel PT rings with \"%s\", so it cannot be paused; "
                "take a snapshot, or stop one of them",
                source->name, tracer->members[is_first_member(source)].name);
}

static int follow_cgroup(ptd_source *source, ptd_error *err) {
        return ptd_tracer_update(tracer_of(source), err);
}

/* Shared rings are reopened for their first member, even if its own cgroup is gone. */
static int reopen_cpu(ptd_source *source, int cpu, ptd_error *err) {
        return is_first_member(source) ? ptd_tracer_reopen_cpu(tracer_of(source), cpu, err) : 0;
}

static void yield(ptd_source *source) {
        if (is_first_member(source))
                ptd_tracer_yield(tracer_of(source));
}

static int take_back(ptd_source *source, ptd_error *err) {
        return ptd_tracer_take_back(tracer_of(source), err);
}

static int copy_rings(ptd_source *source, ptd_bundle *bundle, ptd_pt_copy *copies) {
        const membership *member = source->state;
        const ptd_pt_ring *rings = member->tracer->rings;

        if (ptd_switch_rings_prepare_copy(&member->tracer->switches, bundle) < 0)
                return -ENOMEM;
        PTD_FOREACH(cpu, bundle->cpus, bundle->n_cpus)
                if (ptd_pt_copy_prepare(&rings[cpu->id], member->joined_ns, &copies[cpu->id]) < 0)
                        return -ENOMEM;

        ptd_source_begin_copy(source, bundle);
        PTD_FOREACH(cpu, bundle->cpus, bundle->n_cpus)
                ptd_pt_copy_take(&rings[cpu->id], &copies[cpu->id]);
        ptd_source_end_copy(source);

        ptd_switch_rings_copy(&member->tracer->switches, bundle);
        PTD_FOREACH(cpu, bundle->cpus, bundle->n_cpus) {
                cpu->stream = ptd_pt_copy_finish(&copies[cpu->id]);
                if (source->lost_tsc) {
                        ptd_copy_trim(&cpu->switches, 0);
                        cpu->switches_wrapped = true;
                }
        }
        return 0;
}

static int copy(ptd_source *source, ptd_bundle *bundle) {
        PTD_AUTO(ptd_freep) ptd_pt_copy *copies = calloc(source->cpus->n_possible, sizeof(*copies));
        ptd_tracer *tracer = tracer_of(source);
        int r;

        /* The owner may have read it anew. */
        tracer->clock = *source->clock;
        r = copies ? copy_rings(source, bundle, copies) : -ENOMEM;
        PTD_FOREACH(left, copies, source->cpus->n_possible)
                ptd_stream_clear(&left->stream);
        bundle->recording.shared = tracer->setup.shared || tracer->was_shared;
        ptd_pt_describe(source, bundle);
        return r;
}

static int report(ptd_source *source, ptd_recorder_status *status) {
        return ptd_tracer_report(tracer_of(source), status);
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
        .stop_ring = stop_ring,
        .check_pause = check_pause,
        .follow_cgroup = follow_cgroup,
        .reopen_cpu = reopen_cpu,
        .yield = yield,
        .take_back = take_back,
};
