/* Runs in the kernel. Reduces the stack of a thread that is sampled, or that waits, to the few words that an
 * unwinder needs, so that a ring holds seconds of them. docs/internals/waits.md has the reasons. */
#include "daemon/capture/bpf/kernel.h"
#include "daemon/capture/bpf/stacks-shared.h"
#include "lib/format/stack-layout.h"

#define BLOCK_WORDS 64
#define READ_BLOCKS 2
#define READ_BYTES (READ_BLOCKS * BLOCK_WORDS * 8)
#define SAMPLE_BYTES (64 * 1024)
/* A context switch is too frequent for that. Each CPU earns the right to read a byte in this many
 * nanoseconds, which takes about 0.5% of its time; when it has none left, only the innermost frames are
 * kept. */
#define WAIT_BYTES (16 * 1024)
#define WAIT_MIN_BYTES READ_BYTES
#define NS_PER_BYTE 32
#define CREDIT_BYTES (1024 * 1024)
/* A function saves at most six registers below its return address. */
#define SAVED_REGISTERS 6
#define KERNEL_FRAMES 32

typedef struct stack_scan {
        __u64 sp;
        __u64 absent_page; /* the last */
        __u32 n_words, max_words;
        __u32 n_certain;   /* those after them count only if a return address follows */
        __u32 newest_slot; /* of the last word */
        __u64 memory[READ_BLOCKS][BLOCK_WORDS];
} stack_scan;

typedef struct cpu_scratch {
        stack_scan scan;
        struct {
                ptd_sample_tail head;
                __u64 words[512];
        } sample;
        struct {
                ptd_wait_body head;
                __u64 words[2 * PTD_WAIT_WORDS];
        } wait;
        __u64 kernel_frames[KERNEL_FRAMES];
        __u64 credit_spent_until_ns;
} cpu_scratch;

/* All of the programs run with interrupts off, so they never interrupt each other. */
struct {
        __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
        __uint(max_entries, 1);
        __type(key, __u32);
        __type(value, cpu_scratch);
} scratch SEC(".maps");

struct {
        __uint(type, BPF_MAP_TYPE_LRU_HASH);
        __uint(max_entries, 4096);
        __type(key, __u32);
        __type(value, ptd_switched_out);
} threads SEC(".maps");

struct {
        __uint(type, BPF_MAP_TYPE_LRU_HASH);
        __uint(max_entries, 2048);
        __type(key, __u64);
        __type(value, __u32);
} kernel_callers SEC(".maps");

struct {
        __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
        __type(key, __u32);
        __type(value, __u32);
} outputs SEC(".maps");

__u8 code_filter[PTD_CODE_FILTER_BITS / 8];
static const ptd_switched_out never_switched_out;

static __always_inline cpu_scratch *get_scratch(void) {
        __u32 zero = 0;

        return bpf_map_lookup_elem(&scratch, &zero);
}

static __always_inline bool may_be_code(__u64 value) {
        __u64 page = value / PAGE_BYTES % PTD_CODE_FILTER_BITS;

        return code_filter[page / 8] >> page % 8 & 1;
}

static __always_inline void keep_word(cpu_scratch *cpu, __u64 address, __u64 value, bool is_code) {
        stack_scan *scan = &cpu->scan;
        __u32 slot = (address - scan->sp) / 8;

        if (slot - scan->newest_slot > SAVED_REGISTERS)
                scan->n_words = scan->n_certain;
        if (address < scan->sp || scan->n_words >= scan->max_words)
                return;
        cpu->sample.words[scan->n_words++ % 512] = ptd_packed_word(slot, value);
        scan->newest_slot = slot;
        if (is_code)
                scan->n_certain = scan->n_words;
}

/* The next two are not static, so that the verifier checks each once and not for each turn of a loop. Calls
 * are slow, so each does much. */

__noinline int scan_block(__u64 address, __u32 block) {
        cpu_scratch *cpu = get_scratch();

        if (!cpu)
                return 0;
        for (int i = 0; i < BLOCK_WORDS; i++, address += 8) {
                __u64 value = cpu->scan.memory[block % READ_BLOCKS][i];
                /* A saved frame pointer leads up the stack. */
                bool leads_up = value - address < SAMPLE_BYTES;

                if (value - 16 * PAGE_BYTES < PTD_STACK_WORD_LIMIT - 16 * PAGE_BYTES &&
                    (leads_up || may_be_code(value)))
                        keep_word(cpu, address, value, !leads_up);
        }
        return 0;
}

