#include "daemon/capture/source/tracer.h"

#include "daemon/capture/host/fan-out.h"

static size_t n_rings(const ptd_tracer *tracer) {
        return tracer->source->cpus->n_possible;
}

static uint64_t now(const ptd_tracer *tracer) {
        return ptd_clock_now(tracer->source->clock);
}

ptd_tracer *ptd_tracer_new(ptd_source *source, uint64_t buffer_bytes) {
        PTD_AUTO(ptd_freep) ptd_tracer *tracer = calloc(1, sizeof(*tracer));
        ptd_pt_ring *rings = tracer ? calloc(source->cpus->n_possible, sizeof(*rings)) : NULL;
        ptd_rings settings = {
                .size = ptd_switch_ring_bytes(PTD_PT_SWITCH_RING_DIVISOR, buffer_bytes),
                .allowed = source->allowed_cpus,
                .budget = source->budget,
                .clock = source->clock,
                .event = source->event,
        };

        if (!rings)
                return NULL;
        *tracer = (ptd_tracer){
                .source = source,
                .buffer_bytes = buffer_bytes,
                .setup.lender = tracer,
                .reopening = true,
                .switches_stop = PTD_STOP_PAUSE,
                .rings = rings,
        };
        PTD_FOREACH(ring, rings, n_rings(tracer))
                ring->budget = source->budget;
        ptd_switch_rings_init(&tracer->switches, settings, true);
        ptd_stop_count_add(&tracer->stops, PTD_STOP_REOPEN, 0);
        ptd_fan_out_prepare(source->cpus->n_online);
        TAILQ_INSERT_TAIL(&source->unit->tracers, tracer, siblings);
        return PTD_STEAL(tracer);
}

void ptd_tracer_free(ptd_tracer *tracer) {
        TAILQ_REMOVE(&tracer->source->unit->tracers, tracer, siblings);
        ptd_pt_tails_close(&tracer->tails);
        ptd_task_events_close(&tracer->tasks);
        PTD_FOREACH(ring, tracer->rings, n_rings(tracer))
                ptd_pt_ring_clear(ring);
        ptd_switch_rings_close(&tracer->switches);
        free(tracer->setup.cgroup);
        free(tracer->stops.pauses.entries);
        free(tracer->rings);
        free(tracer);
}

/* Stopping and restarting */

static void enable_cpu(ptd_tracer *tracer, size_t cpu, bool enable) {
        if (tracer->tasks.by_cpu)
                ptd_task_events_enable(&tracer->tasks, cpu, enable);
        else
                ptd_pt_ring_enable(&tracer->rings[cpu], enable);
}

static void stop_cpu(size_t cpu, void *userdata) {
        enable_cpu(userdata, cpu, false);
}

static void run_cpu(size_t cpu, void *userdata) {
        enable_cpu(userdata, cpu, true);
}

void ptd_tracer_stop_ring(ptd_tracer *tracer, int cpu) {
        enable_cpu(tracer->setup.lender, cpu, false);
}

static bool is_held_by_others(const ptd_tracer *tracer) {
        const ptd_tracer *other;

        TAILQ_FOREACH(other, &tracer->source->unit->tracers, siblings)
                if (other != tracer && other->setup.lender == tracer->setup.lender &&
                    other->stops.total > other->held_by_others)
                        return true;
        return false;
}

static void count_others(ptd_tracer *tracer) {
        bool held = is_held_by_others(tracer);

        if (held && !tracer->held_by_others)
                ptd_stop_count_add(&tracer->stops, PTD_STOP_OTHER, now(tracer));
        if (!held && tracer->held_by_others)
                ptd_stop_count_remove(&tracer->stops, PTD_STOP_OTHER);
        tracer->held_by_others = held;
}

static bool must_stop(const ptd_tracer *tracer) {
        return tracer->running && tracer->stops.total > 0;
}

static bool must_run(const ptd_tracer *tracer) {
        return !tracer->running && tracer->stops.total == 0;
}

