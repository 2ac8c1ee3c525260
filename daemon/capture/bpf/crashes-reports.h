/* For crashes.bpf.c: sends the present thread's registers, stacks and paths to the daemon. */
#pragma once

#include "daemon/capture/bpf/crashes-tasks.h"

#ifdef __bpf__
#include <asm/unistd.h>

#define RING_BYTES (4 << 20)
/* Of the thread that the event is about, and of the others. */
#define MAIN_STACK_PAGES 64
#define OTHER_STACK_PAGES 16
/* The red zone, and what the kernel puts below it for a handler, with the registers of AMX. */
#define SIGNAL_FRAME_PAGES 4
#define MAX_PATH_DEPTH 32
#define RLIMIT_CORE 4

enum {
        BP = 6,
        SP = 7,
        R14 = 14,
        IP = 16
};

struct {
        __uint(type, BPF_MAP_TYPE_RINGBUF);
        __uint(max_entries, RING_BYTES);
} reports SEC(".maps");

static __noinline void describe(ptd_thread_report *report, ptd_report_kind kind) {
        struct task_struct *task = bpf_get_current_task_btf();
        struct pid *pid = BPF_CORE_READ(task, thread_pid);
        struct pt_regs regs;

        __builtin_memset(report, 0, sizeof(*report));
        report->header = (ptd_report_header){ kind, visible_id(pid), bpf_ktime_get_ns() };
        report->pid = process_id(task);
        report->own_pid = own_id(BPF_CORE_READ(task, group_leader, thread_pid));
        report->own_tid = own_id(pid);
        report->cpu = bpf_get_smp_processor_id();
        report->blocked = BPF_CORE_READ(task, blocked.sig[0]);

        bpf_probe_read_kernel(&regs, sizeof(regs), user_registers());
        report->registers[0] = regs.rax;
        report->registers[1] = regs.rdx;
        report->registers[2] = regs.rcx;
        report->registers[3] = regs.rbx;
        report->registers[4] = regs.rsi;
        report->registers[5] = regs.rdi;
        report->registers[BP] = regs.rbp;
        report->registers[SP] = regs.rsp;
        report->registers[8] = regs.r8;
        report->registers[9] = regs.r9;
        report->registers[10] = regs.r10;
        report->registers[11] = regs.r11;
        report->registers[12] = regs.r12;
        report->registers[13] = regs.r13;
        report->registers[R14] = regs.r14;
        report->registers[15] = regs.r15;
        report->registers[IP] = regs.rip;
        report->syscall = (__s64) regs.orig_rax;
        if (regs.orig_rax == __NR_futex)
                bpf_probe_read_user(report->lock, sizeof(report->lock), (const void *) regs.rdi);
}

/* The same as thread_stack_top() for any stack. Go has the bounds of the present one at r14. */
__noinline __u64 stack_top(__u64 start, __u64 r14) {
        struct task_struct *task = bpf_get_current_task_btf();
        __u64 alternate = BPF_CORE_READ(task, sas_ss_sp), size = BPF_CORE_READ(task, sas_ss_size), top;
        ptd_stack_range goroutine;

        if (start - alternate < size)
                return alternate + size;
        top = thread_stack_top(start);
        /* In other programs r14 points anywhere, so the size must be one that Go could have chosen. */
        if (bpf_probe_read_user(&goroutine, sizeof(goroutine), (const void *) r14) == 0 &&
            goroutine.start <= start && goroutine.start % 2048 == 0) {
                size = goroutine.end - goroutine.start;
                if (size >= 2048 && (size & (size - 1)) == 0)
                        top = nearer_top(top, start, goroutine.end);
        }
        return top;
}

/* -1 if the page is not in memory, and 1 if the ring has no room. A quarter is left to the reports. */
__noinline int send_page(int tid, __u64 time_ns, __u64 address) {
        ptd_page_report *page;
        __u8 byte;

        if (bpf_probe_read_user(&byte, sizeof(byte), (const void *) address) < 0)
                return -1;
        if (bpf_ringbuf_query(&reports, BPF_RB_AVAIL_DATA) > RING_BYTES / 4 * 3)
                return 1;
        page = bpf_ringbuf_reserve(&reports, sizeof(*page), 0);
        if (!page)
                return 1;
        page->header = (ptd_report_header){ PTD_REPORT_PAGE, tid, time_ns };
        page->address = address;
        bpf_probe_read_user(page->bytes, sizeof(page->bytes), (const void *) address);
        bpf_ringbuf_submit(page, BPF_RB_NO_WAKEUP);
        return 0;
}

/* Returns where the copy ends. Below a known top, a page that is not in memory is a buffer that was never
 * touched or the guard that an overflow has reached. Without one, it is the stack's end. */
__noinline __u64 send_stack(int tid, __u64 time_ns, __u64 start, __u64 top, int n_pages) {
        __u64 address = start & ~(PAGE_BYTES - 1);

        for (int i = 0; i < MAIN_STACK_PAGES && i < n_pages; i++, address += PAGE_BYTES) {
                int r;

                if (top && address >= top)
                        break;
                r = send_page(tid, time_ns, address);
                if (r > 0 || (r < 0 && !top))
                        break;
        }
        return top && top < address ? top : address;
}

