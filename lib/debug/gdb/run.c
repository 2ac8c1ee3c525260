/* Running and stopping: breakpoints, watchpoints, stop replies and the monitor commands. */
#include <inttypes.h>
#include <signal.h>

#include "lib/analysis/history/time-zero.h"
#include "lib/base/bisect.h"
#include "lib/debug/gdb/session.h"

#define MAX_POINTS 65536

/* The protocol numbers signals as BSD does. */
static unsigned signal_number(uint64_t signal) {
        static const uint8_t numbers[] = {
                [SIGQUIT] = 3, [SIGILL] = 4,   [SIGTRAP] = 5, [SIGABRT] = 6,  [SIGFPE] = 8,   [SIGKILL] = 9,
                [SIGBUS] = 10, [SIGSEGV] = 11, [SIGSYS] = 12, [SIGXCPU] = 24, [SIGXFSZ] = 25,
        };

        return signal < PTD_ELEMENTS(numbers) && numbers[signal] != 0 ? numbers[signal] : SIGTRAP;
}

int ptd_gdb_first_stop(ptd_gdb_session *s, const char *arguments PTD_UNUSED) {
        ptd_packet_printf(&s->link, "T%02xthread:%" PRIx64 ";", SIGTRAP, ptd_gdb_tid(s, s->selected));
        return 0;
}

static void explain_stop(ptd_gdb_session *s, const ptd_replay_stop *stop, const ptd_watch_result *watch) {
        bool forward = stop->direction == PTD_FORWARD;

        if (watch->n_unplaced > 0 && (watch->hit || stop->reason != PTD_REPLAY_STEP || watch->out_of_values))
                ptd_packet_say(
                        &s->link,
                        "Stores on the way whose addresses are not %s, and that were passed over: %zu.",
                        s->target->least == PTD_PROVEN ? "proven (try \"monitor assumed on\")" : "known",
                        watch->n_unplaced);
        if (watch->out_of_values)
                ptd_packet_say(&s->link,
                               "No values are recovered from before here, so watchpoints see no further.");
        else if (stop->reason == PTD_REPLAY_GAP)
                ptd_packet_say(&s->link,
                               "Thread %" PRIu64 " has a gap %s here: %s. Repeat the command to cross it.",
                               ptd_gdb_tid(s, stop->thread), forward ? "after" : "before",
                               stop->cause ?: "its cause is not known");
        else if (stop->reason == PTD_REPLAY_EDGE)
                ptd_packet_say(&s->link, "The history of thread %" PRIu64 " %s here%s%s.",
                               ptd_gdb_tid(s, stop->thread), forward ? "ends" : "begins",
                               stop->cause ? ": " : "", stop->cause ?: "");
}

static void report_stop(ptd_gdb_session *s, const ptd_replay_stop *stop, const ptd_watch_result *watch) {
        const ptd_trigger_record *trigger = s->target->debuggee->trigger;

        explain_stop(s, stop, watch);
        ptd_packet_printf(&s->link, "T%02xthread:%" PRIx64 ";",
                          stop->reason == PTD_REPLAY_EVENT ? signal_number(trigger->signal) : SIGTRAP,
                          ptd_gdb_tid(s, stop->thread));
        if (watch->hit)
                ptd_packet_printf(&s->link, "%swatch:%" PRIx64 ";",
                                  watch->hit->type == '2'   ? ""
                                  : watch->hit->type == '3' ? "r"
                                                            : "a",
                                  watch->hit->address);
        else if (stop->reason == PTD_REPLAY_BREAKPOINT)
                ptd_gdb_reply(s, "swbreak:;");
        else if (watch->out_of_values || stop->reason == PTD_REPLAY_GAP || stop->reason == PTD_REPLAY_EDGE)
                ptd_gdb_reply(s, stop->direction == PTD_FORWARD ? "replaylog:end;" : "replaylog:begin;");
}

int ptd_gdb_run(ptd_gdb_session *s, size_t thread, ptd_direction direction, bool step) {
        ptd_gdb_target *target = s->target;
        ptd_watch_result watch;
        ptd_replay_stop stop;
        size_t now;
        bool had_values = ptd_gdb_target_now(target, &now);
        int r = step ? ptd_replay_plan_step(&target->replay, thread, direction, &stop)
                     : ptd_replay_plan_run(&target->replay, thread, direction, target->breakpoints,
                                           target->n_breakpoints, &stop);

        if (r < 0)
                return ptd_cursor_failure(s->err, r);
        r = ptd_gdb_target_check_watchpoints(target, &stop, &watch, s->err)
                    ?: ptd_gdb_target_move(target, stop, s->err);
        if (r < 0)
                return r;
        if (had_values && !ptd_gdb_target_now(target, &now))
                ptd_packet_say(&s->link, "This is before the instructions whose values are recovered.");
        s->selected = stop.thread;
        report_stop(s, &stop, &watch);
        return 0;
}

static bool parse_point(const char *arguments, ptd_watchpoint *ret) {
        uint64_t type;

        if (!ptd_packet_number(&arguments, &type) || type > 4)
                return false;
        ret->type = (char) ('0' + type);
        return ptd_packet_number(&arguments, &ret->address) && ptd_packet_number(&arguments, &ret->size);
}