static void stop_switches(ptd_tracer *tracer) {
        const ptd_stop_count *stops = &tracer->stops;
        ptd_stop reason = stops->by_reason[PTD_STOP_PAUSE] ? PTD_STOP_PAUSE : PTD_STOP_HOLD;

        if (stops->total > stops->by_reason[PTD_STOP_COPY] && reason > tracer->switches_stop) {
                ptd_switch_rings_stop(&tracer->switches, reason);
                tracer->switches_stop = reason;
        }
}

/* Switches stop last and run first for all who read a ring, so that no packet is without its thread. */
void ptd_tracers_apply_stops(ptd_pt_unit *unit) {
        uint64_t switches_run_ns = 0;
        ptd_tracer *tracer;

        TAILQ_FOREACH(tracer, &unit->tracers, siblings)
                count_others(tracer);
        TAILQ_FOREACH(tracer, &unit->tracers, siblings)
                if (must_stop(tracer) && tracer->setup.lender == tracer)
                        ptd_fan_out(n_rings(tracer), stop_cpu, tracer);
        TAILQ_FOREACH(tracer, &unit->tracers, siblings) {
                if (must_stop(tracer)) {
                        tracer->stops.stopped_ns = now(tracer);
                        tracer->running = false;
                }
                stop_switches(tracer);
                if (must_run(tracer) && tracer->switches_stop != PTD_STOP_COPY) {
                        switches_run_ns = switches_run_ns ?: now(tracer);
                        ptd_switch_rings_run(&tracer->switches);
                }
        }
        TAILQ_FOREACH(tracer, &unit->tracers, siblings)
                if (must_run(tracer) && tracer->setup.lender == tracer)
                        ptd_fan_out(n_rings(tracer), run_cpu, tracer);
        TAILQ_FOREACH(tracer, &unit->tracers, siblings) {
                bool had_switches = tracer->switches_stop == PTD_STOP_COPY;

                if (!must_run(tracer))
                        continue;
                ptd_stop_count_log_pause(&tracer->stops, had_switches ? 0 : switches_run_ns, now(tracer));
                tracer->switches_stop = PTD_STOP_COPY;
                tracer->running = true;
        }
}

void ptd_tracer_stop(ptd_tracer *tracer, ptd_stop reason) {
        ptd_stop_count_add(&tracer->stops, reason, now(tracer));
        ptd_tracers_apply_stops(tracer->source->unit);
}

void ptd_tracer_restart(ptd_tracer *tracer, ptd_stop reason) {
        ptd_stop_count_remove(&tracer->stops, reason);
        ptd_tracers_apply_stops(tracer->source->unit);
}

/* Closing and opening */

void ptd_tracer_mark_foreign(ptd_tracer *tracer) {
        ptd_pauses *times = &tracer->source->foreign.times;

        if (times->count == 0 || times->entries[times->count - 1].until_ns != PTD_NEVER)
                ptd_pauses_add(times,
                               (ptd_pause_entry){ .from_ns = tracer->opened_ns, .until_ns = PTD_NEVER });
}

void ptd_tracer_retire(ptd_tracer *tracer, ptd_stop reason) {
        ptd_pauses *times = &tracer->source->foreign.times;

        ptd_pt_tails_detach(&tracer->tails);
        ptd_task_events_close(&tracer->tasks);
        PTD_FOREACH(ring, tracer->rings, n_rings(tracer))
                ptd_pt_ring_retire(ring, ptd_stop_cause(reason), tracer->stops.stopped_ns);
        if (times->count > 0 && times->entries[times->count - 1].until_ns == PTD_NEVER)
                times->entries[times->count - 1].until_ns = now(tracer);
}

static bool has_own_rings(const ptd_tracer *tracer) {
        return tracer->setup.tracing == PTD_TRACING_CPUS || tracer->setup.tracing == PTD_TRACING_TASKS;
}

