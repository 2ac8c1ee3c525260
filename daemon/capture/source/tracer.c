#include "daemon/capture/source/tracer.h"

#include "daemon/capture/host/cgroup.h"
#include "daemon/capture/source/sizing.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

static size_t n_rings(const ptd_tracer *tracer) {
        return tracer->rings ? tracer->cpus->n_possible : 0;
}

static uint64_t now(const ptd_tracer *tracer) {
        return ptd_clock_now(&tracer->clock);
}

static void setup_clear(ptd_tracer_setup *setup) {
        free(setup->cgroup);
}

void ptd_tracer_free(ptd_tracer *tracer) {
        PTD_FOREACH(ring, tracer->rings, n_rings(tracer))
                ptd_pt_ring_clear(ring);
        ptd_switch_rings_close(&tracer->switches);
        setup_clear(&tracer->setup);
        free(tracer->stops.pauses.entries);
        free(tracer->rings);
        free(tracer->members);
        free(tracer);
}

static ptd_pt_options options_in_force(const ptd_tracer *tracer) {
        ptd_pt_options options = tracer->pt;

        /* The return stack spans tasks, so another process's code, which a bundle lacks, would spoil it. */
        options.no_return_compression |= tracer->setup.shared;
        return options;
}

static void run_rings(ptd_tracer *tracer, bool run) {
        PTD_FOREACH(ring, tracer->rings, n_rings(tracer))
                ptd_pt_ring_enable(ring, run);
}

void ptd_tracer_stop(ptd_tracer *tracer, ptd_stop reason) {
        if (ptd_stop_count_add(&tracer->stops, reason, now(tracer))) {
                run_rings(tracer, false);
                tracer->stops.stopped_ns = now(tracer);
        }
        ptd_switch_rings_stop(&tracer->switches, reason);
}

void ptd_tracer_restart(ptd_tracer *tracer, ptd_stop reason) {
        uint64_t no_switches_until_ns = 0;

        if (!ptd_stop_count_remove(&tracer->stops, reason))
                return;
        if (tracer->stops.main_reason != PTD_STOP_COPY) {
                no_switches_until_ns = now(tracer);
                ptd_switch_rings_run(&tracer->switches);
        }
        run_rings(tracer, true);
        ptd_stop_count_log_pause(&tracer->stops, no_switches_until_ns, now(tracer));
}

static bool covers_exactly(const ptd_target *target, const char *cgroup) {
        if (target->kind == PTD_TARGET_CGROUP)
                return cgroup && ptd_streq(cgroup, target->cgroup);
        return target->kind == PTD_TARGET_ALL;
}

static int plan(const ptd_tracer *tracer, ptd_tracer_setup *ret) {
        PTD_AUTO(setup_clear) ptd_tracer_setup setup = { 0 };
        const ptd_target *first = tracer->members[0].target;

        if (ptd_set_string(&setup.cgroup, first->cgroup) < 0)
                return -ENOMEM;
        PTD_FOREACH(member, tracer->members, tracer->n_members) {
                setup.buffer_bytes = PTD_MAX(setup.buffer_bytes, member->buffer_bytes);
                if (!member->target->cgroup)
                        free(PTD_STEAL(setup.cgroup));
                else if (setup.cgroup)
                        ptd_cgroup_widen(setup.cgroup, member->target->cgroup);
        }
        PTD_FOREACH(member, tracer->members, tracer->n_members)
                setup.shared |= !covers_exactly(member->target, setup.cgroup);
        setup.cgroup_id = setup.cgroup ? ptd_cgroup_id(first->mount, setup.cgroup) : 0;
        *ret = PTD_EXCHANGE(setup, (ptd_tracer_setup){ 0 });
        return 0;
}

static int open_pt(ptd_tracer *tracer, const ptd_scope *scope, ptd_error *err) {
        ptd_pt_options options = options_in_force(tracer);
        struct perf_event_attr attr =
                ptd_event_attr(&tracer->clock, tracer->pmu->type, ptd_pmu_config(tracer->pmu, &options));

        for (size_t cpu = 0; cpu < n_rings(tracer) && !tracer->stops.by_reason[PTD_STOP_YIELD]; cpu++) {
                ptd_pt_ring *ring = &tracer->rings[cpu];
                int r = 0;

                if (tracer->cpus->online[cpu] && !ring->header)
                        r = ptd_pt_ring_open(ring, &attr, scope, 0, cpu, tracer->setup.buffer_bytes,
                                             now(tracer), err);
                if (r < 0 && r != -ENODEV)
                        return r;
        }
        return 0;
}

