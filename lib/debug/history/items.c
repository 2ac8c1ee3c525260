#include "lib/debug/history/items.h"

int ptd_thread_item(ptd_thread *thread, uint64_t id, ptd_item *ret) {
        PTD_AUTO(ptd_cursor_freep) ptd_cursor *cursor = NULL;
        int r = ptd_cursor_new(thread, &cursor, NULL) ?: ptd_cursor_go_to_id(cursor, id);

        if (r > 0)
                *ret = *ptd_cursor_item(cursor);
        return r;
}

static int walk_to_instruction(ptd_cursor *cursor, int r, ptd_direction direction, ptd_neighbour *ret) {
        *ret = (ptd_neighbour){ .instruction.id = PTD_NO_ITEM };

        for (; r > 0 && !ret->exec; r = ptd_cursor_next(cursor, direction)) {
                const ptd_item *item = ptd_cursor_item(cursor);

                if (item->kind == PTD_ITEM_INSTRUCTION) {
                        ret->instruction = *item;
                        break;
                }
                if (ptd_item_is_gap(item) && !ret->gap)
                        ret->gap = item->cause
                                           ?: item->kind == PTD_ITEM_ERROR ? ptd_fault_name(item->fault)
                                                                           : ptd_event_name(item->event);
                if (ptd_item_is_gap(item)) {
                        ret->gap_id = item->id;
                        ret->gap_ns = item->time_ns;
                }
                if (item->event == PTD_EVENT_DISABLED_HARDWARE &&
                    !(ret->interrupted && direction == PTD_BACKWARD)) {
                        ret->interrupted = true;
                        ret->due_address = item->address;
                }
                ret->exec = item->event == PTD_EVENT_EXEC;
        }
        return PTD_MIN(r, 0);
}

int ptd_thread_neighbour(ptd_thread *thread, uint64_t id, ptd_direction direction, ptd_neighbour *ret) {
        PTD_AUTO(ptd_cursor_freep) ptd_cursor *cursor = NULL;
        int r = ptd_cursor_new(thread, &cursor, NULL);

        if (r < 0)
                return r;
        if (id == PTD_NO_ITEM)
                r = direction == PTD_BACKWARD ? ptd_cursor_seek(cursor, 0, PTD_SEEK_END) : 0;
        else if ((r = ptd_cursor_go_to_id(cursor, id)) > 0)
                r = ptd_cursor_next(cursor, direction);
        return walk_to_instruction(cursor, r, direction, ret);
}

static int take_instruction(const ptd_item *items, size_t count, void *ret) {
        PTD_FOREACH(item, items, count)
                if (item->kind == PTD_ITEM_INSTRUCTION) {
                        *(ptd_item *) ret = *item;
                        return 1;
                }
        return 0;
}

int ptd_thread_instruction_from(ptd_thread *thread, uint64_t time_ns, ptd_item *ret) {
        ptd_scan_options options = { .level = PTD_SCAN_ALL, .since_ns = time_ns };
        int r;

        *ret = (ptd_item){ .id = PTD_NO_ITEM };
        r = ptd_thread_scan(thread, &options, take_instruction, ret, NULL);
        return PTD_MIN(r, 0);
}

uint64_t ptd_item_next_address(const ptd_item *item) {
        if (item->flow == PTD_FLOW_OTHER || (item->flow == PTD_FLOW_FAR_CALL && item->target == 0))
                return item->address + item->length;
        return item->target;
}
