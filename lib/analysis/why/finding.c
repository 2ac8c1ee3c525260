/* The summary's first two lines: what fired, and what the evidence says of the cause. */
#include <inttypes.h>

#include "lib/analysis/why/private.h"

static char *make_headline(const ptd_why *why) {
        const ptd_trigger_record *trigger = why->trigger;
        const char *headline = ptd_trigger_classes[trigger->kind].headline, *reason = trigger->reason ?: "";
        const char *colon = *reason ? ": " : "";

        if (trigger->kind == PTD_TRIGGER_CRASH && trigger->signal != 0)
                return ptd_format("Crash: %s", ptd_signal_phrase(trigger->signal).text);
        if (trigger->kind == PTD_TRIGGER_CRASH && trigger->panic)
                return ptd_format("Crash: %s", trigger->reason ?: "panic");
        if (trigger->kind == PTD_TRIGGER_OOM)
                return strdup(headline);
        if (headline)
                return ptd_format("%s%s%s", headline, colon, reason);
        return ptd_format("Triggered by %s%s%s", ptd_trigger_record_kind_name(trigger), colon, reason);
}

static bool find_exit(ptd_why *why) {
        if (!why->fired || why->trigger->signal != 0 || !why->trigger->death.exited || !why->frame_contexts)
                return false;
        /* When main() returns, none of the program's frames is left. */
        if (ptd_why_own_frame(why, 0) == why->stack->n_frames)
                return PTD_CONCLUDE(why, "exit", "The program ended with status %" PRIu64 "%s.",
                                    why->trigger->death.status,
                                    why->stack->whole ? ", which main() returned" : "");
        return PTD_CONCLUDE(why, "exit", "%s ended the program with status %" PRIu64 ".",
                            ptd_why_blame(why, 0).text, why->trigger->death.status);
}

static bool find_watched_call(ptd_why *why) {
        if (!why->fired || why->trigger->kind != PTD_TRIGGER_FUNCTION || why->stack->n_frames < 2 ||
            why->stack->time_ns != 0 || !why->frame_contexts->location.entry)
                return false;
        return PTD_CONCLUDE(why, ptd_state_name(why->activity.state), "%s was called by %s.",
                            ptd_short_name(why->stack->frames->function->name).text,
                            ptd_context_who(&why->frame_contexts[1]).text);
}

static const char *missing_cause(const ptd_why *why) {
        if (why->tail.gap)
                return why->tail.gap;
        return why->tail.count == 0 ? "it has nothing of this thread" : "it ends earlier";
}

/* Nothing says that an instruction or the program itself brought the signal on. */
static bool find_stop(ptd_why *why) {
        ptd_phrase where = { "" };

        if (!ptd_why_crashed(why))
                return false;
        if (why->frame_contexts && why->stack->time_ns == 0)
                where = why->frame_contexts->location.file
                                ? ptd_phrase_format("The thread stopped in %s.",
                                                    ptd_activity_place_phrase(&why->activity).text)
                                : ptd_phrase_format("The thread stopped at 0x%" PRIx64
                                                    ", where there is no code.",
                                                    why->frame_contexts->address);
        if (where.text[0] && (why->reached || why->sampled || why->stack->n_frames > 1))
                return PTD_CONCLUDE(why, "stopped", "%s", where.text);
        return PTD_CONCLUDE(why, "not-in-trace", "The history does not reach the crash: %s.%s%s",
                            missing_cause(why), where.text[0] ? " " : "", where.text);
}

static bool find_missing_event(ptd_why *why) {
        if (!why->fired || why->reached || why->sampled ||
            (why->stack->n_frames > 1 && why->stack->time_ns == 0))
                return false;
        return PTD_CONCLUDE(why, "not-in-trace", "The history does not reach the event: %s.",
                            missing_cause(why));
}

static bool conclude_with_state(ptd_why *why) {
        PTD_AUTO(ptd_freep) char *state = ptd_activity_describe(&why->activity, why->sampled);

        return !state || PTD_CONCLUDE(why, ptd_state_name(why->activity.state), "The thread %s%s.",
                                      why->activity.state >= PTD_STATE_CRASHED ? "" : "was ", state);
}

/* The process may have unloaded the file before, so this is not called the cause. */
static void add_overwriting(ptd_why *why) {
        const ptd_file *file = why->explanation ? ptd_why_overwritten_file(why) : NULL;
        PTD_AUTO(ptd_freep) char *finding = file ? why->explanation : NULL;

        if (file)
                why->explanation =
                        ptd_format("%s%s %s was changed in place after the process had loaded it.", finding,
                                   finding[strlen(finding) - 1] == '.' ? "" : ".", file->system_path);
}

int ptd_why_add_finding(ptd_why *why, ptd_error *err) {
        /* The first that concludes counts, and the last always does. */
        static bool (*const finders[])(ptd_why * why) = {
                ptd_find_deadlock,       ptd_find_slow_call,
                ptd_find_watchdog_kill,  ptd_find_sender,
                ptd_find_limit,          ptd_find_panic,
                ptd_find_smashed_return, ptd_find_bad_call,
                ptd_find_lost_code,      ptd_find_stack_overflow,
                ptd_find_fault,          ptd_find_abort,
                ptd_find_raise,          find_exit,
                find_watched_call,       find_stop,
                find_missing_event,      conclude_with_state,
        };
        bool found = !why->activity.thread && PTD_CONCLUDE(why, "nothing", "The bundle has no threads.");

        for (size_t i = 0; !found && i < PTD_ELEMENTS(finders); i++)
                found = finders[i](why);
        add_overwriting(why);
        why->headline = make_headline(why);
        return why->headline && why->explanation ? 0 : ptd_error_oom(err);
}
