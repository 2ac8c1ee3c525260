#include "lib/analysis/why/private.h"
#include "lib/analysis/why/why.h"

static void add_time(const ptd_why *why, ptd_json *json, uint64_t time_ns) {
        if (time_ns == 0)
                return;
        ptd_json_decimal(json, "timeNs", time_ns);
        ptd_json_u64(json, "beforeEndNs", why->activity.last_ns - PTD_MIN(time_ns, why->activity.last_ns));
        if (why->zero_ns != 0)
                ptd_json_i64(json, "offsetNs", (int64_t) (time_ns - why->zero_ns));
}

static void add_ending(const ptd_trigger_record *trigger, ptd_json *json) {
        if (trigger->signal_sent) {
                ptd_json_begin_object(json, "sender");
                if (trigger->sender.pid > 0)
                        ptd_json_i64(json, "pid", trigger->sender.pid);
                ptd_json_string(json, "name", trigger->sender.name);
                ptd_json_end_object(json);
        }
        if (trigger->has_fault_address)
                ptd_json_address(json, "faultAddress", trigger->fault_address);
        ptd_json_string(json, "panic", trigger->panic);
        if (trigger->death.exited)
                ptd_json_u64(json, "exitStatus", trigger->death.status);
        if (trigger->death.signal != 0)
                ptd_json_string(json, "fatalSignalName", ptd_signal_phrase(trigger->death.signal).text);
        ptd_json_string(json, "coreDump", trigger->core_dump);
}

static void add_trigger(const ptd_why *why, ptd_json *json) {
        const ptd_trigger_record *trigger = why->trigger;

        ptd_json_begin_object(json, "trigger");
        ptd_json_string(json, "kind", ptd_trigger_record_kind_name(trigger) ?: "manual");
        ptd_json_string(json, "reason", trigger->reason);
        if (trigger->tid > 0)
                ptd_json_i64(json, "tid", trigger->tid);
        if (trigger->signal != 0) {
                ptd_json_u64(json, "signal", trigger->signal);
                ptd_json_string(json, "signalName", ptd_signal_phrase(trigger->signal).text);
                ptd_json_address(json, "address", trigger->address);
        }
        if (why->zero_ns != 0)
                ptd_json_decimal(json, "timeNs", why->zero_ns);
        add_ending(trigger, json);
        ptd_json_end_object(json);
}

static void add_wait(const ptd_why *why, const ptd_thread *thread, ptd_json *json) {
        const ptd_off_cpu *interval =
                why->end_ns > 1 ? ptd_analysis_off_cpu_at(why->analysis, thread, why->end_ns - 1) : NULL;
        ptd_wait wait;

        if (!interval)
                return;
        ptd_wait_explain(why->analysis, thread, interval, &wait);
        ptd_json_begin_object(json, "wait");
        ptd_wait_json(why->analysis, &wait, json);
        ptd_json_end_object(json);
}

static void add_slow_call(const ptd_why *why, ptd_json *json) {
        const ptd_trigger_record *trigger = why->trigger;

        ptd_json_begin_object(json, "slowCall");
        ptd_json_string(json, "function", trigger->reason);
        ptd_json_decimal(json, "timeNs", trigger->call.start_ns);
        ptd_json_u64(json, "durationNs", trigger->call.until_ns - trigger->call.start_ns);
        ptd_json_bool(json, "returned", trigger->call.returned);
        ptd_json_u64(json, "thresholdNs", trigger->call.threshold_ns);
        ptd_json_u64(json, "calls", trigger->call.n_timed);
        ptd_json_u64(json, "medianNs", trigger->call.median_ns);
        ptd_delay_json(why->analysis, &why->delay, json);
        ptd_json_end_object(json);
}

static void add_deadlock(const ptd_why *why, ptd_json *json) {
        ptd_json_begin_array(json, "cycle");
        for (size_t i = 0; i < why->n_deadlocked; i++) {
                ptd_json_begin_object(json, NULL);
                ptd_json_i64(json, "tid", ptd_thread_tid(why->deadlock[i].thread));
                if (why->deadlock[i].awaited)
                        ptd_json_i64(json, "waitsFor", ptd_thread_tid(why->deadlock[i].awaited));
                if (why->deadlock[i].context.location.function)
                        ptd_context_json(&why->deadlock[i].context, json);
                ptd_json_end_object(json);
        }
        ptd_json_end_array(json);
}

static void add_activity(const ptd_why *why, const ptd_activity *activity, ptd_json *json) {
        ptd_json_i64(json, "pid", ptd_thread_pid(activity->thread));
        ptd_json_i64(json, "tid", ptd_thread_tid(activity->thread));
        ptd_json_string(json, "name", ptd_thread_name(activity->thread));
        ptd_json_string(json, "state", ptd_state_name(activity->state));
        if (activity->duration_ns != 0)
                ptd_json_u64(json, "durationNs", activity->duration_ns);
        if (activity->last_ns != 0)
                ptd_json_decimal(json, "lastNs", activity->last_ns);
        if (activity->stopped)
                ptd_json_bool(json, "stopped", true);
        ptd_json_string(json, "endsInGap", activity->gap);
        if (activity->state < PTD_STATE_UNSTARTED)
                add_wait(why, activity->thread, json);

        if (activity->context.location.function) {
                ptd_json_begin_object(json, "at");
                ptd_context_json(&activity->context, json);
                ptd_json_string(json, "callee", activity->callee.text[0] ? activity->callee.text : NULL);
                ptd_json_end_object(json);
        }
        if (activity->state <= PTD_STATE_LOOPING) {
                ptd_json_begin_object(json, "loop");
                if (!why->sampled)
                        ptd_json_u64(json, "instructions", activity->loop.size);
                ptd_json_u64(json, why->sampled ? "samples" : "turns", activity->loop.turns);
                ptd_json_end_object(json);
        }
}

