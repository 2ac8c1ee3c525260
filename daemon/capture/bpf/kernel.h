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
        __u64 sum_exec_runtime;
        struct cfs_rq *cfs_rq;
};
struct ns_common {
        unsigned inum;
};
struct pid_namespace {
        struct ns_common ns;
};
struct upid {
        int nr;
        struct pid_namespace *ns;
};
struct pid {
        unsigned level;
        struct upid numbers[1];
};
struct kernfs_node {
        __u64 id;
};
struct cgroup_subsys_state {
        struct cgroup *cgroup;
        struct cgroup_subsys_state *parent;
};
struct cgroup {
        struct cgroup_subsys_state self;
        struct kernfs_node *kn;
};
struct css_set {
        struct cgroup *dfl_cgrp;
};
struct rlimit {
        unsigned long rlim_cur;
};
struct signal_struct {
        struct rlimit rlim[16];
        int nr_threads, group_exit_code;
};
typedef struct {
        unsigned long sig[1];
} sigset_t;
struct mm_struct {
        unsigned long end_code, start_stack, saved_auxv[1];
        struct file *exe_file;
};
struct thread_struct {
        unsigned long fsbase;
};
struct qstr {
        const unsigned char *name;
};
struct dentry {
        struct qstr d_name;
        struct dentry *d_parent;
};
struct vfsmount {
        struct dentry *mnt_root;
};
struct mount {
        struct mount *mnt_parent;
        struct dentry *mnt_mountpoint;
        struct vfsmount mnt;
};
struct path {
        struct vfsmount *mnt;
        struct dentry *dentry;
};
struct fs_struct {
        struct path pwd;
};
struct file {
        struct path f_path;
};
struct vm_area_struct {
        struct file *vm_file;
};
struct task_struct {
        unsigned __state;
        unsigned flags;
        int pid;
        unsigned long nvcsw, nivcsw, min_flt, maj_flt;
        unsigned in_execve : 1, in_iowait : 1, frozen : 1;
        struct sched_entity se;
        int tgid, exit_code;
        __u64 start_time, self_exec_id;
        struct task_struct *group_leader, *real_parent;
        struct pid *thread_pid;
        struct css_set *cgroups;
        struct signal_struct *signal;
        sigset_t blocked;
        unsigned long sas_ss_sp, sas_ss_size;
        struct mm_struct *mm;
        struct fs_struct *fs;
        struct thread_struct thread;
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

#define TASK_INTERRUPTIBLE 0x1
#define TASK_STOPPED_OR_TRACED 0xc
#define TASK_FROZEN 0x8000 /* since Linux 6.1 */

#define PF_EXITING 0x4
#define PF_SIGNALED 0x400
#define PF_KTHREAD 0x00200000

#define PAGE_BYTES 4096ULL
#define MAX_STACK_BYTES (1ULL << 30)

/* What the daemon put in the sig_data of the event that runs the program. A BPF cookie would not do, since
 * the events that new threads inherit have none. */
static __always_inline __u64 event_tag(void *context) {
        return BPF_CORE_READ((struct bpf_perf_event_data_kern *) context, event, attr.sig_data);
}

/* 0 if it cannot be read. */
static __always_inline __u64 read_user_word(__u64 address) {
        __u64 word = 0;

        bpf_probe_read_user(&word, sizeof(word), (const void *) address);
        return word;
}

static __always_inline __u64 nearer_top(__u64 top, __u64 start, __u64 candidate) {
        return candidate > start && candidate - start < MAX_STACK_BYTES && (!top || candidate < top)
                       ? candidate
                       : top;
}

/* An address that the present thread's stack cannot reach past, if it holds start; or 0. The main stack has
 * the arguments above it and a thread's its control block. */
static __always_inline __u64 thread_stack_top(__u64 start) {
        struct task_struct *task = bpf_get_current_task_btf();

        return nearer_top(nearer_top(0, start, BPF_CORE_READ(task, mm, start_stack)), start,
                          BPF_CORE_READ(task, thread.fsbase));
}

static __always_inline const struct pt_regs *user_registers(void) {
        return (const struct pt_regs *) bpf_task_pt_regs(bpf_get_current_task_btf());
}
#endif