/* Returns whether to go on. Below the stack's top, a page that is not in memory is a buffer that was never
 * touched. */
__noinline int scan_memory(__u64 address) {
        cpu_scratch *cpu = get_scratch();

        if (!cpu)
                return false;
        if (address / PAGE_BYTES == cpu->scan.absent_page)
                return true;
        if (bpf_probe_read_user(cpu->scan.memory, READ_BYTES, (void *) address) < 0) {
                cpu->scan.absent_page = address / PAGE_BYTES;
                return thread_stack_top(address) != 0;
        }
        for (int block = 0; block < READ_BLOCKS; block++, address += BLOCK_WORDS * 8)
                scan_block(address, block);
        return cpu->scan.n_words < cpu->scan.max_words;
}

/* Leaves the current thread's stack in cpu->sample, and returns how many bytes it read. */
static __always_inline __u32 scan_stack(cpu_scratch *cpu, const struct pt_regs *user, __u32 max_bytes,
                                        __u32 max_words) {
        /* An epilogue has popped registers that the unwind tables still look for below the stack pointer. */
        __u64 first = (user->rsp & ~7ULL) - PTD_STACK_RED_ZONE_BYTES, base = first / READ_BYTES * READ_BYTES;
        __u32 bytes = 0;

        cpu->scan.sp = first;
        cpu->scan.absent_page = 0;
        cpu->scan.n_words = cpu->scan.n_certain = cpu->scan.newest_slot = 0;
        cpu->scan.max_words = max_words;
        /* Memory below the stack pointer may never have been touched. */
        while (bytes < SAMPLE_BYTES && bytes <= max_bytes &&
               (scan_memory(base + bytes) || base + bytes + READ_BYTES <= user->rsp))
                bytes += READ_BYTES;
        cpu->sample.head.stack = (ptd_stack_head){
                .address = user->rip,
                .sp = user->rsp,
                .bp = user->rbp,
                .n_words = cpu->scan.n_certain,
        };
        return bytes;
}

/* The kernel puts the size in the first member. */
static __always_inline long write_record(void *context, __u32 slot, __u32 output, void *record, __u32 size) {
        return bpf_perf_event_output(context, &outputs,
                                     ptd_output_index(slot, output, bpf_get_smp_processor_id()),
                                     record + sizeof(__u32), size - sizeof(__u32));
}

/* Otherwise its registers lead into a program that is gone, or that it never ran. */
static __always_inline bool has_own_code(struct task_struct *task, const struct pt_regs *user) {
        /* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): in libbpf's macro. */
        bool execs = BPF_CORE_READ_BITFIELD(task, in_execve);

        return !(task->flags & (PF_EXITING | PF_SIGNALED | PF_KTHREAD)) && !execs && user->rip != 0;
}

/* Returning true has the timer write its own sample, which has only the chain of frame pointers. */
SEC("perf_event")
int on_sample(void *context) {
        const struct pt_regs *user = user_registers();
        cpu_scratch *cpu = get_scratch();
        __u64 n_words;

        if (!has_own_code(bpf_get_current_task_btf(), user))
                return false;
        if (!cpu)
                return true;
        scan_stack(cpu, user, SAMPLE_BYTES, PTD_SAMPLE_WORDS);
        cpu->sample.head.kind = PTD_RAW_SAMPLE;
        cpu->sample.head.system_call = user->orig_rax < 0xffff ? user->orig_rax + 1 : 0;
        n_words = cpu->sample.head.stack.n_words % 512;
        return write_record(context, event_tag(context), PTD_OUTPUT_SAMPLES, &cpu->sample,
                            sizeof(cpu->sample.head) + n_words * 8) < 0;
}

static __always_inline bool is_throttled(struct task_struct *task) {
        return bpf_core_field_exists(struct cfs_rq, throttle_count) &&
               BPF_CORE_READ(task, se.cfs_rq, throttle_count) > 0;
}

/* A parent that waits in vfork() counts as frozen too, but no signal interrupts that wait. */
static __always_inline bool is_stopped(struct task_struct *task) {
        /* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): in libbpf's macro. */
        bool frozen = BPF_CORE_READ_BITFIELD(task, frozen);

        return task->__state & (TASK_STOPPED_OR_TRACED | (frozen ? TASK_INTERRUPTIBLE : 0));
}

static __always_inline __u64 count_words(const ptd_stack_head *stack) {
        __u64 count = stack->n_words;

        asm volatile("" : "+r"(count));
        return count < PTD_WAIT_WORDS ? count : PTD_WAIT_WORDS;
}

