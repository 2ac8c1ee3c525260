#include "daemon/capture/trigger/slow.h"

#include "lib/base/units.h"

/* How long after the threshold a snapshot waits for the call's end. */
#define GRACE_NS (2 * PTD_NS_PER_SEC)
#define TICK_NS (20 * PTD_NS_PER_MSEC)
#define COOLING_NS (60 * PTD_NS_PER_SEC)
#define STRAY_QUIET_NS PTD_NS_PER_SEC

static const ptd_trigger_context *context_of(const ptd_slow_trigger *trigger) {
        return trigger->breakpoints.watched->context;
}

static ptd_slow_settings *settings_of(const ptd_slow_trigger *trigger) {
        return ptd_call_timer_settings(trigger->breakpoints.timer, trigger->breakpoints.index);
}

static void forget(ptd_overdue_call *call) {
        if (call->probe.ring)
                ptd_thread_probe_close(&call->probe);
        *call = (ptd_overdue_call){ 0 };
}

/* The kernel's times are CLOCK_MONOTONIC's. There is a hit only for a call that has returned. */
static void fire(ptd_slow_trigger *trigger, const ptd_slow_message *message, uint64_t until_ns,
                 const ptd_hit *hit) {
        const ptd_trigger_context *context = context_of(trigger);
        uint64_t now_ns = ptd_now_ns(CLOCK_MONOTONIC),
                 shift_ns = ptd_clock_now(context->rings.clock) - now_ns;
        bool returned = message->kind == PTD_SLOW_RETURNED;
        ptd_evidence evidence = { 0 };
        ptd_trigger_record record = {
                .kind = PTD_TRIGGER_SLOW,
                .reason = trigger->breakpoints.function->spec.name,
                .pid = message->key.pid,
                .tid = message->call.tid,
                .time_ns = hit ? hit->time_ns : (returned ? until_ns : now_ns) + shift_ns,
                .address = returned ? message->call.return_address : 0,
                .call = {
                        .entry = message->call.entry,
                        .return_address = message->call.return_address,
                        .start_ns = message->call.start_ns + shift_ns,
                        .until_ns = until_ns + shift_ns,
                        .returned = returned,
                        .goroutine = message->key.goroutine,
                        .threshold_ns = trigger->breakpoints.function->spec.slow_ns,
                },
        };

        context->owner->hold(context->recorder, (int) message->cpu, record.tid);
        trigger->quiet_until_ns = settings_of(trigger)->quiet_until_ns[PTD_SLOW_RETURNED] =
                now_ns + trigger->holdoff_ns;
        record.call.median_ns = ptd_call_timer_median_ns(trigger->breakpoints.timer,
                                                         trigger->breakpoints.index, &record.call.n_timed);
        if (hit)
                ptd_hit_add_state(hit, &evidence);
        context->owner->fire(context->recorder, &record, &evidence);
        ptd_raw_states_clear(&evidence.states);
}

/* The snapshot has the other calls that hang with it. */
static void fire_unfinished(ptd_slow_trigger *trigger, const ptd_overdue_call *call) {
        fire(trigger, &call->message, call->seen_ns, NULL);
        PTD_FOREACH(other, trigger->overdue, PTD_MAX_OVERDUE_CALLS)
                if (other->seen_ns != 0)
                        forget(other);
}

/* The end is worth waiting for only if it will be seen, and while the rings keep the start. */
static uint64_t choose_deadline(const ptd_slow_trigger *trigger, const ptd_running_call *call,
                                uint64_t now_ns) {
        const ptd_trigger_context *context = context_of(trigger);
        uint64_t history_ns = context->owner->history_ns(context->recorder);
        uint64_t overwritten_ns = history_ns ? call->start_ns + history_ns / 4 * 3 : UINT64_MAX;

        if (!ptd_slow_breakpoints_have(&trigger->breakpoints, call->return_address))
                return now_ns;
        return history_ns && call->start_ns + history_ns < now_ns
                       ? now_ns + GRACE_NS
                       : PTD_MIN(overwritten_ns, now_ns + GRACE_NS);
}