static uint64_t ring_bytes(const ptd_tracer *tracer, size_t cpu) {
        const ptd_tracer *other;

        TAILQ_FOREACH(other, &tracer->source->unit->tracers, siblings)
                if (other->setup.lender == tracer && other->source->allowed_cpus[cpu])
                        return tracer->setup.buffer_bytes;
        return PTD_MIN(tracer->setup.buffer_bytes, PTD_SPARE_TRACE_BYTES);
}

static bool lacks_ring(const ptd_tracer *tracer, size_t cpu) {
        return has_own_rings(tracer) && tracer->source->cpus->online[cpu] && !tracer->rings[cpu].header;
}

uint64_t ptd_tracer_cost(const ptd_tracer *tracer) {
        uint64_t bytes = ptd_rings_cost(&tracer->switches.rings, tracer->source->cpus);

        for (size_t cpu = 0; cpu < n_rings(tracer); cpu++)
                if (lacks_ring(tracer, cpu))
                        bytes += PTD_PAGE_BYTES + ring_bytes(tracer, cpu);
        return bytes;
}

static struct perf_event_attr pt_attr(const ptd_tracer *tracer) {
        const ptd_pmu *pmu = &tracer->source->unit->pmu;
        ptd_pt_options options = tracer->source->pt;

        options.no_return_compression = tracer->setup.no_return_compression;
        return ptd_event_attr(tracer->source->clock, pmu->type, ptd_pmu_config(pmu, &options));
}

static int open_scope(ptd_tracer *tracer, ptd_scope *ret, ptd_error *err) {
        return ptd_scope_open(ptd_source_target(tracer->source)->mount, tracer->setup.cgroup, ret,
                              &tracer->setup.cgroup_id, err);
}

int ptd_tracer_open_switches(ptd_tracer *tracer, int cpu, ptd_error *err) {
        PTD_AUTO(ptd_scope_close) ptd_scope scope = { 0 };
        int r = open_scope(tracer, &scope, err);

        return r < 0 ? r
                     : ptd_switch_rings_attach(&tracer->switches, &scope, tracer->source->cpus, cpu, err);
}

/* Without a scope they are for the events of tasks. */
static int open_rings(ptd_tracer *tracer, const ptd_scope *scope, ptd_error *err) {
        struct perf_event_attr attr = pt_attr(tracer);

        for (size_t cpu = 0; cpu < n_rings(tracer); cpu++) {
                ptd_pt_ring *ring = &tracer->rings[cpu];
                uint64_t size = ring_bytes(tracer, cpu);
                int r;

                if (!lacks_ring(tracer, cpu))
                        continue;
                r = scope ? ptd_pt_ring_open(ring, &attr, scope, 0, (int) cpu, size, now(tracer), err)
                          : ptd_task_events_open_ring(&tracer->tasks, ring, (int) cpu, size, now(tracer),
                                                      err);
                if (r < 0 && r != -ENODEV)
                        return r;
                if (r >= 0 && scope)
                        ptd_pt_tails_attach(&tracer->tails, ring->fd, scope, 0, (int) cpu);
        }
        return 0;
}

static int open_on_cpus(ptd_tracer *tracer, ptd_error *err) {
        PTD_AUTO(ptd_scope_close) ptd_scope scope = { 0 };
        int r = open_scope(tracer, &scope, err);

        return r < 0 ? r : open_rings(tracer, &scope, err);
}

static bool has_moved_from_another(const ptd_tracer *tracer, pid_t tid) {
        const ptd_tracer *other;

        TAILQ_FOREACH(other, &tracer->source->unit->tracers, siblings)
                if (other != tracer && other->tasks.by_cpu &&
                    ptd_map_find(&other->source->tracker->table.by_tid, tid))
                        return true;
        return false;
}