static __always_inline void begin_record(cpu_scratch *cpu, __u32 tid, const ptd_switched_out *thread) {
        cpu->wait.head = (ptd_wait_body){
                .kind = PTD_RAW_WAIT,
                .pid = thread->pid,
                .tid = (__s32) tid,
                .system_call = thread->system_call,
                .argument = thread->argument,
                .stack = thread->stack,
        };
        bpf_probe_read_kernel(cpu->wait.words, count_words(&thread->stack) * 8, thread->words);
}

static __always_inline void write_wait(void *context, cpu_scratch *cpu, __u32 slot) {
        __u64 n_words = count_words(&cpu->wait.head.stack) + count_words(&cpu->wait.head.waker_stack);

        write_record(context, slot, PTD_OUTPUT_WAITS, &cpu->wait, sizeof(cpu->wait.head) + n_words * 8);
}

static __always_inline void scan_on_credit(cpu_scratch *cpu, const struct pt_regs *user, __u64 now_ns) {
        __u64 earliest_ns = now_ns - CREDIT_BYTES * NS_PER_BYTE;
        __u32 bytes;

        if (cpu->credit_spent_until_ns < earliest_ns)
                cpu->credit_spent_until_ns = earliest_ns;
        bytes = cpu->credit_spent_until_ns < now_ns ? WAIT_BYTES : WAIT_MIN_BYTES;
        bytes = scan_stack(cpu, user, bytes, PTD_WAIT_WORDS);
        if (bytes > 2 * WAIT_MIN_BYTES)
                cpu->credit_spent_until_ns += (__u64) bytes * NS_PER_BYTE;
}

SEC("perf_event")
int on_switch_out(void *context) {
        struct task_struct *task = bpf_get_current_task_btf();
        __u64 ids = bpf_get_current_pid_tgid(), n_switches = task->nvcsw + task->nivcsw;
        __u32 tid = ids, slot = event_tag(context) % PTD_BPF_SLOTS;
        bool blocks = task->__state != 0;
        cpu_scratch *cpu = get_scratch();
        ptd_switched_out *thread;

        thread = bpf_map_lookup_elem(&threads, &tid);
        if (task->flags & (PF_EXITING | PF_KTHREAD)) {
                /* The daemon has yet to ask whether a thread had moved before a crash killed it. */
                if (thread && task->flags & PF_SIGNALED)
                        thread->slots = thread->n_switches = 0;
                else
                        bpf_map_delete_elem(&threads, &tid);
                return false;
        }
        if (!thread && bpf_map_update_elem(&threads, &tid, &never_switched_out, BPF_NOEXIST) == 0)
                thread = bpf_map_lookup_elem(&threads, &tid);
        if (!cpu || !thread || (!blocks && !is_throttled(task)))
                return false;

        /* Each recording that covers the thread comes here. */
        if (thread->n_switches != n_switches) {
                const struct pt_regs *user = user_registers();

                thread->time_ns = bpf_ktime_get_ns();
                /* A killed thread waits for the core dump, perhaps at a place that no switch has shown. */
                if (!(task->flags & PF_SIGNALED) &&
                    (thread->stack.address != user->rip || thread->stack.sp != user->rsp))
                        thread->moved_ns = thread->time_ns;
                thread->n_switches = n_switches;
                thread->slots = 0;
                thread->pid = (__s32) (ids >> 32);
                thread->system_call = (__s32) user->orig_rax;
                thread->argument = user->rdi;
                scan_on_credit(cpu, user, thread->time_ns);
                thread->stack = cpu->sample.head.stack;
                bpf_probe_read_kernel(thread->words, count_words(&thread->stack) * 8, cpu->sample.words);
        }
        if (blocks) {
                thread->slots |= 1ULL << slot;
                return false;
        }
        /* Nothing wakes a throttled thread, so its record comes first. */
        begin_record(cpu, tid, thread);
        cpu->wait.head.flags = PTD_WAIT_THROTTLED;
        write_wait(context, cpu, slot);
        return false;
}

static __always_inline bool starts_with(const char *name, const char *prefix) {
        for (int i = 0; prefix[i]; i++)
                if (name[i] != prefix[i])
                        return false;
        return true;
}

