/* What the BPF programs use of the kernel. For any other target this is empty. */
#pragma once

#ifdef __bpf__
#include <asm/ptrace.h>
#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

/* The kernel lets only programs with a GPL-compatible license read memory. */
char bpf_license[] SEC("license") = "Dual MIT/GPL";

/* Only the members that are read. libbpf finds them in the running kernel. */
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct cfs_rq {
        int throttle_count;
};
struct sched_entity {
        struct cfs_rq *cfs_rq;
};
struct task_struct {
        unsigned __state;
        unsigned flags;
        int pid;
        unsigned long nvcsw, nivcsw;
        unsigned in_iowait : 1;
        struct sched_entity se;
};
struct perf_event_attr {
        __u64 sig_data;
};
struct perf_event {
        struct perf_event_attr attr;
};
struct bpf_perf_event_data_kern {
        struct perf_event *event;
};
#pragma clang attribute pop

#define PF_EXITING 0x4
#define PF_KTHREAD 0x00200000

/* What the daemon put in the sig_data of the event that runs the program. A BPF cookie would not do, since
 * the events that new threads inherit have none. */
static __always_inline __u64 event_tag(void *context) {
        return BPF_CORE_READ((struct bpf_perf_event_data_kern *) context, event, attr.sig_data);
}

static __always_inline const struct pt_regs *user_registers(void) {
        return (const struct pt_regs *) bpf_task_pt_regs(bpf_get_current_task_btf());
}
#endif
