
#include <sched.h>

#include "lib/base/sized.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/decode/owners/resolution.h"
#include "lib/decode/owners/tracks.h"
#include "lib/decode/timeline/model.h"
#include "lib/decode/timeline/scan.h"

/* LLDB's defaults. */
#define DEFAULT_LOOP_THRESHOLD 10000
#define DEFAULT_RUN_LIMIT 500000
#define JOB_LIMIT 256

static int take_options(ptd_trace *trace, const ptd_trace_options *given, ptd_error *err) {
        ptd_trace_options *options = &trace->options;
        int r = ptd_sized_read(given, options, sizeof(*options), "ptd_trace_options", err);
        cpu_set_t cpus;

        if (r < 0)
                return r;
        if (options->engine != PTD_ENGINE_FAST && options->engine != PTD_ENGINE_LIBIPT)
                return ptd_error_set(err, -EINVAL, "There is no engine %u", (unsigned) options->engine);

        if (options->jobs == 0)
                options->jobs =
                        sched_getaffinity(0, sizeof(cpus), &cpus) == 0 ? CPU_COUNT(&cpus) : JOB_LIMIT;
        options->jobs = PTD_MIN(options->jobs, JOB_LIMIT);
        trace->engines.guards.loop_threshold =
                options->loop_threshold ? options->loop_threshold : DEFAULT_LOOP_THRESHOLD;
        trace->engines.guards.run_limit = options->run_limit ? options->run_limit : DEFAULT_RUN_LIMIT;
        return 0;
}

/* Takes the text over, which is NULL if memory was short. */
static int add_warning(ptd_trace *trace, char *text) {
        char **entry = text ? PTD_APPEND(trace->warnings, trace->n_warnings) : NULL;

        if (!entry) {
                free(text);
                return -ENOMEM;
        }
        *entry = text;
        return 0;
}

static void identify_cpu(ptd_trace *trace, ptd_parse_options *ret_options) {
        const ptd_bundle *bundle = trace->bundle;
        struct pt_config *config = &trace->engines.ipt_config;
        const char *vendor = bundle->cpu_info.vendor;

        pt_config_init(config);
        config->cpu = (struct pt_cpu){
                .vendor = vendor && strcasestr(vendor, "intel") ? pcv_intel : pcv_unknown,
                .family = bundle->cpu_info.family,
                .model = bundle->cpu_info.model,
                .stepping = bundle->cpu_info.stepping,
        };
        /* libipt knows no errata of a CPU that is newer than itself, and neither do we. */
        (void) pt_cpu_errata(&config->errata, &config->cpu);

        *ret_options = (ptd_parse_options){
                .split_at_kernel = bundle->n_cpus > 0 && !bundle->kernel,
                .skd007 = config->errata.skd007,
                .skz84 = config->errata.skz84,
                .wide = ptd_can_parse_wide(),
        };
}

static int list_threads(ptd_trace *trace) {
        const ptd_schedule *schedule = &trace->tracks.schedule;

        trace->threads = calloc(schedule->n_threads + 1, sizeof(*trace->threads));
        if (!trace->threads)
                return -ENOMEM;

        PTD_FOREACH(scheduled, schedule->threads, schedule->n_threads) {
                ptd_thread *thread = &trace->threads[trace->n_threads++];

                *thread = (ptd_thread){ .trace = trace,
                                        .process = scheduled->process,
                                        .task = scheduled->task };
                ptd_timeline_init(&thread->timeline, &trace->tracks, scheduled);
        }
        return 0;
}

static int index_samples(ptd_trace *trace) {
        if (ptd_sample_index_init(&trace->samples, trace->bundle, &trace->tracks.schedule) < 0)
                return -ENOMEM;
        for (size_t i = 0; i < trace->n_threads; i++)
                trace->threads[i].samples = trace->samples.lists[i];
        return 0;
}

static int warn_of_time(ptd_trace *trace) {
        const ptd_timing *timing = &trace->tracks.timing;

        if (timing->tsc_offset != 0 &&
            add_warning(
                    trace,
                    ptd_format(
                            "The trace's clock is offset from the kernel's, as in some virtual machines; its times were corrected to within %s",
                            ptd_format_duration(timing->doubt_ns + PTD_NS_PER_USEC).text)) < 0)
                return -ENOMEM;
        PTD_FOREACH(track, trace->tracks.items, trace->tracks.count)
                if (track->untimed && !track->exclusive && track->head.has_psb)
                        return add_warning(
                                trace,
                                strdup("The trace has no timestamps, so it cannot be shared out among the "
                                       "threads of a CPU; record with the TSC"));
        return 0;
}

