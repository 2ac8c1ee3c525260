#include "lib/analysis/why/tail.h"

void ptd_tail_clear(ptd_tail *tail) {
        free(tail->items);
        *tail = (ptd_tail){ 0 };
}

static void read_samples(ptd_tail *tail, ptd_analysis *analysis, const ptd_thread *thread, ptd_window window,
                         size_t limit) {
        const ptd_sample *samples;

        for (size_t i = ptd_analysis_samples(analysis, thread, &samples);
             i > 0 && tail->count < limit && samples[i - 1].time_ns >= window.since_ns; i--) {
                ptd_item item = { .address = samples[i - 1].address, .time_ns = samples[i - 1].time_ns };

                if (window.until_ns == 0 || item.time_ns <= window.until_ns)
                        tail->items[tail->count++] = item;
        }
}

static int take_first_id(const ptd_item *items, size_t count, void *id) {
        if (count > 0)
                *(uint64_t *) id = items->id;
        return count > 0;
}

/* Returns 1 on the last item up to that time. */
static int go_to_end(ptd_cursor *cursor, ptd_thread *thread, uint64_t until_ns) {
        ptd_scan_options later = { .level = PTD_SCAN_ALL, .since_ns = until_ns + 1 };
        uint64_t id = 0;
        int r = until_ns != 0 ? ptd_thread_scan(thread, &later, take_first_id, &id, NULL) : 0;

        if (r <= 0)
                return r < 0 ? r : ptd_cursor_seek(cursor, 0, PTD_SEEK_END);
        r = ptd_cursor_go_to_id(cursor, id);
        return r > 0 ? ptd_cursor_next(cursor, PTD_BACKWARD) : r;
}

static void note_ending(ptd_tail *tail, const ptd_item *item) {
        /* An endless loop hides nothing but its own turns. */
        if (ptd_item_is_gap(item) && item->fault != PTD_FAULT_ENDLESS_LOOP) {
                tail->gap = item->cause;
        } else if (item->kind == PTD_ITEM_EVENT && item->event == PTD_EVENT_DISABLED_HARDWARE &&
                   !tail->interrupted) {
                tail->interrupted = true;
                tail->due_address = item->address;
        }
}

static int read_items(ptd_tail *tail, ptd_cursor *cursor, ptd_thread *thread, ptd_window window,
                      size_t limit) {
        int r = go_to_end(cursor, thread, window.until_ns);

        for (; r > 0 && tail->count < limit; r = ptd_cursor_next(cursor, PTD_BACKWARD)) {
                const ptd_item *item = ptd_cursor_item(cursor);

                if (item->kind != PTD_ITEM_INSTRUCTION && tail->count == 0)
                        note_ending(tail, item);
                else if (ptd_item_is_gap(item) || (tail->count > 0 && item->time_ns < window.since_ns))
                        break;
                else if (item->kind == PTD_ITEM_INSTRUCTION)
                        tail->items[tail->count++] = *item;
        }
        return r;
}

int ptd_tail_read(ptd_tail *tail, ptd_analysis *analysis, ptd_thread *thread, ptd_window window,
                  size_t limit, ptd_error *err) {
        PTD_AUTO(ptd_cursor_freep) ptd_cursor *cursor = NULL;
        int r;

        ptd_tail_clear(tail);
        tail->items = reallocarray(NULL, limit, sizeof(*tail->items));
        if (!tail->items)
                return ptd_error_oom(err);
        if (ptd_analysis_is_sampled(analysis)) {
                read_samples(tail, analysis, thread, window, limit);
                return 0;
        }

        r = ptd_cursor_new(thread, &cursor, err);
        if (r < 0)
                return r;
        r = read_items(tail, cursor, thread, window, limit);
        return r < 0 ? ptd_cursor_failure(err, r) : 0;
}

int ptd_tail_time_before(const ptd_tail *tail, ptd_thread *thread, int64_t items, uint64_t *ret_ns,
                         ptd_error *err) {
        PTD_AUTO(ptd_cursor_freep) ptd_cursor *cursor = NULL;
        int r = ptd_cursor_new(thread, &cursor, err);

        if (r < 0)
                return r;
        r = ptd_cursor_go_to_id(cursor, tail->items->id);
        if (r > 0)
                r = ptd_cursor_seek(cursor, -items, PTD_SEEK_CURRENT);
        if (r < 0)
                return ptd_cursor_failure(err, r);
        *ret_ns = r > 0 ? ptd_cursor_item(cursor)->time_ns : 0;
        return 0;
}
