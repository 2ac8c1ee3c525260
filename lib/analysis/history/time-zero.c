#include "lib/analysis/history/time-zero.h"

#include "lib/base/text.h"
#include "lib/format/stream.h"

/* Clock ticks by which an instruction's time may be off. */
#define SLACK_TICKS 2
/* Bounds the search in a trace whose clock is coarse or missing. */
#define MAX_SEARCHED_ITEMS 200000

uint64_t ptd_time_zero_ns(ptd_trace *trace) {
        const ptd_trigger_record *trigger = &ptd_trace_bundle(trace)->trigger;
        uint64_t last_ns = 0;

        /* The signal that killed a command is noticed only when all its threads are gone. */
        if (trigger->signal != 0 && trigger->tid <= 0)
                for (size_t i = 0; i < ptd_trace_thread_count(trace); i++) {
                        uint64_t time_ns = ptd_thread_last_ns(ptd_trace_thread(trace, i));

                        last_ns = PTD_MAX(last_ns, time_ns);
                }
        return last_ns ?: trigger->time_ns;
}

uint64_t ptd_triggered_ns(ptd_trace *trace) {
        const ptd_trigger_record *trigger = &ptd_trace_bundle(trace)->trigger;
        /* "ptctl record" asks for a snapshot when its command has ended. */
        bool asked_for = trigger->kind == PTD_TRIGGER_NONE || trigger->kind == PTD_TRIGGER_MANUAL ||
                         (trigger->kind == PTD_TRIGGER_EXIT && trigger->tid <= 0 && trigger->signal == 0);

        return asked_for ? 0 : ptd_time_zero_ns(trace);
}

static ptd_quantity format_signed(ptd_quantity (*format)(uint64_t ns), uint64_t time_ns, uint64_t zero_ns) {
        const char *sign = time_ns < zero_ns ? "-" : time_ns > zero_ns ? "+" : "";
        ptd_quantity result;

        snprintf(result.text, sizeof(result.text), "%s%.30s", sign,
                 format(PTD_MAX(time_ns, zero_ns) - PTD_MIN(time_ns, zero_ns)).text);
        return result;
}

ptd_quantity ptd_format_offset(uint64_t time_ns, uint64_t zero_ns) {
        return format_signed(ptd_format_duration, time_ns, zero_ns);
}

ptd_quantity ptd_format_moment(uint64_t time_ns, uint64_t zero_ns) {
        return zero_ns != 0 ? format_signed(ptd_format_clock, time_ns, zero_ns) : ptd_format_clock(time_ns);
}

static bool stops_at(const ptd_item *item, uint64_t address) {
        if (item->kind == PTD_ITEM_EVENT)
                return item->event == PTD_EVENT_DISABLED_HARDWARE && item->address == address;
        /* A system call that is to be restarted goes on at itself, and so does a probe's breakpoint. */
        return item->kind == PTD_ITEM_INSTRUCTION && item->flow == PTD_FLOW_FAR_CALL &&
               (item->address + item->length == address || item->address == address);
}

static bool may_have_run(const ptd_item *item) {
        return item->kind == PTD_ITEM_INSTRUCTION ||
               (ptd_item_is_gap(item) && !ptd_streq(item->cause ?: "", PTD_BREAK_AFTER_FAULT));
}

int ptd_thread_find_stop(ptd_thread *thread, uint64_t time_ns, uint64_t address, uint64_t *ret_id,
                         ptd_error *err) {
        uint64_t slack_ns = SLACK_TICKS * ptd_trace_clock_resolution_ns(ptd_thread_trace(thread));
        PTD_AUTO(ptd_cursor_freep) ptd_cursor *cursor = NULL;
        uint64_t found = PTD_NO_ITEM;
        int r = ptd_cursor_new(thread, &cursor, err);

        if (r < 0)
                return r;
        r = ptd_cursor_go_to_time(cursor, thread, time_ns != 0 ? time_ns + slack_ns : 0);

        for (size_t n = 0; r > 0 && n < MAX_SEARCHED_ITEMS; n++, r = ptd_cursor_next(cursor, PTD_BACKWARD)) {
                const ptd_item *item = ptd_cursor_item(cursor);
                bool surely_before = item->time_ns != 0 && item->time_ns + slack_ns < time_ns;

                if (stops_at(item, address)) {
                        found = item->id;
                        if (item->time_ns <= time_ns)
                                break;
                } else if (surely_before && may_have_run(item))
                        break;
        }
        if (r < 0)
                return ptd_cursor_failure(err, r);
        if (found != PTD_NO_ITEM)
                *ret_id = found;
        return found != PTD_NO_ITEM;
}

int ptd_time_zero_id(ptd_thread *thread, uint64_t *ret_id, ptd_error *err) {
        ptd_trace *trace = ptd_thread_trace(thread);
        const ptd_trigger_record *trigger = &ptd_trace_bundle(trace)->trigger;

        if (thread != ptd_time_zero_thread(trace) || !ptd_trigger_has_address(trigger))
                return 0;
        return ptd_thread_find_stop(thread, trigger->time_ns, trigger->address, ret_id, err);
}

int ptd_event_mark_find(ptd_thread *thread, ptd_event_mark *ret, ptd_error *err) {
        int r = 0;

        *ret = (ptd_event_mark){ ptd_triggered_ns(ptd_thread_trace(thread)), PTD_NO_ITEM };
        if (ret->time_ns != 0)
                r = ptd_time_zero_id(thread, &ret->id, err);
        return PTD_MIN(r, 0);
}
