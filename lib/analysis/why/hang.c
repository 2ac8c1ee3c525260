/* Services that no longer make progress: deadlocks, and what a watchdog ends. */
#include <inttypes.h>
#include <signal.h>

#include "lib/analysis/why/private.h"
#include "lib/base/map.h"
#include "lib/base/units.h"

/* More threads of a cycle are only counted. */
#define MAX_NAMED 3

/* States are read one by one after the event, so the switch records must not show the thread at work then.
 */
static bool was_blocked(const ptd_why *why, const ptd_thread *thread) {
        const ptd_off_cpu *intervals,
                *interval = ptd_analysis_off_cpu_at(why->analysis, thread, why->end_ns - 1);

        return ptd_thread_task(thread)->state.blocked && !ptd_thread_task(thread)->state.moved &&
               (why->trigger->signal || ptd_analysis_off_cpu(why->analysis, thread, &intervals) == 0 ||
                (interval && !interval->preempted));
}

/* The thread for whose lock or end this one waits, or NULL. */
static ptd_thread *awaited_thread(const ptd_why *why, const ptd_thread *thread) {
        const ptd_task_state *state = &ptd_thread_task(thread)->state;
        int64_t tid = state->lock_owner > 0 ? state->lock_owner : state->joins;

        return tid > 0 && was_blocked(why, thread) ? ptd_trace_find_thread(why->analysis->trace, tid) : NULL;
}

/* A deadlock elsewhere does not explain the event. */
static bool is_concerned(const ptd_why *why, const ptd_thread *thread) {
        if (why->trigger->kind == PTD_TRIGGER_SLOW)
                return ptd_thread_tid(thread) == why->trigger->tid;
        return why->trigger->pid <= 0 || ptd_thread_pid(thread) == why->trigger->pid;
}

/* Gives a thread on a cycle, or NULL. Each thread is marked with the search that first came to it. */
static int find_cycle(const ptd_why *why, ptd_thread **ret) {
        PTD_AUTO(ptd_map_clear) ptd_map searches = { 0 };

        *ret = NULL;
        for (size_t i = 0; i < ptd_trace_thread_count(why->analysis->trace); i++)
                for (ptd_thread *at = ptd_trace_thread(why->analysis->trace, i);
                     at && is_concerned(why, ptd_trace_thread(why->analysis->trace, i));
                     at = awaited_thread(why, at)) {
                        ptd_map_entry *mark = ptd_map_ensure(&searches, (uintptr_t) at);

                        if (!mark)
                                return -ENOMEM;
                        if (mark->number == i + 1) {
                                *ret = at;
                                return 0;
                        }
                        if (mark->number != 0)
                                break;
                        mark->number = i + 1;
                }
        return 0;
}

static bool was_sent_abort(const ptd_trigger_record *trigger) {
        return trigger->signal == SIGABRT && trigger->signal_sent && trigger->sender.pid != trigger->pid;
}

static int add_member(ptd_why *why, ptd_thread *thread) {
        ptd_deadlocked *member = PTD_APPEND(why->deadlock, why->n_deadlocked);
        const ptd_chain_link *own;
        ptd_call_chain chain;

        if (!member)
                return -ENOMEM;
        ptd_chain_of_state(why->analysis, thread, &chain);
        own = ptd_chain_own_link(&chain) ?: chain.count > 0 ? chain.links : NULL;
        member->thread = thread;
        member->awaited = awaited_thread(why, thread);
        if (own)
                member->context = ptd_symbol_context_at(why->analysis->symbols, ptd_thread_process(thread),
                                                        own->address, why->end_ns);
        return 0;
}

static bool waits_for_lock(const ptd_why *why, const ptd_thread *thread) {
        ptd_call_chain chain;

        ptd_chain_of_state(why->analysis, thread, &chain);
        return ptd_thread_task(thread)->state.lock_owner > 0 || ptd_chain_takes_lock(&chain);
}

/* Most locks note no owner. But if all threads of a process wait for something that only one of them can do,
 * and some for different locks, they wait for each other. */
static int add_stuck_process(ptd_why *why, const ptd_process *process) {
        bool several_locks = false, concerned = false;

        PTD_FOREACH(task, process->tasks, process->n_tasks) {
                const ptd_thread *thread = ptd_trace_find_thread(why->analysis->trace, task->tid);

                if (task->exit_ns != 0 && task->exit_ns < why->end_ns)
                        continue;
                if (!thread || !task->state.endless || !was_blocked(why, thread))
                        return 0;
                concerned |= is_concerned(why, thread);
        }
        PTD_FOREACH(task, process->tasks, concerned ? process->n_tasks : 0) {
                ptd_thread *thread = ptd_trace_find_thread(why->analysis->trace, task->tid);

                if (!task->state.endless || !thread || !waits_for_lock(why, thread))
                        continue;
                if (add_member(why, thread) < 0)
                        return -ENOMEM;
                several_locks |= task->state.futex != ptd_thread_task(why->deadlock->thread)->state.futex;
        }
        why->no_cycle = several_locks;
        if (!several_locks)
                why->n_deadlocked = 0;
        return 0;
}