static void check(ptd_slow_trigger *trigger, ptd_overdue_call *call) {
        uint64_t now_ns = ptd_now_ns(CLOCK_MONOTONIC);
        ptd_call_presence presence =
                ptd_open_call_check(&call->message, context_of(trigger)->rings.clock, &call->probe);

        /* If it has just returned, the message that says so is yet to be read. */
        if (!ptd_call_timer_is_open(trigger->breakpoints.timer, &call->message))
                presence = PTD_EXCHANGE(call->closed, true) ? PTD_CALL_GONE : PTD_CALL_UNSURE;
        if (presence == PTD_CALL_PRESENT) {
                if (call->seen_ns == 0)
                        call->deadline_ns = choose_deadline(trigger, &call->message.call, now_ns);
                call->seen_ns = now_ns;
        }

        if (presence != PTD_CALL_GONE &&
            (call->closed || now_ns < PTD_MAX(call->deadline_ns, trigger->quiet_until_ns)))
                return;
        if (call->seen_ns != 0 && now_ns >= trigger->quiet_until_ns)
                fire_unfinished(trigger, call);
        else
                forget(call);
}

static void fire_returned(ptd_slow_trigger *trigger, const ptd_hit *hit) {
        ptd_slow_message message = PTD_EXCHANGE(trigger->returned, (ptd_slow_message){ 0 });

        fire(trigger, &message, message.time_ns, hit);
}

static void tick_now(ptd_slow_trigger *trigger) {
        sd_event_source_set_time_relative(trigger->tick, 0);
        sd_event_source_set_enabled(trigger->tick, SD_EVENT_ONESHOT);
}

static int on_tick(sd_event_source *source, PTD_UNUSED uint64_t usec, void *userdata) {
        ptd_slow_trigger *trigger = userdata;
        bool any = false;

        /* Its sample was lost. */
        if (trigger->returned.time_ns != 0)
                fire_returned(trigger, NULL);
        PTD_FOREACH(call, trigger->overdue, PTD_MAX_OVERDUE_CALLS) {
                if (call->message.call.start_ns != 0)
                        check(trigger, call);
                any |= call->message.call.start_ns != 0;
        }
        sd_event_source_set_time_relative(source, TICK_NS / PTD_NS_PER_USEC);
        return sd_event_source_set_enabled(source, any ? SD_EVENT_ONESHOT : SD_EVENT_OFF);
}

static ptd_overdue_call *find_overdue(ptd_slow_trigger *trigger, uint64_t start_ns) {
        PTD_FOREACH(call, trigger->overdue, PTD_MAX_OVERDUE_CALLS)
                if (call->message.call.start_ns == start_ns)
                        return call;
        return NULL;
}

static void on_overdue(ptd_slow_trigger *trigger, const ptd_slow_message *message) {
        ptd_overdue_call *call = find_overdue(trigger, 0);

        if (!call)
                return;
        /* A thread that cannot be looked at for that long is given up. */
        *call = (ptd_overdue_call){ .message = *message, .deadline_ns = message->time_ns + COOLING_NS };
        tick_now(trigger);
}

static void on_returned(ptd_slow_trigger *trigger, const ptd_slow_message *message) {
        ptd_overdue_call *call = find_overdue(trigger, message->call.start_ns);

        if (call)
                forget(call);
        if (message->time_ns < trigger->quiet_until_ns || trigger->returned.time_ns != 0)
                return;
        trigger->returned = *message;
        tick_now(trigger);
}

bool ptd_slow_trigger_on_hit(ptd_slow_trigger *trigger, const ptd_hit *hit) {
        if (hit->address == 0 || !ptd_slow_breakpoints_have(&trigger->breakpoints, hit->address))
                return false;
        ptd_call_timer_read_messages(trigger->breakpoints.timer);
        if (trigger->returned.time_ns == 0 || (pid_t) trigger->returned.call.tid != hit->tid ||
            trigger->returned.call.return_address != hit->address)
                return false;
        fire_returned(trigger, hit);
        return true;
}

static void on_new_site(ptd_slow_trigger *trigger, const ptd_slow_message *message) {
        const ptd_trigger_context *context = context_of(trigger);
        ptd_error err, what;

        if (ptd_slow_breakpoints_add_return(&trigger->breakpoints, &message->call, &err) >= 0)
                return;
        settings_of(trigger)->quiet_until_ns[PTD_SLOW_NEW_SITE] = message->time_ns + COOLING_NS;
        ptd_error_format(&what, err.code,
                         "Some calls of %s are caught only while they go on, and not timed to their end. %s",
                         trigger->breakpoints.function->spec.name, err.message);
        if (!PTD_EXCHANGE(trigger->noticed_callers, true))
                context->owner->notice(context->recorder, &what);
}

