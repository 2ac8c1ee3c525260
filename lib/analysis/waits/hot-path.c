#include "lib/analysis/waits/hot-path.h"

#include "lib/analysis/stack/calls.h"
#include "lib/analysis/stack/runtime.h"

#define OUTSIDE UINT32_MAX

typedef struct function_time {
        const ptd_function *function;
        uint64_t time_ns;
        uint64_t counted_until_ns; /* so that a recursion counts once */
        /* Of its longest call. */
        uint64_t longest_ns;
        uint64_t call_site;
        uint32_t depth;
        const ptd_function *caller; /* the nearest of the program's own */
} function_time;

typedef struct path_search {
        bool on_cpu;
        const ptd_function *within;
        uint32_t within_depth; /* of its outermost call on the stack, or OUTSIDE */
        uint64_t total_ns;
        function_time *times; /* by id */
        size_t n_times;
        const ptd_function **own_callers; /* by depth */
        size_t n_callers;
} path_search;

static void path_search_clear(path_search *s) {
        free(s->times);
        free(s->own_callers);
}

static int count_call(const ptd_call_event *event, void *userdata) {
        const ptd_call *call = event->call;
        path_search *s = userdata;
        const ptd_function *caller;
        function_time *counted;
        uint64_t time_ns;

        if (event->kind != PTD_CALL_ENTER)
                return 0;
        if (s->n_callers <= call->depth && !PTD_APPEND(s->own_callers, s->n_callers))
                return -ENOMEM;

        time_ns = call->end_ns - call->start_ns - (s->on_cpu ? call->off_cpu_ns : 0);
        s->total_ns += call->depth == 0 ? time_ns : 0;
        if (s->within && call->depth <= s->within_depth)
                s->within_depth = call->function == s->within ? call->depth : OUTSIDE;
        if (s->within && s->within_depth == OUTSIDE) {
                s->own_callers[call->depth] = NULL;
                return 0;
        }

        while (s->n_times <= call->function->id)
                if (!PTD_APPEND(s->times, s->n_times))
                        return -ENOMEM;
        counted = &s->times[call->function->id];
        if (counted->longest_ns == 0 && !ptd_function_is_runtime(call->function))
                counted->function = call->function;
        caller = call->depth > 0 ? s->own_callers[call->depth - 1] : NULL;
        s->own_callers[call->depth] = counted->function ?: caller;

        if (call->start_ns < counted->counted_until_ns)
                return 0;
        counted->counted_until_ns = call->end_ns;
        counted->time_ns += time_ns;
        if (time_ns >= counted->longest_ns) {
                counted->longest_ns = PTD_MAX(time_ns, 1);
                counted->depth = call->depth;
                counted->caller = caller;
                counted->call_site = call->call_site;
        }
        return 0;
}

static bool has_most(const path_search *s, const ptd_function *function) {
        return function->id < s->n_times && s->times[function->id].time_ns > s->total_ns / 2;
}

int ptd_hot_path_find(ptd_analysis *analysis, ptd_thread *thread, ptd_window window, bool on_cpu,
                      const ptd_function *within, ptd_hot_path *ret, ptd_error *err) {
        PTD_AUTO(path_search_clear)
        path_search s = { .on_cpu = on_cpu, .within = within, .within_depth = OUTSIDE };
        int r = ptd_calls_read(analysis, thread, window, 0, count_call, &s, err);
        const function_time *hottest = NULL;

        if (r < 0)
                return r;
        PTD_FOREACH(counted, s.times, s.n_times)
                if (counted->function && counted->time_ns > s.total_ns / 2 &&
                    (!hottest ||
                     (PTD_COMPARE(counted->depth, hottest->depth)
                              ?: ptd_function_compare(counted->function, hottest->function)) > 0))
                        hottest = counted;

        *ret = (ptd_hot_path){ .seen_ns = s.total_ns };
        while (hottest && ret->count < PTD_HOT_PATH_FUNCTIONS) {
                const function_time *caller = hottest->caller ? &s.times[hottest->caller->id] : NULL;

                ret->call_sites[ret->count] = hottest->call_site;
                ret->functions[ret->count++] = hottest->function;
                hottest = caller && caller->depth < hottest->depth ? caller : NULL;
        }
        return !within || has_most(&s, within);
}

bool ptd_hot_path_cut(ptd_hot_path *path, const ptd_function *function, bool inclusive) {
        for (size_t i = 0; i < path->count; i++)
                if (path->functions[i] == function) {
                        path->count = i + !inclusive;
                        return true;
                }
        return false;
}

ptd_phrase ptd_hot_path_describe(const ptd_hot_path *path) {
        ptd_phrase result = { "" };

        /* The outermost two say which part of the program it was, and the innermost where. */
        for (size_t i = path->count; i-- > 0;)
                if (i == 0 || i + 2 >= path->count)
                        ptd_phrase_append(&result, "%s%s",
                                          i + 1 == path->count        ? ""
                                          : i == 0 && path->count > 3 ? " > ... > "
                                                                      : " > ",
                                          ptd_short_name(path->functions[i]->name).text);
        return result;
}
