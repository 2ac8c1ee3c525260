#include "daemon/capture/source/sample.h"

#include <fcntl.h>

#include "daemon/capture/perf/copy.h"
#include "daemon/capture/source/switch-rings.h"
#include "lib/format/perf-record.h"

#define DEFAULT_PERIOD_NS PTD_NS_PER_MSEC
/* The kernel's own floor. */
#define MIN_PERIOD_NS (10 * PTD_NS_PER_USEC)
/* The kernel's default, which ptd keeps to where kernel.perf_event_max_stack is higher. */
#define MAX_CALL_DEPTH 127
/* The longest record, with a LOST record. */
#define SAMPLE_MAX_BYTES 1280
#define SWITCH_RING_DIVISOR 8

typedef struct sampler {
        ptd_rings rings;
        ptd_event_set timers;
        ptd_switch_rings switches;
        ptd_stop_count stops;
} sampler;

static int configure(ptd_source *source, const ptd_recorder_options *options, ptd_ring_plan *plan,
                     ptd_error *err) {
        /* With auto they are let pass, so that one configuration serves hosts with and without PT. */
        if (options->source == PTD_SOURCE_SAMPLE &&
            (options->pt.has_psb_period || !ptd_pt_options_equal(&options->pt, &(ptd_pt_options){ 0 })))
                return ptd_error_set(err, -EINVAL,
                                     "Intel PT options mean nothing to --source sample; leave them out");
        if (options->sample_period_ns &&
            (options->sample_period_ns < MIN_PERIOD_NS || options->sample_period_ns > INT64_MAX))
                return ptd_error_set(err, -EINVAL,
                                     "The kernel cannot sample at that period; use 10 us or more");

        source->sample_period_ns = options->sample_period_ns ?: DEFAULT_PERIOD_NS;
        plan->switch_ring_divisor = SWITCH_RING_DIVISOR;
        plan->max_default_bytes = 8 * PTD_MIB;
        plan->samples = true;
        return 0;
}

/* The kernel refuses more than its own limit, and takes 0 for that. */
static uint16_t max_call_depth(void) {
        PTD_AUTO(ptd_freep) char *limit = NULL;

        if (ptd_read_line(AT_FDCWD, "/proc/sys/kernel/perf_event_max_stack", &limit) >= 0 &&
            strtol(limit, NULL, 10) < MAX_CALL_DEPTH)
                return 0;
        return MAX_CALL_DEPTH;
}

static struct perf_event_attr timer_attr(const ptd_source *source) {
        struct perf_event_attr attr =
                ptd_event_attr(source->clock, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK);

        attr.sample_period = source->sample_period_ns;
        attr.sample_type |= PERF_SAMPLE_IP | PERF_SAMPLE_CALLCHAIN;
        attr.sample_max_stack = max_call_depth();
        attr.exclude_callchain_kernel = attr.exclude_idle = true;
        return attr;
}

/* For one CPU or all. */
static int open_events(ptd_source *source, int cpu, ptd_error *err) {
        PTD_AUTO(ptd_scope_close) ptd_scope scope = { 0 };
        const ptd_target *target = ptd_source_target(source);
        sampler *s = source->state;
        uint64_t id;
        int r = 0;

        if (target->kind == PTD_TARGET_THREADS)
                scope = (ptd_scope){ .kind = PTD_SCOPE_THREADS, .ids = &target->tids };
        else
                r = ptd_target_open_scope(target, &scope, &id, err);
        if (r >= 0)
                r = ptd_rings_open(&s->rings, source->cpus, err);
        if (r >= 0)
                r = ptd_switch_rings_attach(&s->switches, &scope, source->cpus, cpu, err);
        return r < 0 ? r : ptd_event_set_attach(&s->timers, &scope, source->cpus, cpu, err);
}

static int start(ptd_source *source, uint64_t buffer_bytes, ptd_error *err) {
        ptd_rings settings = { .allowed = source->allowed_cpus,
                               .budget = source->budget,
                               .clock = source->clock,
                               .event = source->event };
        sampler *s = source->state = calloc(1, sizeof(*s));
        int r;

        if (!s)
                return ptd_error_oom(err);
        source->stops = &s->stops;
        s->rings = settings;
        s->rings.kind = "samples";
        s->rings.size = buffer_bytes;
        s->timers = (ptd_event_set){ .attr = timer_attr(source), .rings = &s->rings };
        settings.size = ptd_switch_ring_bytes(SWITCH_RING_DIVISOR, buffer_bytes);
        ptd_switch_rings_init(&s->switches, settings, false);

        /* Waits go with the samples, since a flood of switches would soon overwrite them. */
        r = ptd_stack_events_init(&s->switches.stacks, source->stacks, &s->rings, &s->timers, err);
        if (r >= 0)
                r = open_events(source, PTD_ANY_CPU, err);
        /* The cgroup has just gone, perhaps with a crash that the triggers have seen. Its return opens the
         * rest. */
        if (r == -ENOENT)
                r = ptd_rings_open(&s->rings, source->cpus, err)
                            ?: ptd_rings_open(&s->switches.rings, source->cpus, err);
        if (r < 0)
                return r;
        ptd_switch_rings_run(&s->switches);
        ptd_event_set_enable(&s->timers, true);
        return 0;
}

static void close_source(ptd_source *source) {
        sampler *s = source->state;

        if (!s)
                return;
        ptd_event_set_close(&s->timers);
        ptd_rings_close(&s->rings);
        ptd_switch_rings_close(&s->switches);
        free(s->stops.pauses.entries);
        free(s);
}

