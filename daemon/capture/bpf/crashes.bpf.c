/* Reports where the threads of watched processes stand when they fault, panic or die. Only the kernel can:
 * a moment later a handler has run or the memory is gone. docs/internals/crashes.md has the whole story.
 *
 * The hooks are the host's, so each returns at once for a task that is not watched. Nothing here decides
 * that a process has crashed; trigger/cause.c does. */
#include "daemon/capture/bpf/crashes-go.h"
#include "daemon/capture/bpf/crashes-reports.h"
#include "daemon/capture/bpf/crashes-rust.h"

#ifdef __bpf__
#include <asm/unistd.h>
#include <linux/bpf_perf_event.h>

#define STORM_FAULTS 500
#define STORM_NS 250000000
#define PASSING_ON_NS 1000000000
#define SIGABRT 6
#define SIGKILL 9
#define SI_TKILL (-6)
#define SA_NODEFER 0x40000000
#define GO_PANIC_STATUS 2
#define RUST_PANIC_STATUS 101
/* Garbage collectors use XCPU and XFSZ to stop threads. */
#define FAULT_SIGNALS (PTD_CORE_SIGNALS & ~(3U << 24))

/* Who last sent each signal to each process. The signal's own record has the pid only as its receiver knows
 * it. */
struct {
        __uint(type, BPF_MAP_TYPE_LRU_HASH);
        __uint(max_entries, 1024);
        __type(key, process_key);
        __type(value, ptd_signal_sender);
} senders SEC(".maps");

/* When a child of each process last died of each signal. */
struct {
        __uint(type, BPF_MAP_TYPE_LRU_HASH);
        __uint(max_entries, 1024);
        __type(key, process_key);
        __type(value, __u64);
} crashed_children SEC(".maps");

/* A page fault that is resolved raises its thread's count, so these tell whether one is still going on. */
typedef struct page_fault {
        __u64 thread, address, n_resolved;
} page_fault;

typedef struct fault_moment {
        __u64 time_ns;
        __u32 cpu;
        int signal;
} fault_moment;

/* The last one that a target has begun on each CPU. */
struct {
        __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
        __uint(max_entries, 1);
        __type(key, __u32);
        __type(value, page_fault);
} page_faults SEC(".maps");

/* Those in which the thread lost its CPU. */
struct {
        __uint(type, BPF_MAP_TYPE_LRU_HASH);
        __uint(max_entries, 1024);
        __type(key, page_fault);
        __type(value, fault_moment);
} preempted SEC(".maps");

typedef struct thread_notes {
        ptd_thread_report fault; /* the last one */
        ptd_thread_report draft; /* too large for a program's stack */
        __u64 counted_since_ns, n_faults;
        /* The fault whose signal is on its way. The thread may lose its CPU before that is delivered. */
        fault_moment raised;
        bool dead;
} thread_notes;

struct {
        __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
        __uint(map_flags, BPF_F_NO_PREALLOC);
        __type(key, int);
        __type(value, thread_notes);
} threads SEC(".maps");

/* The start of siginfo_t, which the ABI fixes. */
typedef struct signal_info {
        int number, error, code;
        __u64 address;
} signal_info;

/* The kernel's struct sigaction, likewise. */
typedef struct signal_action {
        __u64 handler, flags, restorer, mask;
} signal_action;

static __always_inline bool is_one_of(__u32 signals, int signal) {
        return signal > 0 && signal < 32 && (signals >> signal & 1);
}

static __always_inline thread_notes *notes_of_current(__u64 flags) {
        return bpf_task_storage_get(&threads, bpf_get_current_task_btf(), 0, flags);
}

static __noinline void send_death(thread_notes *notes, int n_pages) {
        ptd_thread_report *report = &notes->draft;
        __u64 frame;

        notes->dead = true;
        /* A fault that was held back may be the last. The frames above it are then as they were. */
        if (notes->fault.repeated)
                send_with_stack(&notes->fault, n_pages);

        if (report->header.kind == PTD_REPORT_FATAL)
                describe_core_dump(report);
        add_stack_and_signal_frame(report, notes->fault.registers[SP], n_pages);
        if (report->runtime == PTD_RUNTIME_GO) {
                frame = first_frame_outside(report->registers[BP], report->stacks[0].start,
                                            report->stacks[0].end);
                if (frame)
                        add_stack(report, 1, frame, OTHER_STACK_PAGES);
        }
        send(report);
}