static __always_inline void add_stack(ptd_thread_report *report, int index, __u64 start, int n_pages) {
        report->stacks[index] = (ptd_stack_range){
                start,
                send_stack(report->header.tid, report->header.time_ns, start,
                           stack_top(start, report->registers[R14]), n_pages),
        };
}

/* The daemon tells that a thread is in a handler by the kernel's frame, just below where the fault left the
 * stack. A handler can take more stack than is copied, as Redis's does. */
static __noinline void add_stack_and_signal_frame(ptd_thread_report *report, __u64 fault_sp, int n_pages) {
        __u64 start = report->registers[SP], frame = fault_sp - SIGNAL_FRAME_PAGES * PAGE_BYTES, end;

        add_stack(report, 0, start, n_pages);
        end = report->stacks[0].end;
        if (end < (start & ~(PAGE_BYTES - 1)) + n_pages * PAGE_BYTES || fault_sp <= end ||
            fault_sp - end > MAX_STACK_BYTES)
                return;
        report->stacks[1] = (ptd_stack_range){
                frame,
                send_stack(report->header.tid, report->header.time_ns, frame, fault_sp,
                           SIGNAL_FRAME_PAGES + 1),
        };
}

static __noinline void send(ptd_thread_report *report) {
        struct task_struct *task = bpf_get_current_task_btf();
        struct cgroup *cgroup = BPF_CORE_READ(task, cgroups, dfl_cgrp);

        for (int level = 0; cgroup && level < PTD_WATCH_LEVELS; level++)
                report->cgroups[level] = next_cgroup(&cgroup);
        bpf_ringbuf_output(&reports, report, sizeof(*report), BPF_RB_FORCE_WAKEUP);
}

static __noinline void send_with_stack(ptd_thread_report *report, int n_pages) {
        add_stack(report, 0, report->registers[SP], n_pages);
        send(report);
}

/* Go ends the process on a stack of the thread's own, from which the frame pointers lead on to the
 * goroutine's. */
__noinline __u64 first_frame_outside(__u64 frame, __u64 start, __u64 end) {
        for (int i = 0; i < 32 && frame >= start && frame < end; i++)
                frame = read_user_word(frame);
        return frame >= start && frame < end ? 0 : frame;
}

/* Nothing is sent of a path that is too deep or too long. */
__noinline int send_path(int tid, __u64 time_ns, __u64 which, __u64 mount_address, __u64 entry_address) {
        struct mount *mount = (void *) (mount_address - bpf_core_field_offset(struct mount, mnt));
        ptd_page_report *page = bpf_ringbuf_reserve(&reports, sizeof(*page), 0);
        struct dentry *entry = (void *) entry_address;
        /* It lives in the page, where the verifier does not follow its value from one round to the next. */
        volatile __u64 *length;

        if (!page)
                return 0;
        page->header = (ptd_report_header){ PTD_REPORT_PAGE, tid, time_ns };
        length = &page->address;
        *length = 0;
        for (int depth = 0; depth < MAX_PATH_DEPTH; depth++) {
                struct mount *parent = BPF_CORE_READ(mount, mnt_parent);
                __u64 at = *length;

                if (at > sizeof(page->bytes) - 256)
                        break;
                if (entry != BPF_CORE_READ(mount, mnt.mnt_root)) {
                        *length = at + bpf_probe_read_kernel_str(page->bytes + at, 256,
                                                                 BPF_CORE_READ(entry, d_name.name));
                        entry = BPF_CORE_READ(entry, d_parent);
                } else if (parent != mount) {
                        entry = BPF_CORE_READ(mount, mnt_mountpoint);
                        mount = parent;
                } else {
                        page->bytes[at] = '\0';
                        *length = which;
                        bpf_ringbuf_submit(page, BPF_RB_NO_WAKEUP);
                        return 0;
                }
        }
        bpf_ringbuf_discard(page, BPF_RB_NO_WAKEUP);
        return 0;
}

static __always_inline void describe_core_dump(ptd_thread_report *report) {
        struct task_struct *task = bpf_get_current_task_btf();
        struct file *executable = BPF_CORE_READ(task, mm, exe_file);
        struct fs_struct *fs = BPF_CORE_READ(task, fs);

        bpf_get_current_comm(report->name, sizeof(report->name));
        report->core_limit = BPF_CORE_READ(task, signal, rlim[RLIMIT_CORE].rlim_cur);
        send_path(report->header.tid, report->header.time_ns, PTD_PAGE_DIRECTORY,
                  (__u64) BPF_CORE_READ(fs, pwd.mnt), (__u64) BPF_CORE_READ(fs, pwd.dentry));
        send_path(report->header.tid, report->header.time_ns, PTD_PAGE_EXECUTABLE,
                  (__u64) BPF_CORE_READ(executable, f_path.mnt),
                  (__u64) BPF_CORE_READ(executable, f_path.dentry));
}
#endif
