/* For crashes.bpf.c: which tasks are watched, their ids, and what has been seen of their processes. */
#pragma once

#include "daemon/capture/bpf/crashes-shared.h"
#include "daemon/capture/bpf/kernel.h"

#ifdef __bpf__
#define MAX_PID_LEVELS 8

/* The inode of the daemon's pid namespace. */
__u32 pid_namespace;

struct {
        __uint(type, BPF_MAP_TYPE_HASH);
        __uint(map_flags, BPF_F_NO_PREALLOC);
        __uint(max_entries, 4096);
        __type(key, __u64);
        __type(value, __u32);
} watched SEC(".maps");

typedef struct process_key {
        __u64 process, what;
} process_key;

/* What is known of a process, besides each instruction that has faulted. */
#define WAS_REPORTED (-1ULL)
#define HAD_ALTERNATE_STACK (-2ULL)
#define HAS_UNWOUND (-3ULL)

struct {
        __uint(type, BPF_MAP_TYPE_LRU_HASH);
        __uint(max_entries, 4096);
        __type(key, process_key);
        __type(value, __u8);
} seen SEC(".maps");

static __always_inline const struct upid *id_at(struct pid *pid, __u32 level) {
        return (void *) pid + bpf_core_field_offset(struct pid, numbers) + level * sizeof(struct upid);
}

/* 0 for a task that the daemon cannot see. */
static __noinline int visible_id(struct pid *pid) {
        __u32 levels = BPF_CORE_READ(pid, level);

        for (__u32 level = 0; level < MAX_PID_LEVELS && level <= levels; level++) {
                const struct upid *id = id_at(pid, level);

                if (BPF_CORE_READ(id, ns, ns.inum) == pid_namespace)
                        return BPF_CORE_READ(id, nr);
        }
        return 0;
}

static __always_inline int own_id(struct pid *pid) {
        const struct upid *id = id_at(pid, BPF_CORE_READ(pid, level));

        return BPF_CORE_READ(id, nr);
}

static __always_inline int process_id(struct task_struct *task) {
        return visible_id(BPF_CORE_READ(task, group_leader, thread_pid));
}

static __always_inline __u32 watch_flags_of(__u64 key) {
        const __u32 *flags = bpf_map_lookup_elem(&watched, &key);

        return flags ? *flags : 0;
}

/* The id of a cgroup, or 0. It moves on to the parent. */
static __always_inline __u64 next_cgroup(struct cgroup **at) {
        struct cgroup *cgroup = *at;

        *at = BPF_CORE_READ(cgroup, self.parent, cgroup);
        return BPF_CORE_READ(cgroup, kn, id);
}

/* This and the other functions that are not static are verified once, and not for each call. They can take
 * only numbers. */
__noinline __u32 watch_flags_of_task(__u64 address) {
        struct task_struct *task = (void *) address;
        struct cgroup *cgroup = BPF_CORE_READ(task, cgroups, dfl_cgrp);
        int pid = process_id(task);
        __u32 flags = watch_flags_of(0) | watch_flags_of(PTD_WATCH_PROCESS | pid);

        for (int level = 0; cgroup && level < PTD_WATCH_LEVELS; level++)
                flags |= watch_flags_of(next_cgroup(&cgroup));
        return pid ? flags : 0;
}

static __always_inline __u32 watch_flags(void) {
        return watch_flags_of_task(bpf_get_current_task());
}

/* Another program, or another process with the pid, gets other keys. */
static __always_inline process_key key_of(__u64 what) {
        struct task_struct *task = bpf_get_current_task_btf();

        return (process_key){
                BPF_CORE_READ(task, group_leader, start_time) + BPF_CORE_READ(task, self_exec_id), what
        };
}

static __noinline bool was_seen(__u64 what) {
        process_key key = key_of(what);

        return bpf_map_lookup_elem(&seen, &key);
}

static __noinline void mark_seen(__u64 what) {
        process_key key = key_of(what);

        bpf_map_update_elem(&seen, &key, &(__u8){ 0 }, BPF_ANY);
}
#endif
