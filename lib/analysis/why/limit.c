/* Findings in which the kernel enforced a setting of the service. */
#include <signal.h>

#include "lib/analysis/why/private.h"

/* SYS_SECCOMP, which older C libraries lack. */
#define FROM_SECCOMP 1

static bool conclude_forbidden_call(ptd_why *why) {
        const ptd_task_state *state = &ptd_thread_task(why->activity.thread)->state;

        return PTD_CONCLUDE(
                why, "forbidden-call", "%s made %s%s, which a seccomp filter forbids (SystemCallFilter=).",
                ptd_why_blame(why, 0).text, state->in_syscall ? "the system call " : "a system call",
                ptd_system_call_phrase(state->in_syscall ? (int64_t) state->syscall : -1).text);
}

/* The victim need not be the one that asked for memory, so no frame is blamed. */
static bool conclude_lack_of_memory(ptd_why *why) {
        ptd_phrase where = { "" };

        if (why->frame_contexts && why->stack->time_ns == 0)
                where = ptd_phrase_format(" The thread was in %s.",
                                          ptd_activity_place_phrase(&why->activity).text);
        return PTD_CONCLUDE(why, "limit", "The kernel killed the process for lack of memory.%s", where.text);
}

bool ptd_find_limit(ptd_why *why) {
        const ptd_trigger_record *trigger = why->trigger;

        if (!why->fired)
                return false;
        if (trigger->kind == PTD_TRIGGER_OOM)
                return conclude_lack_of_memory(why);
        if (trigger->signal == SIGSYS && trigger->signal_code == FROM_SECCOMP)
                return conclude_forbidden_call(why);
        if (trigger->signal == SIGXCPU && trigger->signal_code == SI_KERNEL)
                return PTD_CONCLUDE(why, "limit",
                                    "The process used up its CPU time (LimitCPU=, LimitRTTIME=).");
        /* The kernel sends this one in the thread's own name. */
        return trigger->signal == SIGXFSZ && trigger->sender.tid == ptd_thread_tid(why->activity.thread) &&
               !ptd_why_sends_signal(why) &&
               PTD_CONCLUDE(why, "limit", "%s made a file larger than the process may (LimitFSIZE=).",
                            ptd_why_blame(why, 0).text);
}