static __always_inline void describe_signal(ptd_thread_report *report, thread_notes *notes, int signal,
                                            const void *kernel_info) {
        const ptd_signal_sender *sender;
        signal_info info;

        bpf_probe_read_kernel(&info, sizeof(info), kernel_info);
        report->signal = signal;
        report->signal_code = info.code;
        if (info.code > 0) {
                report->fault_address = info.address;
                if (notes->raised.signal == signal) {
                        report->header.time_ns = notes->raised.time_ns;
                        report->cpu = notes->raised.cpu;
                }
                notes->raised.signal = 0;
                return;
        }
        sender = bpf_map_lookup_elem(&senders, &(process_key){ bpf_get_current_pid_tgid() >> 32, signal });
        if (sender)
                report->sender = *sender;
}

static __always_inline page_fault present_page_fault(void) {
        struct task_struct *task = bpf_get_current_task_btf();
        page_fault fault = { .thread = bpf_get_current_pid_tgid(),
                             .n_resolved = BPF_CORE_READ(task, min_flt) + BPF_CORE_READ(task, maj_flt) };

        bpf_probe_read_kernel(&fault.address, sizeof(fault.address), &user_registers()->rip);
        return fault;
}

static __always_inline page_fault *last_page_fault(void) {
        return bpf_map_lookup_elem(&page_faults, &(__u32){ 0 });
}

static __always_inline fault_moment present_moment(void) {
        return (fault_moment){ .time_ns = bpf_ktime_get_ns(), .cpu = bpf_get_smp_processor_id() };
}

/* Runs when a target's thread leaves its CPU, and has the kernel copy the ring's tail by returning 1. A page
 * fault can be preempted before it turns out to be fatal, and other threads would then fill the ring. */
SEC("perf_event")
int on_leaving_cpu(void *context) {
        struct task_struct *task = bpf_get_current_task_btf();
        page_fault *last = last_page_fault(), present;
        fault_moment moment;

        (void) context;
        if (!last || last->thread != bpf_get_current_pid_tgid())
                return 0;
        last->thread = 0;
        present = present_page_fault();
        if (BPF_CORE_READ(task, __state) != 0 || present.address != last->address ||
            present.n_resolved != last->n_resolved)
                return 0;
        moment = present_moment();
        bpf_map_update_elem(&preempted, &present, &moment, BPF_ANY);
        return 1;
}

/* A thread that has notes has been found to be watched, which saves a runtime's many faults the search. */
static __always_inline int note_fault(int signal) {
        thread_notes *notes = notes_of_current(0);
        page_fault *last = last_page_fault(), present;
        const fault_moment *earlier;

        if (!notes && (watch_flags() & PTD_WATCH_CRASHES))
                notes = notes_of_current(BPF_LOCAL_STORAGE_GET_F_CREATE);
        if (!notes)
                return 0;

        present = present_page_fault();
        earlier = bpf_map_lookup_elem(&preempted, &present);
        notes->raised = earlier ? *earlier : present_moment();
        notes->raised.signal = signal;
        if (earlier)
                bpf_map_delete_elem(&preempted, &present);
        if (last)
                last->thread = 0;
        return 0;
}

SEC("raw_tp/signal_generate")
int note_sender(struct bpf_raw_tracepoint_args *context) {
        struct task_struct *task = bpf_get_current_task_btf(), *target = (void *) context->args[2];
        int signal = (int) context->args[0];
        ptd_signal_sender sender;
        signal_info info;

        if (!is_one_of(PTD_CORE_SIGNALS, signal))
                return 0;
        /* 0 stands for a signal from the present task, and 1 for one from the kernel. */
        if (context->args[1] != 0) {
                if (bpf_probe_read_kernel(&info, sizeof(info), (const void *) context->args[1]) < 0)
                        return 0;
                if (info.code > 0)
                        return (__u64) target == bpf_get_current_task() ? note_fault(signal) : 0;
        }
        if (!watch_flags_of_task((__u64) target))
                return 0;

        sender.pid = process_id(task);
        sender.tid = visible_id(BPF_CORE_READ(task, thread_pid));
        bpf_get_current_comm(sender.name, sizeof(sender.name));
        bpf_map_update_elem(&senders, &(process_key){ BPF_CORE_READ(target, tgid), signal }, &sender,
                            BPF_ANY);
        return 0;
}

