#include "ctl/offline.h"

#include <inttypes.h>

#include "ctl/control/store.h"
#include "ctl/output.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/bundle/records.h"

#define MAX_JOBS 1024
#define THREADS_IN_MESSAGE 8

static ctl_number jobs, engine, loop_threshold, run_limit, tid;
static const char *since, *until;

const ctl_option ctl_trace_options[] = {
        { "jobs,j", CTL_NUMBER, &jobs, "N", "Decode on N cores (default: all)" },
        { "engine", CTL_CHOICE, &engine, "fast|libipt", "The decoder; both give the same result" },
        { "loop-threshold", CTL_NUMBER, &loop_threshold, "N",
          "Look for an endless loop after N instructions without a packet" },
        { "run-limit", CTL_NUMBER, &run_limit, "N", "Give a run up after N instructions without a packet" },
        { 0 },
};

const ctl_option ctl_thread_options[] = {
        { "tid", CTL_NUMBER, &tid, "N", "Only this thread; \"ptctl info\" lists them" },
        { 0 },
};

const ctl_option ctl_window_options[] = {
        { "since", CTL_STRING, &since, "TIME",
          "Start at -5ms (before the end), 2ms (after the start) or 81.000250 (as printed)" },
        { "until", CTL_STRING, &until, "TIME", "End there" },
        { 0 },
};

int ctl_open_bundle(const char *operand, ptd_bundle **ret, ptd_error *err) {
        PTD_AUTO(ptd_freep) char *path = NULL;

        return ctl_resolve_bundle(operand, &path, err) ?: ptd_bundle_open(path, ret, err);
}

int ctl_trace_of(ptd_bundle *bundle, ptd_trace **ret, ptd_error *err) {
        ptd_trace_options options = {
                .size = sizeof(options),
                .engine = engine.value,
                .jobs = PTD_MIN(jobs.value, MAX_JOBS),
                .loop_threshold = loop_threshold.value,
                .run_limit = run_limit.value,
                .progress = ctl_progress,
        };
        const char *warning;
        int r = ptd_trace_new(bundle, &options, ret, err);

        for (size_t i = 0; r >= 0 && (warning = ptd_trace_warning(*ret, i)); i++)
                ctl_warn("warning: %s", warning);
        return r;
}

int ctl_open_trace(const char *operand, ptd_trace **ret, ptd_error *err) {
        ptd_bundle *bundle = NULL;

        return ctl_open_bundle(operand, &bundle, err) ?: ctl_trace_of(bundle, ret, err);
}

typedef struct thread_list {
        char text[THREADS_IN_MESSAGE * 24];
} thread_list;

static thread_list list_threads(ptd_trace *trace) {
        size_t count = ptd_trace_thread_count(trace);
        thread_list list = { "none" };
        char *end = list.text;

        for (size_t i = 0; i < PTD_MIN(count, THREADS_IN_MESSAGE); i++)
                end += sprintf(end, "%s%" PRId64, i > 0 ? ", " : "",
                               ptd_thread_tid(ptd_trace_thread(trace, i)));
        if (count > THREADS_IN_MESSAGE)
                sprintf(end, ", ...");
        return list;
}

int ctl_named_thread(ptd_trace *trace, ptd_thread **ret, ptd_error *err) {
        ptd_thread *thread = tid.given ? ptd_trace_find_thread(trace, tid.value) : NULL;

        if (tid.given && !thread)
                return ptd_error_set(err, -ESRCH, "The bundle has no thread %" PRIu64 "; its threads are %s",
                                     tid.value, list_threads(trace).text);
        *ret = thread;
        return 0;
}

/* Finds the thread's first or last instruction. Returns 1 if it has one. */
static int find_edge(ptd_thread *thread, ptd_direction direction, uint64_t *ret_time_ns, ptd_error *err) {
        PTD_AUTO(ptd_cursor_freep) ptd_cursor *cursor = NULL;
        int r = ptd_cursor_new(thread, &cursor, err);

        if (r < 0)
                return r;

        r = ptd_cursor_seek(cursor, 0, direction == PTD_FORWARD ? PTD_SEEK_START : PTD_SEEK_END);
        while (r > 0 && ptd_cursor_kind(cursor) != PTD_ITEM_INSTRUCTION)
                r = ptd_cursor_next(cursor, direction);
        if (r < 0)
                return ptd_error_set(err, r, "Cannot decode: %m");
        if (r > 0)
                *ret_time_ns = ptd_cursor_item(cursor)->time_ns;
        return r;
}

static ptd_thread *only_sampled_thread(ptd_trace *trace) {
        const ptd_bundle *bundle = ptd_trace_bundle(trace);
        ptd_thread *only = NULL;

        PTD_FOREACH(cpu, bundle->cpus, bundle->n_cpus) {
                ptd_sample sample;

                for (size_t offset = 0; ptd_samples_next(&cpu->samples, &offset, &sample);) {
                        ptd_thread *thread = ptd_trace_find_thread(trace, sample.tid);

                        if (thread && only && thread != only)
                                return NULL;
                        only = thread ?: only;
                }
        }
        return only;
}