static int on_cooled(PTD_UNUSED sd_event_source *source, PTD_UNUSED uint64_t usec, void *userdata) {
        ptd_slow_trigger *trigger = userdata;

        trigger->cooling = sd_event_source_disable_unref(trigger->cooling);
        ptd_slow_trigger_place(trigger, NULL);
        return 0;
}

static void on_too_hot(ptd_slow_trigger *trigger) {
        const ptd_trigger_context *context = context_of(trigger);
        ptd_watched_function *function = trigger->breakpoints.function;

        ptd_slow_breakpoints_remove(&trigger->breakpoints);
        ptd_error_format(
                &function->obstacle, -EBUSY,
                "%s is too hot to time, at over %s calls in a second of CPU time, so its trigger is disarmed for a "
                "minute; name one of its callers instead",
                function->spec.name, ptd_format_count(PTD_MAX_HITS_PER_SEC / 2).text);
        context->owner->notice(context->recorder, &function->obstacle);
        if (!trigger->cooling)
                sd_event_add_time_relative(context->rings.event, &trigger->cooling, CLOCK_MONOTONIC,
                                           COOLING_NS / PTD_NS_PER_USEC, 0, on_cooled, trigger);
}

static void on_message(const ptd_slow_message *message, void *userdata) {
        ptd_slow_trigger *trigger = userdata;

        if (message->kind == PTD_SLOW_TOO_HOT) {
                on_too_hot(trigger);
                return;
        }
        if (!ptd_slow_breakpoints_hit_function(&trigger->breakpoints, message))
                ptd_tracker_drain(context_of(trigger)->tracker);

        if (!ptd_slow_breakpoints_hit_function(&trigger->breakpoints, message))
                settings_of(trigger)->quiet_until_ns[PTD_SLOW_NEW_SITE] = message->time_ns + STRAY_QUIET_NS;
        else if (message->kind == PTD_SLOW_NEW_SITE)
                on_new_site(trigger, message);
        else if (message->kind == PTD_SLOW_OVERDUE)
                on_overdue(trigger, message);
        else
                on_returned(trigger, message);
}

int ptd_slow_trigger_init(ptd_slow_trigger *trigger, const ptd_watched *watched,
                          ptd_watched_function *function, ptd_call_timer *timer, uint64_t holdoff_ns,
                          ptd_error *err) {
        int r = sd_event_add_time(timer->event, &trigger->tick, CLOCK_MONOTONIC, UINT64_MAX,
                                  PTD_NS_PER_MSEC / PTD_NS_PER_USEC, on_tick, trigger);

        if (r < 0)
                return ptd_error_set(err, r, "Cannot make a timer: %m");
        r = ptd_call_timer_add(timer, function->spec.slow_ns, on_message, trigger, err);
        if (r < 0)
                return r;
        trigger->breakpoints = (ptd_slow_breakpoints){ watched, function, timer, .index = r };
        trigger->holdoff_ns = holdoff_ns;
        return 0;
}

void ptd_slow_trigger_close(ptd_slow_trigger *trigger) {
        sd_event_source_disable_unref(trigger->tick);
        sd_event_source_disable_unref(trigger->cooling);
        PTD_FOREACH(call, trigger->overdue, PTD_MAX_OVERDUE_CALLS)
                forget(call);
        if (trigger->breakpoints.timer) {
                ptd_slow_breakpoints_remove(&trigger->breakpoints);
                ptd_call_timer_remove(trigger->breakpoints.timer, trigger->breakpoints.index);
        }
}

int ptd_slow_trigger_place(ptd_slow_trigger *trigger, ptd_error *err) {
        ptd_error *obstacle = &trigger->breakpoints.function->obstacle;

        if (trigger->cooling)
                return 0;
        obstacle->code = 0;
        if (ptd_slow_breakpoints_place(&trigger->breakpoints, obstacle) < 0)
                return ptd_error_set(err, obstacle->code, "%s", obstacle->message);
        return 0;
}
