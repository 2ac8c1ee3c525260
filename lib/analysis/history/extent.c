#include "lib/analysis/history/extent.h"

static int take_first_id(const ptd_item *items, size_t count, void *ret_id) {
        if (count > 0)
                *(uint64_t *) ret_id = items[0].id;
        return count > 0;
}

int ptd_thread_id_at(ptd_thread *thread, uint64_t time_ns, uint64_t *ret, ptd_error *err) {
        ptd_scan_options options = { .level = PTD_SCAN_ALL, .samples = true, .since_ns = time_ns };
        int r;

        *ret = PTD_NO_ITEM;
        r = ptd_thread_scan(thread, &options, take_first_id, ret, err);
        return PTD_MIN(r, 0);
}

int ptd_cursor_go_to_time(ptd_cursor *cursor, ptd_thread *thread, uint64_t until_ns) {
        uint64_t id = PTD_NO_ITEM;
        int r = until_ns != 0 ? ptd_thread_id_at(thread, until_ns + 1, &id, NULL) : 0;

        if (r < 0 || id == PTD_NO_ITEM)
                return r ?: ptd_cursor_seek(cursor, 0, PTD_SEEK_END);
        r = ptd_cursor_go_to_id(cursor, id);
        return r > 0 ? ptd_cursor_next(cursor, PTD_BACKWARD) : r;
}

int ptd_thread_edge(ptd_thread *thread, ptd_direction direction, uint64_t *ret_time_ns, ptd_error *err) {
        PTD_AUTO(ptd_cursor_freep) ptd_cursor *cursor = NULL;
        int r = ptd_cursor_new_with_samples(thread, &cursor, err);

        if (r < 0)
                return r;

        r = ptd_cursor_seek(cursor, 0, direction == PTD_FORWARD ? PTD_SEEK_START : PTD_SEEK_END);
        while (r > 0 && !ptd_item_ran(ptd_cursor_item(cursor)))
                r = ptd_cursor_next(cursor, direction);
        if (r < 0)
                return ptd_cursor_failure(err, r);
        if (r > 0)
                *ret_time_ns = ptd_cursor_item(cursor)->time_ns;
        return r;
}

int ptd_trace_extent(ptd_trace *trace, uint64_t *ret_first_ns, uint64_t *ret_last_ns, ptd_error *err) {
        uint64_t first_ns = UINT64_MAX, last_ns = 0;

        for (size_t i = 0; i < 2 * ptd_trace_thread_count(trace); i++) {
                uint64_t time_ns = 0;
                int r = ptd_thread_edge(ptd_trace_thread(trace, i / 2), i % 2 ? PTD_BACKWARD : PTD_FORWARD,
                                        &time_ns, err);

                if (r < 0)
                        return r;
                first_ns = PTD_MIN(first_ns, time_ns ?: UINT64_MAX);
                last_ns = PTD_MAX(last_ns, time_ns);
        }
        *ret_first_ns = last_ns != 0 ? first_ns : 0;
        *ret_last_ns = last_ns != 0 ? PTD_MAX(last_ns, ptd_trace_bundle(trace)->recording.end_ns) : 0;
        return 0;
}

ptd_thread *ptd_time_zero_thread(ptd_trace *trace) {
        const ptd_trigger_record *trigger = &ptd_trace_bundle(trace)->trigger;

        if (trigger->tid <= 0)
                return NULL;
        return ptd_trace_lookup_thread(trace, trigger->pid, trigger->tid)
                       ?: ptd_trace_find_thread(trace, trigger->tid);
}

static int only_thread_that_ran(ptd_trace *trace, ptd_thread **ret, ptd_error *err) {
        size_t found = 0;
        ptd_thread *only = NULL;

        for (size_t i = 0; i < ptd_trace_thread_count(trace) && found < 2; i++) {
                uint64_t time_ns;
                int r = ptd_thread_edge(ptd_trace_thread(trace, i), PTD_BACKWARD, &time_ns, err);

                if (r < 0)
                        return r;
                if (r > 0)
                        only = found++ == 0 ? ptd_trace_thread(trace, i) : NULL;
        }
        *ret = only;
        return 0;
}

int ptd_trace_obvious_thread(ptd_trace *trace, ptd_thread **ret, ptd_error *err) {
        ptd_thread *fired = ptd_time_zero_thread(trace);

        if (!fired && ptd_trace_thread_count(trace) != 1)
                return only_thread_that_ran(trace, ret, err);
        *ret = fired ?: ptd_trace_thread(trace, 0);
        return 0;
}