/* Go and Rust give each thread an alternate signal stack, and few other programs do. */
static __always_inline bool has_alternate_stack(void) {
        struct task_struct *task = bpf_get_current_task_btf();

        return BPF_CORE_READ(task, sas_ss_size) != 0;
}

/* Whether the end of the present process may be worth a snapshot. A plain SIGKILL may be the OOM killer's.
 */
__noinline int is_wanted(__u32 exit_code) {
        __u32 flags = watch_flags(), signal = exit_code & 0x7f, status = exit_code >> 8;

        if ((flags & PTD_WATCH_EXITS) && status != 0)
                return true;
        if (!(flags & PTD_WATCH_CRASHES))
                return false;
        return is_one_of(PTD_CORE_SIGNALS, (int) signal) || signal == SIGKILL || was_seen(WAS_REPORTED) ||
               (status == GO_PANIC_STATUS && has_alternate_stack()) ||
               (status == RUST_PANIC_STATUS && was_seen(HAD_ALTERNATE_STACK));
}

/* When a process ends, all threads but the one that ends it get a SIGKILL. */
static __always_inline void on_killed(void) {
        struct task_struct *task = bpf_get_current_task_btf();
        __u32 exit_code = BPF_CORE_READ(task, signal, group_exit_code) & 0xff7f;
        thread_notes *notes = is_wanted(exit_code) ? notes_of_current(BPF_LOCAL_STORAGE_GET_F_CREATE) : NULL;

        if (!notes)
                return;
        describe(&notes->draft, PTD_REPORT_KILLED);
        notes->draft.exit_code = exit_code;
        send_death(notes, OTHER_STACK_PAGES);
}

static __always_inline void on_fault(thread_notes *notes, int signal, const void *info,
                                     const signal_action *action) {
        ptd_thread_report *fault = &notes->fault;
        __u64 earlier_sp = fault->registers[SP];

        describe(fault, PTD_REPORT_FAULT);
        describe_signal(fault, notes, signal, info);
        fault->handler_blocks = action->mask | (action->flags & SA_NODEFER ? 0 : 1ULL << (signal - 1));
        fault->handler_blocks &= ~fault->blocked;

        /* A process that faults at an instruction again has survived it before, so it likely does so on
         * purpose. Such a fault stays here, and costs neither a copy of the stack nor the daemon's time. */
        fault->repeated = was_seen(fault->registers[IP]);
        if (fault->repeated)
                return;
        mark_seen(fault->registers[IP]);
        mark_seen(WAS_REPORTED);
        add_stack_and_signal_frame(fault, earlier_sp, MAIN_STACK_PAGES);
        send(fault);
}

static __always_inline void count_fault(thread_notes *notes) {
        if (notes->fault.header.time_ns - notes->counted_since_ns > STORM_NS) {
                notes->counted_since_ns = notes->fault.header.time_ns;
                notes->n_faults = 0;
        }
        if (++notes->n_faults == STORM_FAULTS) {
                describe(&notes->draft, PTD_REPORT_STORM);
                send(&notes->draft);
        }
}

static __always_inline void note_crashed_child(int signal) {
        struct task_struct *task = bpf_get_current_task_btf();

        if (is_one_of(PTD_CORE_SIGNALS, signal) && (watch_flags() & PTD_WATCH_CRASHES))
                bpf_map_update_elem(&crashed_children,
                                    &(process_key){ BPF_CORE_READ(task, real_parent, tgid), signal },
                                    &(__u64){ bpf_ktime_get_ns() }, BPF_ANY);
}

/* abort() signals its own thread. So does the raise() in timeout, and only the name tells the two apart. */
static __always_inline bool may_be_in_abort(const ptd_thread_report *report) {
        const __u64 timeout = 0x74756f656d6974;
        __u64 name;

        __builtin_memcpy(&name, report->sender.name, sizeof(name));
        return report->signal == SIGABRT && report->signal_code == SI_TKILL && name != timeout;
}

/* timeout, sudo and npm end as their child did, so that their own parent can tell. But a parent may crash as
 * its child did, too: in abort(), or at a fault whose handler raises the signal again. */
