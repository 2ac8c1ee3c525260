#include "daemon/capture/source/tracer.h"

#include <fcntl.h>

#include "daemon/capture/host/cgroup.h"
#include "daemon/capture/source/sizing.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

/* It repeats until the event loop has disarmed it. */
#define WITNESS_PERIOD_NS (500 * PTD_NS_PER_USEC)
#define CPU_WAS_OFFLINE "the CPU was offline"

static bool is_pt(const ptd_tracer *tracer) {
        return tracer->source == PTD_SOURCE_INTEL_PT;
}

static size_t n_pt_rings(const ptd_tracer *tracer) {
        return tracer->pt_rings ? tracer->cpus->n_possible : 0;
}

static uint64_t now(const ptd_tracer *tracer) {
        return ptd_clock_now(&tracer->clock);
}

static void setup_clear(ptd_tracer_setup *setup) {
        free(setup->cgroup);
}

void ptd_tracer_free(ptd_tracer *tracer) {
        PTD_FOREACH(ring, tracer->pt_rings, n_pt_rings(tracer))
                ptd_pt_ring_clear(ring);
        ptd_event_set_close(&tracer->samples);
        ptd_event_set_close(&tracer->switches);
        ptd_event_set_close(&tracer->witness);
        ptd_rings_close(&tracer->sample_rings);
        ptd_rings_close(&tracer->switch_rings);
        setup_clear(&tracer->setup);
        free(tracer->gate.pauses.entries);
        free(tracer->pt_rings);
        free(tracer->members);
        free(tracer);
}

ptd_pt_options ptd_tracer_options(const ptd_tracer *tracer) {
        ptd_pt_options options = tracer->pt;

        /* The return stack spans tasks, so another process's code, which a bundle lacks, would spoil it. */
        options.no_return_compression |= tracer->setup.shared;
        return options;
}

static void run_source(ptd_tracer *tracer, bool run) {
        PTD_FOREACH(ring, tracer->pt_rings, n_pt_rings(tracer))
                ptd_pt_ring_enable(ring, run);
        ptd_rings_pause(&tracer->sample_rings, !run);
}

void ptd_tracer_stop(ptd_tracer *tracer, ptd_stop reason) {
        if (ptd_gate_close(&tracer->gate, reason, now(tracer))) {
                run_source(tracer, false);
                tracer->gate.stopped_ns = now(tracer);
        }
        if (reason != PTD_STOP_COPY) {
                ptd_rings_pause(&tracer->switch_rings, true);
                ptd_event_set_disarm(&tracer->witness);
        }
        /* Paused rings only drop what comes. A pause may be long, so it should cost the target nothing. */
        if (reason == PTD_STOP_PAUSE) {
                ptd_event_set_enable(&tracer->samples, false);
                ptd_event_set_enable(&tracer->switches, false);
        }
}

/* Switches come first, so that no packet is without its thread. */
static void run_switches(ptd_tracer *tracer) {
        ptd_rings_pause(&tracer->switch_rings, false);
        ptd_event_set_enable(&tracer->switches, true);
        ptd_event_set_enable(&tracer->samples, true);
        ptd_event_set_arm(&tracer->witness);
}

void ptd_tracer_restart(ptd_tracer *tracer, ptd_stop reason) {
        uint64_t blind_until_ns = 0;

        if (!ptd_gate_open(&tracer->gate, reason))
                return;
        if (tracer->gate.gravest != PTD_STOP_COPY) {
                blind_until_ns = now(tracer);
                run_switches(tracer);
        }
        run_source(tracer, true);
        ptd_gate_note_pause(&tracer->gate, blind_until_ns, now(tracer));
}

