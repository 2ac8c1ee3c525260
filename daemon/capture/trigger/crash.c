#include "daemon/capture/trigger/crash.h"

#include <signal.h>

/* The signals whose default action is a core dump: QUIT to FPE, SEGV, XCPU, XFSZ and SYS. A handled one is
 * no crash, and neither is being told to stop. */
#define CRASH_FILTER \
        "sa_handler == 0 && ((sig >= 3 && sig <= 8) || sig == 11 || sig == 24 || sig == 25 || sig == 31)"
/* Several threads may fault before the first has taken the process down. */
#define SAME_CRASH_NS PTD_NS_PER_SEC

static void on_death(ptd_crash_trigger *crash, int cpu, const ptd_trigger_record *trigger) {
        const ptd_pids *only = ptd_target_filter(crash->context->tracker->target);

        if (only && !ptd_pids_contain(only, trigger->pid))
                return;
        if (trigger->pid == crash->crashed_pid && trigger->time_ns < crash->crashed_ns + SAME_CRASH_NS)
                return;
        crash->crashed_pid = trigger->pid;
        crash->crashed_ns = trigger->time_ns;
        crash->context->on_fire(trigger, cpu, crash->context->userdata);
}

static void on_signal(ptd_crash_trigger *crash, const ptd_hit *hit, int signal) {
        ptd_trigger_record trigger = ptd_hit_describe(hit, PTD_TRIGGER_CRASH);
        char reason[32];

        snprintf(reason, sizeof(reason), "SIG%s", sigabbrev_np(signal) ?: "?");
        trigger.reason = reason;
        trigger.signal = signal;
        on_death(crash, hit->cpu, &trigger);
}

/* The killer runs in whichever task needed memory, so this hears of every victim on the host. */
static void on_oom_kill(ptd_crash_trigger *crash, const ptd_hit *hit, pid_t victim) {
        ptd_tracker *tracker = crash->context->tracker;
        const ptd_known_thread *thread;
        pid_t pid;

        ptd_tracker_drain(tracker);
        thread = ptd_map_get(&tracker->table.by_tid, victim);
        pid = thread ? thread->process->pid : ptd_process_of(victim);
        if (thread ? thread->exit_ns && thread->exit_ns + SAME_CRASH_NS < hit->time_ns
                   : pid < 0 || !ptd_target_covers(tracker->target, pid))
                return;
        on_death(crash, hit->cpu,
                 &(ptd_trigger_record){
                         .kind = PTD_TRIGGER_OOM,
                         .reason = "killed for lack of memory",
                         .pid = pid,
                         .tid = victim,
                         .signal = SIGKILL,
                         .time_ns = hit->time_ns,
                 });
}

void ptd_crash_trigger_on_hit(ptd_crash_trigger *crash, const ptd_hit *hit) {
        int32_t field;

        if (ptd_hit_read_field(hit, &crash->tracepoints.signal_deliver, &field))
                on_signal(crash, hit, field);
        else if (ptd_hit_read_field(hit, &crash->tracepoints.oom_mark_victim, &field))
                on_oom_kill(crash, hit, field);
}

static ptd_event_set tracepoint_events(ptd_trigger_context *context, const ptd_tracepoint *tracepoint) {
        return (ptd_event_set){
                .attr = ptd_hit_attr(context->rings.clock, PERF_TYPE_TRACEPOINT, tracepoint->id),
                .rings = &context->rings,
                .enabled = true,
                .thorough = true,
        };
}

int ptd_crash_trigger_init(ptd_crash_trigger *crash, ptd_trigger_context *context,
                           const ptd_tracepoints *tracepoints, ptd_error *err) {
        if (!tracepoints->signal_deliver.id)
                return ptd_error_set(err, -EOPNOTSUPP, PTD_NO_TRACEPOINT);

        crash->context = context;
        crash->tracepoints = *tracepoints;
        crash->signals = tracepoint_events(context, &tracepoints->signal_deliver);
        crash->signals.filter = CRASH_FILTER;
        if (tracepoints->oom_mark_victim.id)
                crash->oom_kills = tracepoint_events(context, &tracepoints->oom_mark_victim);
        return 0;
}

int ptd_crash_trigger_attach(ptd_crash_trigger *crash, const ptd_scope *scope, int cpu, ptd_error *err) {
        static const ptd_scope host = { .kind = PTD_SCOPE_ALL };
        int r;

        if (!crash->context)
                return 0;
        r = ptd_event_set_attach(&crash->signals, scope, crash->context->cpus, cpu, err);
        return r < 0 ? r : ptd_event_set_attach(&crash->oom_kills, &host, crash->context->cpus, cpu, err);
}

void ptd_crash_trigger_close(ptd_crash_trigger *crash) {
        ptd_event_set_close(&crash->signals);
        ptd_event_set_close(&crash->oom_kills);
}
