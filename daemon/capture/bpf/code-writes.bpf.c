/* Runs in the kernel. Reports the calls that can change a process's code without a mapping record. The
 * process may be dead a microsecond later, so looking at it when a snapshot is taken would be too late. */
#include "daemon/capture/bpf/code-writes-shared.h"
#include "daemon/capture/bpf/kernel.h"

#define FOLL_WRITE 0x01
#define MREMAP_FIXED 2
#define PTRACE_POKETEXT 4
#define PTRACE_POKEDATA 5

struct mm_struct___owned {
        struct task_struct *owner;
} __attribute__((preserve_access_index));

/* By the thread that is in the call. */
struct {
        __uint(type, BPF_MAP_TYPE_LRU_HASH);
        __uint(max_entries, 1024);
        __type(key, __u32);
        __type(value, ptd_code_write);
} under_way SEC(".maps");

struct {
        __uint(type, BPF_MAP_TYPE_RINGBUF);
        __uint(max_entries, 256 * 1024);
} reports SEC(".maps");

__u64 n_lost;

static __always_inline int begin(int pid, __u64 start, __u64 size) {
        ptd_code_write write = {
                .start = start, .end = start + size, .began_ns = bpf_ktime_get_ns(), .pid = pid
        };
        __u32 tid = bpf_get_current_pid_tgid();

        bpf_map_update_elem(&under_way, &tid, &write, BPF_ANY);
        return 0;
}

static __always_inline int finish(void) {
        __u32 tid = bpf_get_current_pid_tgid();
        ptd_code_write *write = bpf_map_lookup_elem(&under_way, &tid);

        if (!write)
                return 0;
        write->ended_ns = bpf_ktime_get_ns();
        if (bpf_ringbuf_output(&reports, write, sizeof(*write), 0) < 0)
                n_lost++;
        bpf_map_delete_elem(&under_way, &tid);
        return 0;
}

/* Each of the three is called from another file of the kernel, so no compiler inlines it. */

SEC("kprobe/__x64_sys_mremap")
int before_mremap(void *context __attribute__((unused))) {
        const struct pt_regs *user = user_registers();

        return user->r10 & MREMAP_FIXED ? begin(bpf_get_current_pid_tgid() >> 32, user->r8, user->rdx) : 0;
}

SEC("kretprobe/__x64_sys_mremap")
int after_mremap(void *context __attribute__((unused))) {
        return finish();
}

/* For /proc/PID/mem. Its arguments are the address space, the address, a buffer, the length and flags. */
SEC("kprobe/access_remote_vm")
int before_access(const struct pt_regs *call) {
        const struct mm_struct___owned *space = (void *) call->rdi;

        if (!(call->r8 & FOLL_WRITE) || !bpf_core_field_exists(space->owner))
                return 0;
        return begin(BPF_CORE_READ(space, owner, tgid), call->rsi, (__u32) call->rcx);
}

SEC("kretprobe/access_remote_vm")
int after_access(void *context __attribute__((unused))) {
        return finish();
}

/* Its arguments are the traced thread, the request and the address. */
SEC("kprobe/ptrace_request")
int before_ptrace(const struct pt_regs *call) {
        const struct task_struct *traced = (void *) call->rdi;

        if (call->rsi != PTRACE_POKETEXT && call->rsi != PTRACE_POKEDATA)
                return 0;
        return begin(BPF_CORE_READ(traced, tgid), call->rdx, sizeof(long));
}

SEC("kretprobe/ptrace_request")
int after_ptrace(void *context __attribute__((unused))) {
        return finish();
}
