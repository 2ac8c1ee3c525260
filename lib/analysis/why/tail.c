#include "lib/analysis/why/tail.h"

void ptd_tail_clear(ptd_tail *tail) {
        free(tail->items);
        *tail = (ptd_tail){ 0 };
}

static void take_ending(ptd_tail *tail, const ptd_item *item) {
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
        int r = ptd_cursor_go_to_time(cursor, thread, window.until_ns);

        for (; r > 0 && tail->count < limit; r = ptd_cursor_next(cursor, PTD_BACKWARD)) {
                const ptd_item *item = ptd_cursor_item(cursor);

                if (!ptd_item_ran(item) && tail->count == 0)
                        take_ending(tail, item);
                else if (ptd_item_is_gap(item) || (tail->count > 0 && item->time_ns < window.since_ns))
                        break;
                else if (ptd_item_ran(item))
                        tail->items[tail->count++] = *item;
        }
        return r;
}

int ptd_tail_read(ptd_tail *tail, ptd_thread *thread, ptd_window window, size_t limit, ptd_error *err) {
        PTD_AUTO(ptd_cursor_freep) ptd_cursor *cursor = NULL;
        int r;

        ptd_tail_clear(tail);
        tail->items = reallocarray(NULL, limit, sizeof(*tail->items));
        if (!tail->items)
                return ptd_error_oom(err);

        r = ptd_cursor_new_with_samples(thread, &cursor, err);
        if (r < 0)
                return r;
        r = read_items(tail, cursor, thread, window, limit);
        return r < 0 ? ptd_cursor_failure(err, r) : 0;
}

int ptd_tail_time_before(const ptd_tail *tail, ptd_thread *thread, int64_t items, uint64_t *ret_ns,
                         ptd_error *err) {
        PTD_AUTO(ptd_cursor_freep) ptd_cursor *cursor = NULL;
        int r = ptd_cursor_new_with_samples(thread, &cursor, err);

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
