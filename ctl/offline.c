#include "ctl/offline.h"

#include <inttypes.h>

#include "ctl/control/store.h"
#include "ctl/output.h"
#include "ctl/sandbox/sandbox.h"
#include "lib/base/pages.h"

#define MAX_JOBS 1024
#define THREADS_IN_MESSAGE 8

static ctl_number jobs, engine, loop_threshold, run_limit, tid;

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

int ctl_open_bundle(const char *operand, ptd_bundle **ret, ptd_error *err) {
        PTD_AUTO(ptd_freep) char *path = NULL;

        return ctl_resolve_bundle(operand, &path, err) ?: ptd_bundle_open(path, ret, err);
}

int ctl_open_bundle_confined(const char *operand, ptd_bundle **ret, ptd_error *err) {
        PTD_AUTO(ptd_freep) char *path = NULL;

        return ctl_resolve_bundle(operand, &path, err) ?: ctl_sandbox_enter(err) ?: ptd_bundle_open(path, ret, err);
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
        int r = ctl_sandbox_narrow(err);

        if (r < 0) {
                ptd_bundle_free(bundle);
                return r;
        }
        ptd_pages_widen_heap();
        r = ptd_trace_new(bundle, &options, ret, err);
        for (size_t i = 0; r >= 0 && (warning = ptd_trace_warning(*ret, i)); i++)
                ctl_warn("warning: %s", warning);
        return r;
}

int ctl_open_trace(const char *operand, ptd_trace **ret, ptd_error *err) {
        ptd_bundle *bundle = NULL;

        return ctl_open_bundle_confined(operand, &bundle, err) ?: ctl_trace_of(bundle, ret, err);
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

int ctl_obvious_thread(ptd_trace *trace, ptd_thread **ret, ptd_error *err) {
        return tid.given ? ctl_named_thread(trace, ret, err) : ptd_trace_obvious_thread(trace, ret, err);
}

int ctl_pick_thread(ptd_trace *trace, ptd_thread **ret, ptd_error *err) {
        int r = ctl_obvious_thread(trace, ret, err);

        if (r < 0 || *ret)
                return r;
        if (ptd_trace_thread_count(trace) == 0)
                return ptd_error_set(err, -ESRCH, "The bundle has no threads");
        return ctl_usage_error(err, "Choose a thread with --tid: %s", list_threads(trace).text);
}
