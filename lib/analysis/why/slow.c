/* The call that set off a slow trigger. */
#include "lib/analysis/why/private.h"
#include "lib/base/units.h"

static bool is_about_slow_call(const ptd_why *why) {
        const ptd_trigger_record *trigger = why->trigger;

        return why->fired && trigger->kind == PTD_TRIGGER_SLOW && trigger->call.start_ns != 0 &&
               trigger->call.start_ns < trigger->call.until_ns;
}

int ptd_why_add_delay(ptd_why *why, ptd_error *err) {
        const ptd_trigger_record *trigger = why->trigger;
        ptd_delayed_call call = {
                .thread = why->activity.thread,
                .call_site = trigger->call.return_address ? trigger->call.return_address - 1 : 0,
                .window = { trigger->call.start_ns, trigger->call.until_ns },
                .shares_thread = trigger->call.goroutine,
        };

        if (!is_about_slow_call(why))
                return 0;
        call.function = ptd_why_context(why, trigger->call.entry, trigger->call.start_ns).location.function;
        return ptd_delay_explain(why->analysis, &call, &why->delay, err);
}

bool ptd_find_slow_call(ptd_why *why) {
        const ptd_trigger_record *trigger = why->trigger;
        ptd_quantity lasted = ptd_format_duration(trigger->call.until_ns - trigger->call.start_ns);
        ptd_phrase median = { "" };

        if (!is_about_slow_call(why))
                return false;
        /* The slow call is among those that are counted. */
        if (trigger->call.n_timed > 2)
                median = ptd_phrase_format(", against a median of %s",
                                           ptd_format_duration(trigger->call.median_ns).text);
        return PTD_CONCLUDE(why, "slow-call",
                            trigger->call.returned ? "%s took %s%s; %s."
                                                   : "%s had not returned after %s%s; %s.",
                            ptd_short_name(trigger->reason ?: "The call").text, lasted.text, median.text,
                            ptd_delay_describe(&why->delay).text);
}