static bool is_breakpoint(const ptd_watchpoint *point) {
        return point->type <= '1';
}

int ptd_gdb_insert_point(ptd_gdb_session *s, const char *arguments) {
        ptd_gdb_target *t = s->target;
        ptd_watchpoint point;
        size_t at;

        if (!parse_point(arguments, &point) || t->n_breakpoints + t->n_watchpoints == MAX_POINTS ||
            (!is_breakpoint(&point) && !t->past))
                return ptd_gdb_reply(s, PTD_GDB_REFUSED);

        if (!is_breakpoint(&point)) {
                if (!PTD_APPEND(t->watchpoints, t->n_watchpoints))
                        return ptd_error_oom(s->err);
                t->watchpoints[t->n_watchpoints - 1] = point;
                return ptd_gdb_reply(s, "OK");
        }
        at = PTD_BISECT(i, 0, t->n_breakpoints, t->breakpoints[i] < point.address);
        if (!PTD_APPEND(t->breakpoints, t->n_breakpoints))
                return ptd_error_oom(s->err);
        memmove(t->breakpoints + at + 1, t->breakpoints + at,
                (t->n_breakpoints - 1 - at) * sizeof(*t->breakpoints));
        t->breakpoints[at] = point.address;
        return ptd_gdb_reply(s, "OK");
}

int ptd_gdb_remove_point(ptd_gdb_session *s, const char *arguments) {
        ptd_gdb_target *t = s->target;
        ptd_watchpoint point;
        size_t at;

        if (!parse_point(arguments, &point))
                return ptd_gdb_reply(s, PTD_GDB_REFUSED);
        at = PTD_BISECT(i, 0, t->n_breakpoints, t->breakpoints[i] < point.address);
        if (is_breakpoint(&point) && at < t->n_breakpoints && t->breakpoints[at] == point.address)
                memmove(t->breakpoints + at, t->breakpoints + at + 1,
                        (--t->n_breakpoints - at) * sizeof(*t->breakpoints));

        PTD_FOREACH(known, t->watchpoints, t->n_watchpoints)
                if (known->type == point.type && known->address == point.address &&
                    known->size == point.size) {
                        *known = t->watchpoints[--t->n_watchpoints];
                        break;
                }
        return ptd_gdb_reply(s, "OK");
}

static void say_when(ptd_gdb_session *s) {
        const ptd_replay *replay = &s->target->replay;
        const ptd_item *item = &replay->positions[replay->leader].item;
        uint64_t zero_ns = ptd_time_zero_ns(replay->debuggee->analysis->trace);

        if (item->id == PTD_NO_ITEM)
                ptd_packet_say(&s->link, "Thread %" PRIu64 " is at the end of its history.",
                               ptd_gdb_tid(s, replay->leader));
        else
                ptd_packet_say(
                        &s->link, "Thread %" PRIu64 " is at the instruction with id %" PRIu64 "%s%s.",
                        ptd_gdb_tid(s, replay->leader), item->id, item->time_ns && zero_ns ? ", at " : "",
                        item->time_ns && zero_ns ? ptd_format_offset(item->time_ns, zero_ns).text : "");
}

static void say_values(ptd_gdb_session *s) {
        const ptd_gdb_target *target = s->target;

        if (!target->dump) {
                ptd_packet_say(&s->link,
                               "Without a core dump there is control flow, but there are no values.");
                return;
        }
        ptd_packet_say(
                &s->link,
                target->least == PTD_PROVEN
                        ? "Only proven values are shown; \"monitor assumed on\" adds the assumed ones."
                        : "Proven and assumed values are shown. An assumed one may be wrong.");
        if (target->dump->later)
                ptd_packet_say(&s->link, "What the core dump has of memory is only assumed, since %s.",
                               target->dump->later);
        if (target->past->unsound)
                ptd_packet_say(
                        &s->link,
                        "No memory is proven, since something outside the process changed some of it.");
        if (target->dump->core->cut_short)
                ptd_packet_say(&s->link, "The core dump is cut short, and lacks some memory.");
}

int ptd_gdb_monitor(ptd_gdb_session *s, const char *arguments) {
        char command[64];

        if (!ptd_packet_string(&arguments, command, sizeof(command)))
                command[0] = '\0';

        if (ptd_streq(command, "assumed on") || ptd_streq(command, "assumed off")) {
                s->target->least = ptd_streq(command, "assumed on") ? PTD_ASSUMED : PTD_PROVEN;
                s->target->overlay.ready = false;
                say_values(s);
        } else if (ptd_streq(command, "values")) {
                say_values(s);
        } else if (ptd_streq(command, "when")) {
                say_when(s);
        } else {
                ptd_packet_say(&s->link,
                               "monitor assumed on|off   Show assumed values too, or only proven ones");
                ptd_packet_say(&s->link, "monitor values           Say which values are shown");
                ptd_packet_say(
                        &s->link,
                        "monitor when             Give the time from the event, and the instruction's id");
        }
        return ptd_gdb_reply(s, "OK");
}