static int only_thread_that_ran(ptd_trace *trace, ptd_thread **ret, ptd_error *err) {
        size_t found = 0;
        ptd_thread *only = NULL;

        for (size_t i = 0; i < ptd_trace_thread_count(trace) && found < 2; i++) {
                uint64_t time_ns;
                int r = find_edge(ptd_trace_thread(trace, i), PTD_BACKWARD, &time_ns, err);

                if (r < 0)
                        return r;
                if (r > 0)
                        only = found++ == 0 ? ptd_trace_thread(trace, i) : NULL;
        }
        *ret = only;
        return 0;
}

int ctl_obvious_thread(ptd_trace *trace, ptd_thread **ret, ptd_error *err) {
        const ptd_bundle *bundle = ptd_trace_bundle(trace);
        ptd_thread *fired =
                bundle->trigger.tid > 0 ? ptd_trace_find_thread(trace, bundle->trigger.tid) : NULL;

        if (tid.given)
                return ctl_named_thread(trace, ret, err);

        if (fired)
                *ret = fired;
        else if (ptd_trace_thread_count(trace) == 1)
                *ret = ptd_trace_thread(trace, 0);
        else if (bundle->type == PTD_BUNDLE_SAMPLE)
                *ret = only_sampled_thread(trace);
        else
                return only_thread_that_ran(trace, ret, err);
        return 0;
}

int ctl_pick_thread(ptd_trace *trace, ptd_thread **ret, ptd_error *err) {
        int r = ctl_obvious_thread(trace, ret, err);

        if (r < 0 || *ret)
                return r;
        if (ptd_trace_thread_count(trace) == 0)
                return ptd_error_set(err, -ESRCH, "The bundle has no threads");
        return ctl_usage_error(err, "Choose a thread with --tid: %s", list_threads(trace).text);
}

static void widen(uint64_t *first_ns, uint64_t *last_ns, uint64_t time_ns) {
        if (time_ns == 0)
                return;
        *first_ns = PTD_MIN(*first_ns, time_ns);
        *last_ns = PTD_MAX(*last_ns, time_ns);
}

/* From the oldest instruction or sample to the moment that the rings were frozen. */
static int find_span(ptd_trace *trace, uint64_t *ret_first_ns, uint64_t *ret_last_ns, ptd_error *err) {
        const ptd_bundle *bundle = ptd_trace_bundle(trace);
        uint64_t first_ns = UINT64_MAX, last_ns = 0;

        PTD_FOREACH(cpu, bundle->cpus, bundle->n_cpus) {
                ptd_sample sample;

                for (size_t offset = 0; ptd_samples_next(&cpu->samples, &offset, &sample);)
                        widen(&first_ns, &last_ns, sample.time_ns);
        }

        for (size_t i = 0; i < 2 * ptd_trace_thread_count(trace); i++) {
                uint64_t time_ns = 0;
                int r = find_edge(ptd_trace_thread(trace, i / 2), i % 2 ? PTD_BACKWARD : PTD_FORWARD,
                                  &time_ns, err);

                if (r < 0)
                        return r;
                widen(&first_ns, &last_ns, time_ns);
        }

        if (last_ns == 0)
                return ptd_error_set(err, -ENODATA,
                                     "The trace has no times, so --since and --until cannot apply");
        *ret_first_ns = first_ns;
        *ret_last_ns = PTD_MAX(last_ns, bundle->recording.end_ns);
        return 0;
}

static int parse_time(const char *option, const char *text, uint64_t first_ns, uint64_t last_ns,
                      uint64_t *ret, ptd_error *err) {
        PTD_AUTO(ptd_freep) char *seconds = NULL;
        uint64_t value = 0;

        if (!text) {
                *ret = 0;
                return 0;
        }

        if (ptd_parse_duration(text + (*text == '-' || *text == '+'), &value) == 0) {
                /* 0 would mean open-ended. */
                *ret = *text == '-' ? last_ns - PTD_MIN(value, last_ns - 1)
                                    : first_ns + PTD_MIN(value, ~first_ns);
                return 0;
        }

        /* Without a unit it is a reading of the clock: seconds as in text, or nanoseconds as in JSON. */
        seconds = ptd_format("%s%s", text, strchr(text, '.') ? "s" : "ns");
        if (!seconds)
                return ptd_error_oom(err);
        if (text[strspn(text, "0123456789.")] || ptd_parse_duration(seconds, ret) < 0)
                return ctl_usage_error(err, "--%s takes -5ms, 2ms or a time as printed, not \"%s\"", option,
                                       text);
        return 0;
}

int ctl_window(ptd_trace *trace, uint64_t *ret_since_ns, uint64_t *ret_until_ns, ptd_error *err) {
        uint64_t first_ns = 0, last_ns = 0;
        int r = since || until ? find_span(trace, &first_ns, &last_ns, err) : 0;

        r = r ?: parse_time("since", since, first_ns, last_ns, ret_since_ns, err);
        r = r ?: parse_time("until", until, first_ns, last_ns, ret_until_ns, err);
        if (r == 0 && until && *ret_since_ns > *ret_until_ns)
                return ctl_usage_error(err, "--since %s is later than --until %s", since, until);
        return r;
}