static int open_on_tasks(ptd_tracer *tracer, ptd_error *err) {
        struct perf_event_attr attr = pt_attr(tracer);
        bool follow_forks = ptd_source_target(tracer->source)->kind == PTD_TARGET_CGROUP;
        int r;

        if (ptd_task_events_init(&tracer->tasks, &attr, follow_forks, tracer->rings, n_rings(tracer)) < 0)
                return ptd_error_oom(err);
        tracer->tasks.tails = &tracer->tails;
        r = open_rings(tracer, NULL, err);
        PTD_MAP_FOREACH(ptd_known_thread, thread, &tracer->source->tracker->table.by_tid) {
                thread->traced_ns = 0;
                if (r < 0 || thread->exit_ns)
                        continue;
                r = ptd_task_events_attach(&tracer->tasks, thread->tid, false, err);
                if (r >= 0)
                        thread->traced_ns = now(tracer);
                if (r == -ESRCH || (r == -EBUSY && has_moved_from_another(tracer, thread->tid)))
                        r = 0;
        }
        return r;
}

/* For itself or for a borrower, and only with room to spare, since the budget was planned without them. */
static void open_tails(ptd_tracer *tracer) {
        const ptd_source *source = tracer->source;
        ptd_rings settings = { .budget = source->budget, .clock = source->clock };
        const ptd_tracer *reader;

        TAILQ_FOREACH(reader, &source->unit->tracers, siblings)
                if (reader->setup.lender == tracer && reader->source->fault_tracepoint &&
                    ptd_budget_available(source->budget) >
                            ptd_tracer_cost(tracer) + source->cpus->n_online * PTD_MAX_TAIL_RING_BYTES)
                        ptd_pt_tails_open(&tracer->tails, settings, source->cpus,
                                          reader->source->fault_tracepoint, reader->source->switch_program,
                                          tracer->setup.buffer_bytes);
}

int ptd_tracer_open(ptd_tracer *tracer, int cpu, ptd_error *err) {
        int r = 0;

        if (tracer->setup.tracing == PTD_TRACING_NONE)
                return 0;
        if (cpu == PTD_ANY_CPU)
                tracer->opened_ns = now(tracer);
        if (tracer->setup.foreign)
                ptd_tracer_mark_foreign(tracer);

        open_tails(tracer);
        if (tracer->setup.tracing == PTD_TRACING_CPUS)
                r = open_on_cpus(tracer, err);
        if (tracer->setup.tracing == PTD_TRACING_TASKS)
                r = open_on_tasks(tracer, err);
        for (size_t i = 0; tracer->setup.tracing == PTD_TRACING_BORROWED && i < n_rings(tracer); i++)
                tracer->rings[i].borrowed = &tracer->setup.lender->rings[i];
        return r < 0 ? r : ptd_tracer_open_switches(tracer, cpu, err);
}

int ptd_tracer_reopen_cpu(ptd_tracer *tracer, int cpu, ptd_error *err) {
        ptd_pause_entry pause = ptd_offline_pause(cpu, now(tracer));
        int r;

        ptd_pt_ring_retire(&tracer->rings[cpu], pause.cause, pause.from_ns);
        pause.no_switches_until_ns = now(tracer);
        r = ptd_tracer_open(tracer, cpu, err);

        ptd_switch_rings_align(&tracer->switches, !tracer->running);
        enable_cpu(tracer, cpu, tracer->running);
        pause.until_ns = now(tracer);
        ptd_pauses_add(&tracer->stops.pauses, pause);
        return r;
}

int ptd_tracer_attach(ptd_tracer *tracer, ptd_known_thread *thread, ptd_error *err) {
        int r = tracer->tasks.by_cpu
                        ? ptd_task_events_attach(&tracer->tasks, thread->tid, tracer->running, err)
                        : -EBUSY;

        /* It has had them from its birth. */
        if (r == -EBUSY || (r == -ESRCH && thread->inheritance == PTD_LIKELY_INHERITED)) {
                thread->traced_ns = 1;
                return 0;
        }
        thread->attached_ns = now(tracer);
        thread->traced_ns = r >= 0 ? thread->attached_ns : 0;
        return r;
}