static void add_stack(const ptd_why *why, const ptd_thread *thread, const ptd_frame_list *stack,
                      ptd_json *json) {
        ptd_json_u64(json, "stackDepth", stack->depth);
        ptd_json_bool(json, "stackWhole", stack->whole);
        if (stack->time_ns > 1)
                ptd_json_decimal(json, "stackTimeNs", stack->time_ns);
        ptd_json_begin_array(json, "stack");
        PTD_FOREACH(frame, stack->frames, stack->n_frames) {
                ptd_symbol_context context =
                        ptd_symbol_context_at(why->analysis->symbols, ptd_thread_process(thread),
                                              frame->address, stack->time_ns ?: why->end_ns);

                ptd_json_begin_object(json, NULL);
                ptd_context_json(&context, json);
                ptd_json_string(json, "evidence", frame->from_state ? "state" : "history");
                ptd_json_string(json, "start", ptd_call_start_name(frame->start));
                ptd_json_string(json, "tailCallFrom", frame->origin ? frame->origin->name : NULL);
                ptd_json_u64(json, "count", frame->count);
                ptd_why_arguments_json(ptd_why_values_of(why, stack), stack, frame - stack->frames, json);
                if (frame == why->blamed)
                        ptd_json_bool(json, "blamed", true);
                if (frame->uncounted)
                        ptd_json_bool(json, "countIsLowerBound", true);
                if (thread == why->activity.thread)
                        add_time(why, json, frame->start_ns);
                ptd_json_end_object(json);
        }
        ptd_json_end_array(json);
}

static void add_nameless(const ptd_why *why, ptd_json *json) {
        ptd_json_begin_array(json, "missingNames");
        PTD_FOREACH(file, why->nameless, why->n_nameless) {
                ptd_json_begin_object(json, NULL);
                ptd_json_string(json, "path", (*file)->system_path);
                ptd_json_string(json, "buildId", (*file)->build_id);
                ptd_json_end_object(json);
        }
        ptd_json_end_array(json);
}

static void add_calls(const ptd_why *why, ptd_json *json) {
        ptd_json_begin_array(json, "lastCalls");
        PTD_FOREACH(recent, why->calls, why->n_calls) {
                const ptd_call *call = &recent->call;

                ptd_json_begin_object(json, NULL);
                ptd_json_string(json, "function", call->function->name);
                ptd_json_string(json, "via", call->stub ? call->stub->name : NULL);
                ptd_json_u64(json, "count", recent->count);
                ptd_json_u64(json, "instructions", call->instructions);
                add_time(why, json, call->start_ns);
                if (call->end_ns != 0)
                        ptd_json_u64(json, "durationNs", call->end_ns - call->start_ns);
                if (call->call_site != 0) {
                        ptd_json_begin_object(json, "caller");
                        ptd_context_json(&recent->site, json);
                        ptd_json_end_object(json);
                }
                ptd_json_end_object(json);
        }
        ptd_json_end_array(json);
}

static void add_lines(const ptd_why *why, ptd_json *json) {
        ptd_json_begin_array(json, "lastLines");
        PTD_FOREACH(line, why->lines, why->n_lines) {
                ptd_json_begin_object(json, NULL);
                ptd_context_json(&line->context, json);
                ptd_json_string(json, "text", line->text);
                add_time(why, json, line->time_ns);
                ptd_json_end_object(json);
        }
        ptd_json_end_array(json);
}

void ptd_why_json(const ptd_why *why, ptd_json *json, const char *key) {
        ptd_json_begin_object(json, key);
        ptd_json_string(json, "headline", why->headline);
        ptd_json_string(json, "finding", why->finding);
        ptd_json_string(json, "explanation", why->explanation);
        add_trigger(why, json);
        if (why->trigger->kind == PTD_TRIGGER_SLOW)
                add_slow_call(why, json);
        if (why->n_deadlocked > 0)
                add_deadlock(why, json);
        ptd_json_bool(json, "sampled", why->sampled);
        if (why->resolution_ns != 0)
                ptd_json_u64(json, "clockResolutionNs", why->resolution_ns);

        if (why->activity.thread) {
                ptd_json_begin_object(json, "thread");
                add_activity(why, &why->activity, json);
                ptd_json_bool(json, "shortened", why->shortened);
                ptd_json_u64(json, "gaps", why->backtrace.gaps);
                ptd_json_string(json, "lastGap", why->backtrace.last_gap);
                ptd_json_bool(json, "reached", why->reached);
                add_stack(why, why->activity.thread, why->stack, json);
                add_calls(why, json);
                add_lines(why, json);
                ptd_json_end_object(json);
        }

        ptd_why_values_json(why->values, why->zero_ns, json);
        add_nameless(why, json);

        ptd_json_begin_array(json, "otherThreads");
        PTD_FOREACH(other, why->others, why->n_others) {
                ptd_json_begin_object(json, NULL);
                add_activity(why, &other->activity, json);
                ptd_json_string(json, "description", other->description);
                if (other->first_alike != other)
                        ptd_json_i64(json, "sameStackAs",
                                     ptd_thread_tid(other->first_alike->activity.thread));
                add_stack(why, other->activity.thread, &other->stack, json);
                ptd_json_end_object(json);
        }
        ptd_json_end_array(json);
        ptd_json_end_object(json);
}