static __always_inline __u32 waker_of_function(const char *name) {
        if (starts_with(name, "__hrtimer_run") || starts_with(name, "call_timer_fn"))
                return PTD_WAKER_TIMER;
        if (starts_with(name, "tcp_v4_rcv") || starts_with(name, "tcp_v6_rcv") ||
            starts_with(name, "net_rx_action") || starts_with(name, "udp_queue_rcv") ||
            starts_with(name, "udpv6_queue_rcv"))
                return PTD_WAKER_NETWORK;
        if (starts_with(name, "blk_update_req") || starts_with(name, "blk_mq_end_req"))
                return PTD_WAKER_DISK;
        if (starts_with(name, "asm_sysvec_") || starts_with(name, "asm_common_int") ||
            starts_with(name, "handle_softirq") || starts_with(name, "__do_softirq"))
                return PTD_WAKER_INTERRUPT;
        if (starts_with(name, "do_syscall_64") || starts_with(name, "asm_exc_"))
                return PTD_WAKER_THREAD;
        return starts_with(name, "ret_from_fork") ? PTD_WAKER_KERNEL : PTD_WAKER_UNKNOWN;
}

/* What it says of a wake-up that this kernel function is among the callers. */
__noinline int waker_of_caller(__u64 address) {
        __u32 *known = bpf_map_lookup_elem(&kernel_callers, &address), waker;
        char name[16] = { 0 };

        if (known)
                return (int) *known;
        BPF_SNPRINTF(name, sizeof(name), "%ps", address);
        waker = waker_of_function(name);
        bpf_map_update_elem(&kernel_callers, &address, &waker, BPF_ANY);
        return (int) waker;
}

/* The current thread is the waker only if no interrupt lies between it and the wake-up. */
static __always_inline __u32 find_waker(void *context, cpu_scratch *cpu) {
        long size = bpf_get_stack(context, cpu->kernel_frames, sizeof(cpu->kernel_frames), 0);
        __u32 waker = PTD_WAKER_UNKNOWN;

        for (int i = 0; i < KERNEL_FRAMES && i * 8 < size && waker == PTD_WAKER_UNKNOWN; i++)
                waker = waker_of_caller(cpu->kernel_frames[i]);
        return waker;
}

static __always_inline void add_waking_thread(cpu_scratch *cpu, __u64 now_ns) {
        __u64 ids = bpf_get_current_pid_tgid();
        __u32 tid = ids;

        cpu->wait.head.waker_pid = (__s32) (ids >> 32);
        cpu->wait.head.waker_tid = (__s32) tid;
        if (!bpf_map_lookup_elem(&threads, &tid))
                return;
        scan_on_credit(cpu, user_registers(), now_ns);
        cpu->wait.head.waker_stack = cpu->sample.head.stack;
        bpf_probe_read_kernel(cpu->wait.words + count_words(&cpu->wait.head.stack),
                              count_words(&cpu->wait.head.waker_stack) * 8, cpu->sample.words);
}

/* This one runs for every wake-up on the host, so a thread that is not recorded leaves after one look-up. */
SEC("tp_btf/sched_waking")
int on_waking(__u64 *context) {
        struct task_struct *task = (struct task_struct *) context[0];
        __u32 tid = task->pid;
        ptd_switched_out *thread = bpf_map_lookup_elem(&threads, &tid);
        __u64 slots, now_ns;
        cpu_scratch *cpu;

        if (!thread || !thread->slots)
                return 0;
        slots = thread->slots;
        thread->slots = 0;
        now_ns = bpf_ktime_get_ns();
        cpu = get_scratch();
        if (!cpu || now_ns - thread->time_ns < PTD_WAIT_MIN_NS ||
            thread->n_switches != task->nvcsw + task->nivcsw)
                return 0;

        begin_record(cpu, tid, thread);
        cpu->wait.head.blocked_ns = now_ns - thread->time_ns;
        /* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): in libbpf's macro. */
        cpu->wait.head.flags = (BPF_CORE_READ_BITFIELD(task, in_iowait) ? PTD_WAIT_IO : 0) |
                               (is_throttled(task) ? PTD_WAIT_THROTTLED : 0) |
                               (is_stopped(task) ? PTD_WAIT_STOPPED : 0);
        cpu->wait.head.waker = task->__state & TASK_FROZEN ? PTD_WAKER_THAW : find_waker(context, cpu);
        if (cpu->wait.head.waker == PTD_WAKER_THREAD)
                add_waking_thread(cpu, now_ns);
        for (__u32 slot = 0; slot < PTD_BPF_SLOTS && slots; slot++, slots >>= 1)
                if (slots & 1)
                        write_wait(context, cpu, slot);
        return 0;
}