static bool covers_exactly(const ptd_target *target, const char *cgroup) {
        if (target->kind == PTD_TARGET_CGROUP)
                return cgroup && ptd_streq(cgroup, target->cgroup);
        return target->kind == PTD_TARGET_ALL || !target->wide;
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

static int open_scope(ptd_tracer *tracer, ptd_scope *ret, ptd_error *err) {
        const ptd_target *first = tracer->members[0].target;

        if (first->wide)
                return ptd_scope_open(first->mount, tracer->setup.cgroup, ret, &tracer->setup.cgroup_id,
                                      err);
        if (first->kind == PTD_TARGET_THREADS)
                *ret = (ptd_scope){ .kind = PTD_SCOPE_THREADS, .ids = &first->tids };
        else
                *ret = (ptd_scope){ .kind = PTD_SCOPE_PROCESSES, .ids = &first->pids };
        return 0;
}

static int open_pt(ptd_tracer *tracer, const ptd_scope *scope, ptd_error *err) {
        ptd_pt_options options = ptd_tracer_options(tracer);
        struct perf_event_attr attr =
                ptd_event_attr(&tracer->clock, tracer->pmu->type, ptd_pmu_config(tracer->pmu, &options));

        for (size_t cpu = 0; cpu < n_pt_rings(tracer) && !tracer->gate.stops[PTD_STOP_YIELD]; cpu++) {
                ptd_pt_ring *ring = &tracer->pt_rings[cpu];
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
        ptd_event_set *sets[] = { &tracer->switches, &tracer->witness, &tracer->samples };
        int r = open_scope(tracer, &scope, err);

        if (r >= 0)
                r = ptd_rings_open(&tracer->switch_rings, tracer->cpus, err);
        if (r >= 0)
                r = is_pt(tracer) ? open_pt(tracer, &scope, err)
                                  : ptd_rings_open(&tracer->sample_rings, tracer->cpus, err);
        for (size_t i = 0; r >= 0 && i < PTD_ELEMENTS(sets); i++)
                r = ptd_event_set_attach(sets[i], &scope, tracer->cpus, cpu, err);
        return r;
}

static void retire_pt(ptd_tracer *tracer, ptd_stop reason) {
        PTD_FOREACH(ring, tracer->pt_rings, n_pt_rings(tracer))
                ptd_pt_ring_retire(ring, ptd_stop_cause(reason), tracer->gate.stopped_ns);
}

/* The kernel refuses more than its own limit, and takes 0 for that. */
static uint16_t max_call_depth(void) {
        PTD_AUTO(ptd_freep) char *limit = NULL;

        if (ptd_read_line(AT_FDCWD, "/proc/sys/kernel/perf_event_max_stack", &limit) >= 0 &&
            strtol(limit, NULL, 10) < PTD_MAX_CALL_DEPTH)
                return 0;
        return PTD_MAX_CALL_DEPTH;
}

static int describe_events(ptd_tracer *tracer) {
        struct perf_event_attr timer =
                ptd_event_attr(&tracer->clock, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK);
        ptd_rings rings = { .budget = tracer->budget, .clock = &tracer->clock, .event = tracer->event };

        tracer->switch_rings = rings;
        tracer->switch_rings.kind = "switches";
        tracer->switch_rings.size = ptd_switch_ring_bytes(tracer->source, tracer->setup.buffer_bytes);
        tracer->switches =
                (ptd_event_set){ .attr = ptd_dummy_attr(&tracer->clock), .rings = &tracer->switch_rings };
        tracer->switches.attr.context_switch = true;

        if (!is_pt(tracer)) {
                tracer->sample_rings = rings;
                tracer->sample_rings.kind = "samples";
                tracer->sample_rings.size = tracer->setup.buffer_bytes;
                timer.sample_period = tracer->sample_period_ns;
                timer.sample_type |= PERF_SAMPLE_IP | PERF_SAMPLE_CALLCHAIN;
                timer.sample_max_stack = max_call_depth();
                timer.exclude_callchain_kernel = timer.exclude_idle = true;
                tracer->samples = (ptd_event_set){ .attr = timer, .rings = &tracer->sample_rings };
                return 0;
        }

        /* It must fire wherever the thread is. */
        timer.sample_period = WITNESS_PERIOD_NS;
        timer.exclude_kernel = false;
        timer.wakeup_events = 1;
        tracer->witness = (ptd_event_set){ .attr = timer, .rings = &tracer->switch_rings };
        tracer->pt_rings = calloc(tracer->cpus->n_possible, sizeof(*tracer->pt_rings));
        PTD_FOREACH(ring, tracer->pt_rings, n_pt_rings(tracer))
                ring->budget = tracer->budget;
        return tracer->pt_rings ? 0 : -ENOMEM;
}

static int open_first(ptd_tracer *tracer, ptd_error *err) {
        int r;

        if (plan(tracer, &tracer->setup) < 0 || describe_events(tracer) < 0)
                return ptd_error_oom(err);
        r = open_events(tracer, PTD_ANY_CPU, err);
        if (r < 0)
                return r;
        tracer->opened_ns = now(tracer);
        run_switches(tracer);
        run_source(tracer, true);
        return 0;
}

static int check_room_for_history(const ptd_tracer *tracer, uint64_t buffer_bytes, ptd_error *err) {
        uint64_t needed = 0, available = ptd_budget_available(tracer->budget);

        PTD_FOREACH(ring, tracer->pt_rings, n_pt_rings(tracer))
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
        else if (tracer->n_members > 1 && tracer->gate.n_stops == 0)
                ptd_event_set_arm(&tracer->witness);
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
        ptd_pause_entry pause = { .from_ns = now(tracer), .cause = CPU_WAS_OFFLINE, .cpu = cpu };
        bool stopped = tracer->gate.n_stops > 0;
        int r;

        if (tracer->pt_rings)
                ptd_pt_ring_retire(&tracer->pt_rings[cpu], CPU_WAS_OFFLINE, pause.from_ns);
        pause.blind_until_ns = now(tracer);
        r = open_events(tracer, cpu, err);

        /* This also puts rings that are new in the state of the others. */
        ptd_rings_pause(&tracer->switch_rings, stopped);
        if (!stopped)
                ptd_event_set_arm(&tracer->witness);
        run_source(tracer, !stopped);
        pause.until_ns = now(tracer);
        ptd_pauses_add(&tracer->gate.pauses, pause);
        return r;
}

void ptd_tracer_yield(ptd_tracer *tracer) {
        ptd_tracer_stop(tracer, PTD_STOP_YIELD);
        retire_pt(tracer, PTD_STOP_YIELD);
}

int ptd_tracer_take_back(ptd_tracer *tracer, ptd_error *err) {
        int r;

        if (!tracer->gate.stops[PTD_STOP_YIELD])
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

static int oldest_sample_ns(const ptd_ring *ring, uint64_t *ret) {
        PTD_AUTO(ptd_freep) const struct perf_event_header **records = NULL;
        PTD_AUTO(ptd_freep) uint8_t *data = malloc(ring->size);
        ptd_blob copy = { .data = data };
        size_t count;
        bool wrapped;

        if (!data)
                return -ENOMEM;
        copy.size = ptd_ring_copy(ring, PTD_SAMPLE_MAX_BYTES, data, &wrapped);
        if (ptd_records_index(&copy, &records, &count) < 0)
                return -ENOMEM;
        PTD_FOREACH(record, records, count)
                if ((*record)->type == PERF_RECORD_SAMPLE) {
                        *ret = ((const ptd_sample_record *) *record)->time_ns;
                        break;
                }
        return 0;
}

int ptd_tracer_report(ptd_tracer *tracer, ptd_recorder_status *status) {
        uint64_t end_ns = tracer->gate.n_stops ? tracer->gate.stopped_ns : now(tracer);
        size_t first = status->n_buffers;

        if (ptd_rings_report(&tracer->sample_rings, status) < 0)
                return -ENOMEM;
        for (size_t i = first; i < status->n_buffers; i++) {
                ptd_buffer_status *buffer = &status->buffers[i];
                uint64_t oldest_ns = tracer->opened_ns;

                if (buffer->wrapped &&
                    oldest_sample_ns(&tracer->sample_rings.by_cpu[buffer->cpu], &oldest_ns) < 0)
                        return -ENOMEM;
                buffer->history_ns = end_ns - PTD_MIN(end_ns, oldest_ns);
        }
        for (size_t cpu = 0; cpu < n_pt_rings(tracer); cpu++)
                if (ptd_pt_ring_report(&tracer->pt_rings[cpu], cpu, 0, &tracer->clock, end_ns, status) < 0)
                        return -ENOMEM;
        return ptd_rings_report(&tracer->switch_rings, status);
}