int ptd_why_add_deadlock(ptd_why *why) {
        const ptd_bundle *bundle = why->analysis->bundle;
        ptd_thread *first;
        int r;

        /* A crash has a cause of its own, and states say nothing of an earlier moment. */
        if (((why->trigger->signal != 0 || why->trigger->panic) && !was_sent_abort(why->trigger)) ||
            why->trigger->kind == PTD_TRIGGER_FUNCTION || why->trigger->call.returned ||
            why->end_ns != why->zero_ns || why->end_ns == 0)
                return 0;

        r = find_cycle(why, &first);
        for (ptd_thread *at = first; r >= 0 && at;
             at = awaited_thread(why, at) == first ? NULL : awaited_thread(why, at))
                r = add_member(why, at);
        PTD_FOREACH(process, bundle->processes, bundle->n_processes)
                if (r >= 0 && why->n_deadlocked == 0)
                        r = add_stuck_process(why, process);
        return r;
}

/* systemd's own word for it is in the journal, which a bundle does not have. */
static bool is_watchdog_kill(const ptd_trigger_record *trigger) {
        return was_sent_abort(trigger) && trigger->sender.name && ptd_streq(trigger->sender.name, "systemd");
}

#define WATCHDOG_KILL "systemd sent SIGABRT, as it does when a service misses its watchdog"

bool ptd_find_deadlock(ptd_why *why) {
        ptd_phrase text = { "" };

        for (size_t i = 0; i < PTD_MIN(why->n_deadlocked, MAX_NAMED); i++) {
                const ptd_deadlocked *member = &why->deadlock[i];

                ptd_phrase_append(&text, "%sthread %" PRId64 " waits",
                                  i == 0                       ? ""
                                  : i + 1 == why->n_deadlocked ? ", and "
                                                               : ", ",
                                  ptd_thread_tid(member->thread));
                if (member->context.location.function)
                        ptd_phrase_append(&text, " in %s", ptd_context_who(&member->context).text);
                if (!member->awaited)
                        ptd_phrase_append(&text, " for a lock");
                else if (member->awaited == member->thread)
                        ptd_phrase_append(&text, " for a lock that it holds itself");
                else if (ptd_thread_task(member->thread)->state.lock_owner > 0)
                        ptd_phrase_append(&text, " for a lock that thread %" PRId64 " holds",
                                          ptd_thread_tid(member->awaited));
                else
                        ptd_phrase_append(&text, " for thread %" PRId64 " to end",
                                          ptd_thread_tid(member->awaited));
        }
        if (why->n_deadlocked > MAX_NAMED)
                ptd_phrase_append(&text, ", and so on for %zu threads", why->n_deadlocked);
        return why->n_deadlocked > 0 &&
               PTD_CONCLUDE(why, "deadlock", "Deadlock: %s%s.%s",
                            why->no_cycle
                                    ? "every thread of the process waits for another, with no timeout; "
                                    : "",
                            text.text, is_watchdog_kill(why->trigger) ? " Then " WATCHDOG_KILL "." : "");
}

/* The thread's last long wait, if the signal ended it. */
static bool find_interrupted_wait(const ptd_why *why, ptd_wait *ret) {
        const ptd_off_cpu *intervals;
        size_t count = ptd_analysis_off_cpu(why->analysis, why->activity.thread, &intervals);

        while (count > 0 && (intervals[count - 1].preempted || intervals[count - 1].from_ns >= why->end_ns))
                count--;
        if (count == 0)
                return false;
        ptd_wait_explain(why->analysis, why->activity.thread, &intervals[count - 1], ret);
        return ret->other_pid == why->trigger->sender.pid;
}

bool ptd_find_watchdog_kill(ptd_why *why) {
        ptd_phrase doing;
        ptd_wait wait;

        if (!why->fired || !is_watchdog_kill(why->trigger) || !why->frame_contexts)
                return false;
        if (find_interrupted_wait(why, &wait)) {
                doing = ptd_phrase_format("for %s%s, %s", wait.interval->began_earlier ? "at least " : "",
                                          ptd_format_duration(why->end_ns - wait.interval->from_ns).text,
                                          ptd_wait_describe(&wait).text);
                if (wait.kind == PTD_WAIT_FOR_LOCK && ptd_thread_task(wait.thread)->state.lock_owner > 0)
                        ptd_phrase_append(&doing, ", which thread %" PRId64 " held",
                                          ptd_thread_task(wait.thread)->state.lock_owner);
        } else {
                doing = ptd_phrase_format("in %s", ptd_activity_place_phrase(&why->activity).text);
        }
        return PTD_CONCLUDE(why, "signalled", "The service hung %s; " WATCHDOG_KILL ".", doing.text);
}