static int prepare(ptd_trace *trace) {
        ptd_parse_options parse_options;
        int r;

        PTD_FOREACH(process, trace->bundle->processes, trace->bundle->n_processes) {
                ptd_process_sort_mappings(process);
                PTD_SORT(process->execs_ns, process->n_execs, ptd_compare_times);
        }

        trace->engines.tracks = trace->cache.tracks = &trace->tracks;
        trace->engines.fast = trace->options.engine == PTD_ENGINE_FAST;
        trace->cache.jobs = &trace->jobs;
        identify_cpu(trace, &parse_options);
        if (ptd_jobs_init(&trace->jobs, &trace->engines, trace->options.jobs) < 0)
                return -ENOMEM;

        r = ptd_tracks_init(&trace->tracks, trace->bundle, &parse_options);
        if (r < 0)
                return r;
        if (list_threads(trace) < 0 || index_samples(trace) < 0 || warn_of_time(trace) < 0)
                return -ENOMEM;
        trace->engines.habits = calloc(trace->tracks.count + 1, sizeof(*trace->engines.habits));
        return trace->engines.habits ? ptd_graph_init(&trace->engines.graph, trace->tracks.trace_bytes)
                                     : -ENOMEM;
}

int ptd_trace_new(ptd_bundle *bundle, const ptd_trace_options *options, ptd_trace **ret, ptd_error *err) {
        PTD_AUTO(ptd_trace_freep) ptd_trace *trace = calloc(1, sizeof(*trace));
        int r;

        if (!trace) {
                ptd_bundle_free(bundle);
                return ptd_error_oom(err);
        }
        trace->bundle = bundle;

        r = take_options(trace, options, err);
        if (r < 0)
                return r;
        r = prepare(trace);
        if (r < 0)
                return ptd_trace_explain(r, err);

        *ret = PTD_STEAL(trace);
        return 0;
}

int ptd_trace_open(const char *path, const ptd_trace_options *options, ptd_trace **ret, ptd_error *err) {
        ptd_bundle *bundle;
        int r = ptd_bundle_open(path, &bundle, err);

        return r < 0 ? r : ptd_trace_new(bundle, options, ret, err);
}

void ptd_trace_free(ptd_trace *trace) {
        if (!trace)
                return;

        ptd_jobs_clear(&trace->jobs);
        ptd_cache_clear(&trace->cache);
        ptd_call_filter_clear(&trace->filter);
        ptd_leaps_clear(&trace->leaps);
        ptd_graph_clear(&trace->engines.graph);
        free(trace->engines.habits);

        PTD_FOREACH(thread, trace->threads, trace->n_threads)
                ptd_timeline_clear(&thread->timeline);
        free(trace->threads);
        ptd_sample_index_clear(&trace->samples);
        ptd_tracks_clear(&trace->tracks);

        PTD_FOREACH(warning, trace->warnings, trace->n_warnings)
                free(*warning);
        free(trace->warnings);

        ptd_bundle_free(trace->bundle);
        free(trace);
}

uint64_t ptd_trace_clock_resolution_ns(ptd_trace *trace) {
        if (trace->bundle->type == PTD_BUNDLE_SAMPLE)
                return trace->bundle->recording.sample_period_ns;
        if (!PTD_EXCHANGE(trace->clock_measured, true))
                trace->clock_resolution_ns = ptd_tracks_clock_resolution_ns(&trace->tracks);
        return trace->clock_resolution_ns;
}

int ptd_trace_explain(int code, ptd_error *err) {
        if (code == -EFBIG)
                return ptd_error_set(
                        err, code,
                        "The trace has too much between two sync points, or too many of them, to be "
                        "decoded; record with the default --psb-period");
        return ptd_error_oom(err);
}

ptd_thread *ptd_trace_lookup_thread(const ptd_trace *trace, int32_t pid, int32_t tid) {
        return ptd_trace_thread_of(trace, ptd_schedule_thread(&trace->tracks.schedule, pid, tid));
}

ptd_thread *ptd_trace_find_thread(ptd_trace *trace, int64_t tid) {
        return ptd_trace_thread_of(trace, ptd_schedule_find_tid(&trace->tracks.schedule, tid));
}

const char *ptd_trace_warning(const ptd_trace *trace, size_t index) {
        return index < trace->n_warnings ? trace->warnings[index] : NULL;
}

size_t ptd_trace_thread_count(const ptd_trace *trace) {
        return trace->n_threads;
}

ptd_thread *ptd_trace_thread(ptd_trace *trace, size_t index) {
        return index < trace->n_threads ? &trace->threads[index] : NULL;
}

unsigned ptd_trace_jobs(const ptd_trace *trace) {
        return trace->options.jobs;
}

const ptd_bundle *ptd_trace_bundle(const ptd_trace *trace) {
        return trace->bundle;
}

ptd_trace *ptd_thread_trace(const ptd_thread *thread) {
        return thread->trace;
}

const ptd_process *ptd_thread_process(const ptd_thread *thread) {
        return thread->process;
}

const ptd_task *ptd_thread_task(const ptd_thread *thread) {
        return thread->task;
}

int64_t ptd_thread_pid(const ptd_thread *thread) {
        return thread->process->pid;
}

int64_t ptd_thread_tid(const ptd_thread *thread) {
        return thread->task->tid;
}

const char *ptd_thread_name(const ptd_thread *thread) {
        return thread->task->name;
}