/* For one CPU or all. PT events are left disabled. */
static int open_events(ptd_tracer *tracer, int cpu, ptd_error *err) {
        PTD_AUTO(ptd_scope_close) ptd_scope scope = { 0 };
        int r = ptd_scope_open(tracer->members[0].target->mount, tracer->setup.cgroup, &scope,
                               &tracer->setup.cgroup_id, err);

        if (r >= 0)
                r = open_pt(tracer, &scope, err);
        return r < 0 ? r : ptd_switch_rings_attach(&tracer->switches, &scope, tracer->cpus, cpu, err);
}

static void retire_pt(ptd_tracer *tracer, ptd_stop reason) {
        PTD_FOREACH(ring, tracer->rings, n_rings(tracer))
                ptd_pt_ring_retire(ring, ptd_stop_cause(reason), tracer->stops.stopped_ns);
}

static int describe_events(ptd_tracer *tracer) {
        ptd_rings settings = {
                .size = ptd_switch_ring_bytes(PTD_PT_SWITCH_RING_DIVISOR, tracer->setup.buffer_bytes),
                .budget = tracer->budget,
                .clock = &tracer->clock,
                .event = tracer->event,
        };

        ptd_switch_rings_init(&tracer->switches, settings, true);
        tracer->rings = calloc(tracer->cpus->n_possible, sizeof(*tracer->rings));
        PTD_FOREACH(ring, tracer->rings, n_rings(tracer))
                ring->budget = tracer->budget;
        return tracer->rings ? 0 : -ENOMEM;
}

static int open_first(ptd_tracer *tracer, ptd_error *err) {
        int r;

        if (plan(tracer, &tracer->setup) < 0 || describe_events(tracer) < 0)
                return ptd_error_oom(err);
        r = ptd_stack_events_init(&tracer->switches.stacks, tracer->stacks, &tracer->switches.rings, NULL,
                                  err);
        if (r >= 0)
                r = open_events(tracer, PTD_ANY_CPU, err);
        if (r < 0)
                return r;
        ptd_switch_rings_run(&tracer->switches);
        run_rings(tracer, true);
        return 0;
}

static int check_room_for_history(const ptd_tracer *tracer, uint64_t buffer_bytes, ptd_error *err) {
        uint64_t needed = 0, available = ptd_budget_available(tracer->budget);

        PTD_FOREACH(ring, tracer->rings, n_rings(tracer))
                needed += ptd_pt_ring_reopen_bytes(ring, buffer_bytes);
        if (needed <= available)
                return 0;
        return ptd_error_set(
                err, -EDQUOT,
                "Sharing the PT rings of recording \"%s\" needs %s to keep its history, but the budget "
                "has room for %s; raise the budget, or stop that recording first",
                tracer->members[0].name, ptd_format_size(needed).text, ptd_format_size(available).text);
}

static bool needs_reopening(const ptd_tracer *tracer, const ptd_tracer_setup *setup) {
        const ptd_tracer_setup *old = &tracer->setup;

        /* Events on a cgroup that is gone are as good as any until it is back. */
        if (setup->cgroup && setup->cgroup_id == 0)
                return false;
        return setup->cgroup_id != old->cgroup_id || setup->buffer_bytes != old->buffer_bytes ||
               (setup->shared != old->shared && !tracer->pt.no_return_compression);
}

