/* For crashes.bpf.c: tells the exit of Go's runtime from that of its program. */
#pragma once

#include "daemon/capture/bpf/crashes-reports.h"

#ifdef __bpf__
#define SIGQUIT 3

/* A goroutine points to its thread, which begins with a pointer to the goroutine that stands for the
 * thread's own stack. 0 if that does not point back. */
static __always_inline __u64 system_goroutine_of(__u64 goroutine) {
        const __u64 thread_offset = 48;
        __u64 thread = read_user_word(goroutine + thread_offset), system = read_user_word(thread);

        return system && read_user_word(system + thread_offset) == thread ? system : 0;
}

/* os.Exit() runs on a goroutine's stack. The runtime exits on the thread's own after a panic, and in the
 * handler after a SIGQUIT. r14 holds the present goroutine since Go 1.17; before, the last word of the
 * thread's storage. */
static __always_inline bool is_go_giving_up(const ptd_thread_report *exit, int last_signal) {
        struct task_struct *task = bpf_get_current_task_btf();
        __u64 goroutine = exit->registers[R14], system = system_goroutine_of(goroutine);
        __u64 stack_offset = exit->registers[SP] - BPF_CORE_READ(task, sas_ss_sp);

        if (!system) {
                goroutine = read_user_word(BPF_CORE_READ(task, thread.fsbase) - sizeof(goroutine));
                system = system_goroutine_of(goroutine);
        }
        return system && (system == goroutine ||
                          (last_signal == SIGQUIT && stack_offset < BPF_CORE_READ(task, sas_ss_size)));
}
#endif