static void stop(ptd_source *source, ptd_stop reason) {
        sampler *s = source->state;

        if (ptd_stop_count_add(&s->stops, reason, ptd_clock_now(source->clock))) {
                ptd_rings_pause(&s->rings, true);
                s->stops.stopped_ns = ptd_clock_now(source->clock);
        }
        ptd_switch_rings_stop(&s->switches, reason);
        if (reason == PTD_STOP_PAUSE)
                ptd_event_set_enable(&s->timers, false);
}

static void restart(ptd_source *source, ptd_stop reason) {
        uint64_t no_switches_until_ns = 0;
        sampler *s = source->state;

        if (!ptd_stop_count_remove(&s->stops, reason))
                return;
        if (s->stops.main_reason != PTD_STOP_COPY) {
                no_switches_until_ns = ptd_clock_now(source->clock);
                ptd_switch_rings_run(&s->switches);
                ptd_event_set_enable(&s->timers, true);
        }
        ptd_rings_pause(&s->rings, false);
        ptd_stop_count_log_pause(&s->stops, no_switches_until_ns, ptd_clock_now(source->clock));
}

static int follow_cgroup(ptd_source *source, ptd_error *err) {
        int r;

        stop(source, PTD_STOP_REOPEN);
        r = open_events(source, PTD_ANY_CPU, err);
        restart(source, PTD_STOP_REOPEN);
        return r;
}

static int reopen_cpu(ptd_source *source, int cpu, ptd_error *err) {
        ptd_pause_entry pause = ptd_offline_pause(cpu, ptd_clock_now(source->clock));
        sampler *s = source->state;
        int r = open_events(source, cpu, err);

        ptd_switch_rings_align(&s->switches, s->stops.total > 0);
        ptd_rings_pause(&s->rings, s->stops.total > 0);
        pause.until_ns = ptd_clock_now(source->clock);
        ptd_pauses_add(&s->stops.pauses, pause);
        return r;
}

static size_t max_record_bytes(const sampler *s) {
        return SAMPLE_MAX_BYTES + (s->timers.program ? PTD_SAMPLE_STACK_MAX_BYTES : 0);
}

static int copy(ptd_source *source, ptd_bundle *bundle) {
        const sampler *s = source->state;

        /* The rings can be read while they run, and what came after the end is left out later. */
        ptd_source_begin_copy(source, bundle);
        ptd_source_end_copy(source);
        if (ptd_switch_rings_prepare_copy(&s->switches, bundle) < 0)
                return -ENOMEM;
        PTD_FOREACH(cpu, bundle->cpus, bundle->n_cpus)
                if (ptd_copy_reserve(&cpu->samples, s->rings.by_cpu[cpu->id].size) < 0)
                        return -ENOMEM;

        ptd_switch_rings_copy(&s->switches, bundle);
        PTD_FOREACH(cpu, bundle->cpus, bundle->n_cpus) {
                const ptd_ring *ring = &s->rings.by_cpu[cpu->id];
                uint8_t *to = (uint8_t *) cpu->samples.data;

                ptd_copy_trim(&cpu->samples, ring->header ? ptd_ring_copy(ring, max_record_bytes(s), to,
                                                                          &cpu->stream.wrapped)
                                                          : 0);
        }

        bundle->type = PTD_BUNDLE_SAMPLE;
        bundle->recording.sample_period_ns = source->sample_period_ns;
        return 0;
}

static int find_oldest_sample(const sampler *s, const ptd_ring *ring, uint64_t *ret_ns) {
        PTD_AUTO(ptd_freep) const struct perf_event_header **records = NULL;
        PTD_AUTO(ptd_freep) uint8_t *data = malloc(ring->size);
        ptd_blob content = { .data = data };
        size_t count;
        bool wrapped;

        if (!data)
                return -ENOMEM;
        content.size = ptd_ring_copy(ring, max_record_bytes(s), data, &wrapped);
        if (ptd_records_index(&content, &records, &count) < 0)
                return -ENOMEM;
        PTD_FOREACH(record, records, count) {
                const ptd_perf_sample *sample = ptd_perf_body(*record, sizeof(*sample));

                if ((*record)->type == PERF_RECORD_SAMPLE && sample) {
                        *ret_ns = sample->time_ns;
                        break;
                }
        }
        return 0;
}

static int report(ptd_source *source, ptd_recorder_status *status) {
        const ptd_target *target = ptd_source_target(source);
        const sampler *s = source->state;
        uint64_t end_ns = ptd_stop_count_end_ns(&s->stops, source->clock);

        /* Events on a process's cgroup also see the others in it. */
        status->shared = target->kind == PTD_TARGET_PROCESS && target->wide;
        status->traced_cgroup = target->cgroup;
        status->buffer_bytes = s->rings.size;
        if (ptd_rings_report(&s->rings, status) < 0)
                return -ENOMEM;
        PTD_FOREACH(buffer, status->buffers, status->n_buffers) {
                uint64_t oldest_ns = source->start_ns;

                if (buffer->wrapped && find_oldest_sample(s, &s->rings.by_cpu[buffer->cpu], &oldest_ns) < 0)
                        return -ENOMEM;
                buffer->history_ns = end_ns - PTD_MIN(end_ns, oldest_ns);
        }
        return ptd_rings_report(&s->switches.rings, status);
}

const ptd_source_driver ptd_sample_driver = {
        .kind = PTD_SOURCE_SAMPLE,
        .per_cpu = true,
        .configure = configure,
        .start = start,
        .close = close_source,
        .stop = stop,
        .restart = restart,
        .copy = copy,
        .report = report,
        .follow_cgroup = follow_cgroup,
        .reopen_cpu = reopen_cpu,
};