/* Unless it must happen, it is refused where the history would be lost. */
static int reopen(ptd_tracer *tracer, bool must, ptd_error *err) {
        PTD_AUTO(setup_clear) ptd_tracer_setup setup = { 0 };
        int r = 0;

        if (plan(tracer, &setup) < 0)
                return ptd_error_oom(err);
        if (!needs_reopening(tracer, &setup)) {
                tracer->setup.shared |= setup.shared;
                return 0;
        }

        tracer->was_shared |= tracer->setup.shared;
        ptd_tracer_stop(tracer, PTD_STOP_REOPEN);
        if (!must)
                r = check_room_for_history(tracer, setup.buffer_bytes, err);
        if (r >= 0) {
                retire_pt(tracer, PTD_STOP_REOPEN);
                tracer->setup = PTD_EXCHANGE(setup, tracer->setup);
                r = open_events(tracer, PTD_ANY_CPU, err);
                if (r < 0) {
                        retire_pt(tracer, PTD_STOP_REOPEN);
                        tracer->setup = PTD_EXCHANGE(setup, tracer->setup);
                        open_events(tracer, PTD_ANY_CPU, NULL);
                }
        }
        ptd_tracer_restart(tracer, PTD_STOP_REOPEN);
        return r;
}

int ptd_tracer_join(ptd_tracer *tracer, ptd_tracer_member member, ptd_error *err) {
        ptd_tracer_member *slot = PTD_APPEND(tracer->members, tracer->n_members);
        int r;

        if (!slot)
                return ptd_error_oom(err);
        *slot = member;
        r = tracer->n_members == 1 ? open_first(tracer, err) : reopen(tracer, false, err);
        if (r < 0)
                tracer->n_members--;
        else if (tracer->n_members > 1 && tracer->stops.total == 0)
                ptd_event_set_arm(&tracer->switches.occupants);
        return r;
}

void ptd_tracer_leave(ptd_tracer *tracer, const ptd_target *target) {
        size_t kept = 0;

        PTD_FOREACH(member, tracer->members, tracer->n_members)
                if (member->target != target)
                        tracer->members[kept++] = *member;
        tracer->n_members = kept;
        if (kept > 0)
                reopen(tracer, false, NULL);
}

int ptd_tracer_update(ptd_tracer *tracer, ptd_error *err) {
        return reopen(tracer, true, err);
}

int ptd_tracer_reopen_cpu(ptd_tracer *tracer, int cpu, ptd_error *err) {
        ptd_pause_entry pause = ptd_offline_pause(cpu, now(tracer));
        bool stopped = tracer->stops.total > 0;
        int r;

        ptd_pt_ring_retire(&tracer->rings[cpu], pause.cause, pause.from_ns);
        pause.no_switches_until_ns = now(tracer);
        r = open_events(tracer, cpu, err);

        ptd_switch_rings_align(&tracer->switches, stopped);
        run_rings(tracer, !stopped);
        pause.until_ns = now(tracer);
        ptd_pauses_add(&tracer->stops.pauses, pause);
        return r;
}

void ptd_tracer_yield(ptd_tracer *tracer) {
        ptd_tracer_stop(tracer, PTD_STOP_YIELD);
        retire_pt(tracer, PTD_STOP_YIELD);
}

int ptd_tracer_take_back(ptd_tracer *tracer, ptd_error *err) {
        int r;

        if (!tracer->stops.by_reason[PTD_STOP_YIELD])
                return 0;
        ptd_tracer_stop(tracer, PTD_STOP_REOPEN);
        ptd_tracer_restart(tracer, PTD_STOP_YIELD);
        r = open_events(tracer, PTD_ANY_CPU, err);
        if (r == -ENOENT) {
                /* The cgroup is gone. Its return reopens the events. */
                r = 0;
        } else if (r < 0) {
                ptd_tracer_yield(tracer);
        }
        ptd_tracer_restart(tracer, PTD_STOP_REOPEN);
        return r;
}

int ptd_tracer_report(ptd_tracer *tracer, ptd_recorder_status *status) {
        uint64_t end_ns = ptd_stop_count_end_ns(&tracer->stops, &tracer->clock);

        status->shared = tracer->setup.shared;
        status->traced_cgroup = tracer->setup.cgroup;
        status->pt = options_in_force(tracer);
        status->buffer_bytes = tracer->setup.buffer_bytes;
        for (size_t cpu = 0; cpu < n_rings(tracer); cpu++)
                if (ptd_pt_ring_report(&tracer->rings[cpu], cpu, 0, &tracer->clock, end_ns, status) < 0)
                        return -ENOMEM;
        return ptd_rings_report(&tracer->switches.rings, status);
}