static __always_inline bool is_passed_on(const ptd_thread_report *report) {
        const __u64 *died_ns = bpf_map_lookup_elem(
                &crashed_children, &(process_key){ bpf_get_current_pid_tgid() >> 32, report->signal });

        return died_ns && report->sender.pid == report->pid &&
               report->header.time_ns - *died_ns < PASSING_ON_NS && !may_be_in_abort(report) &&
               !was_seen(WAS_REPORTED);
}

SEC("raw_tp/signal_deliver")
int on_signal(struct bpf_raw_tracepoint_args *context) {
        const void *info = (const void *) context->args[1];
        int signal = (int) context->args[0];
        signal_action action;
        thread_notes *notes;

        if (signal == SIGKILL)
                on_killed();
        if (!is_one_of(PTD_CORE_SIGNALS, signal) || !(watch_flags() & PTD_WATCH_CRASHES))
                return 0;
        /* The handler 0 is SIG_DFL, and 1 is SIG_IGN. */
        bpf_probe_read_kernel(&action, sizeof(action), (const void *) context->args[2]);
        if (action.handler == 1 || (action.handler && !is_one_of(FAULT_SIGNALS, signal)))
                return 0;
        notes = notes_of_current(BPF_LOCAL_STORAGE_GET_F_CREATE);
        if (!notes)
                return 0;

        if (action.handler) {
                on_fault(notes, signal, info, &action);
                count_fault(notes);
                return 0;
        }
        describe(&notes->draft, PTD_REPORT_FATAL);
        describe_signal(&notes->draft, notes, signal, info);
        notes->draft.exit_code = signal;
        notes->draft.passed_on = is_passed_on(&notes->draft);
        send_death(notes, MAIN_STACK_PAGES);
        return 0;
}

static __always_inline int report_exit(__u32 exit_code) {
        struct task_struct *task = bpf_get_current_task_btf();
        thread_notes *notes;
        __u64 call;

        note_crashed_child((int) (exit_code & 0x7f));
        bpf_probe_read_kernel(&call, sizeof(call), &user_registers()->orig_rax);
        if ((call != __NR_exit_group && call != __NR_exit) || (exit_code & 0x7f) ||
            (call == __NR_exit && BPF_CORE_READ(task, signal, nr_threads) > 1) || !is_wanted(exit_code))
                return 0;
        notes = notes_of_current(BPF_LOCAL_STORAGE_GET_F_CREATE);
        if (!notes || notes->dead)
                return 0;

        describe(&notes->draft, PTD_REPORT_EXIT);
        notes->draft.exit_code = exit_code;
        if (exit_code >> 8 == GO_PANIC_STATUS && has_alternate_stack() &&
            is_go_giving_up(&notes->draft, notes->fault.signal))
                notes->draft.runtime = PTD_RUNTIME_GO;
        if (exit_code >> 8 == RUST_PANIC_STATUS && was_seen(HAD_ALTERNATE_STACK))
                notes->draft.runtime = PTD_RUNTIME_RUST;
        send_death(notes, MAIN_STACK_PAGES);
        return 0;
}

SEC("raw_tp/sched_process_exit")
int on_process_exit(struct bpf_raw_tracepoint_args *context) {
        struct task_struct *task = (void *) context->args[0];

        return report_exit(BPF_CORE_READ(task, exit_code));
}

/* Before Linux 6.16 that tracepoint comes after the memory is gone. */
SEC("fentry/do_exit")
int before_process_exit(const __u64 *arguments) {
        return report_exit(arguments[0]);
}

/* A Rust panic has unwound the stack by the time of the exit, and a breakpoint would come too late for a
 * program that panics as it starts. But the unwinder's first run reads code and tables that nothing has
 * touched yet. So this runs at the page faults of a recording's target. It also notes them for
 * on_leaving_cpu(). */
SEC("perf_event")
int on_page_fault(struct bpf_perf_event_data *context) {
        page_fault *last = last_page_fault(), present = present_page_fault();
        thread_notes *notes;

        if (last)
                *last = present;
        if (!has_alternate_stack() ||
            !(is_in_shared_unwinder(present.address) || is_in_unwind_tables(context->addr)) ||
            was_seen(HAS_UNWOUND))
                return 0;
        mark_seen(HAS_UNWOUND);
        notes = notes_of_current(BPF_LOCAL_STORAGE_GET_F_CREATE);
        if (notes) {
                describe(&notes->draft, PTD_REPORT_UNWIND);
                send_with_stack(&notes->draft, MAIN_STACK_PAGES);
        }
        return 0;
}
#endif
