#include "lib/analysis/why/tail.h"

#include "lib/base/pages.h"

void ptd_tail_clear(ptd_tail *tail) {
        ptd_pages_free(tail->items);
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

static int read_items(ptd_tail *tail, ptd_cursor *cursor, uint64_t since_ns, size_t limit) {
        int r = 1;

        tail->end_id = ptd_cursor_id(cursor);
        for (; r > 0 && tail->count < limit; r = ptd_cursor_next(cursor, PTD_BACKWARD)) {
                const ptd_item *item = ptd_cursor_item(cursor);

                if (item->event == PTD_EVENT_EXEC)
                        break;
                if (!ptd_item_ran(item) && tail->count == 0)
                        take_ending(tail, item);
                else if (ptd_item_is_gap(item) || (tail->count > 0 && item->time_ns < since_ns))
                        break;
                else if (ptd_item_ran(item))
                        tail->items[tail->count++] = *item;
        }
        tail->cut = tail->count == limit;
        return r;
}

int ptd_tail_read(ptd_tail *tail, ptd_thread *thread, ptd_window window, uint64_t end_id, size_t limit,
                  ptd_error *err) {
        PTD_AUTO(ptd_cursor_freep) ptd_cursor *cursor = NULL;
        int r;

        ptd_tail_clear(tail);
        tail->items = ptd_pages_new(limit * sizeof(*tail->items), 256 * PTD_KIB);
        if (!tail->items)
                return ptd_error_oom(err);
        r = ptd_cursor_new_with_samples(thread, &cursor, err);
        if (r < 0)
                return r;

        r = end_id != PTD_NO_ITEM ? ptd_cursor_go_to_id(cursor, end_id)
                                  : ptd_cursor_go_to_time(cursor, thread, window.until_ns);
        if (r > 0)
                r = read_items(tail, cursor, window.since_ns, limit);
        /* All that is left of the thread is later, and begins with the reason. */
        else if (r == 0 && (r = ptd_cursor_seek(cursor, 0, PTD_SEEK_START)) > 0 &&
                 ptd_item_is_gap(ptd_cursor_item(cursor)))
                tail->gap = ptd_cursor_item(cursor)->cause;
        return r < 0 ? ptd_cursor_failure(err, r) : 0;
}

static bool is_exact(const ptd_tail *tail) {
        return tail->count > 0 && tail->items->kind == PTD_ITEM_INSTRUCTION && !tail->gap;
}

ptd_thread_moment ptd_tail_moment(const ptd_tail *tail, ptd_thread *thread, uint64_t time_ns) {
        return (ptd_thread_moment){ thread, time_ns, is_exact(tail) ? tail->items->id : 0 };
}

/* The last instruction may have left the innermost function, or the next one may not have begun. */
static uint64_t innermost_address(const ptd_tail *tail, ptd_analysis *analysis, const ptd_thread *thread,
                                  const ptd_function *function) {
        const ptd_item *last = tail->items;
        uint64_t candidates[] = { ptd_tail_address(tail), last->address, last->target };

        PTD_FOREACH(address, candidates, PTD_ELEMENTS(candidates)) {
                ptd_location location;

                ptd_symbols_locate(analysis->symbols, ptd_thread_process(thread), *address, last->time_ns,
                                   &location);
                if (location.function == function)
                        return *address;
        }
        return last->address;
}

void ptd_tail_finish_stack(const ptd_tail *tail, ptd_analysis *analysis, const ptd_thread *thread,
                           ptd_frame_list *stack) {
        if (tail->count == 0 || stack->n_frames == 0)
                return;
        stack->frames->address = innermost_address(tail, analysis, thread, stack->frames->function);
        stack->time_ns = is_exact(tail) ? 0 : tail->items->time_ns ?: 1;
}

int ptd_tail_item_before(const ptd_tail *tail, ptd_thread *thread, int64_t items, ptd_item *ret,
                         ptd_error *err) {
        PTD_AUTO(ptd_cursor_freep) ptd_cursor *cursor = NULL;
        int r = ptd_cursor_new_with_samples(thread, &cursor, err);

        if (r < 0)
                return r;
        r = ptd_cursor_go_to_id(cursor, tail->items->id);
        if (r > 0)
                r = ptd_cursor_skip_back(cursor, items);
        if (r < 0)
                return ptd_cursor_failure(err, r);
        *ret = r > 0 ? *ptd_cursor_item(cursor) : (ptd_item){ 0 };
        return 0;
}
