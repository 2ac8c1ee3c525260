/* Runs in the kernel. Times each call of a function between a breakpoint at its entry and one where it
 * returns to, and tells the daemon only of the slow ones. Neither code nor return addresses are changed, so
 * the trace decodes as ever, exceptions and Go's stack walker find what they expect, and nothing is left
 * behind if the daemon dies. */
#include <linux/time.h>

#include "daemon/capture/bpf/kernel.h"
#include "daemon/capture/bpf/slow-calls-shared.h"

#define QUIET_NS 10000000ULL
#define NS_PER_SEC 1000000000ULL
#define LOWEST_ADDRESS 65536

struct {
        __uint(type, BPF_MAP_TYPE_LRU_HASH);
        __uint(max_entries, 8192);
        __type(key, ptd_call_key);
        __type(value, ptd_running_call);
} calls SEC(".maps");

struct {
        __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
        __uint(max_entries, PTD_MAX_SLOW_TRIGGERS);
        __type(key, __u32);
        __type(value, ptd_slow_counts);
} counts SEC(".maps");

struct {
        __uint(type, BPF_MAP_TYPE_RINGBUF);
        __uint(max_entries, 16384);
} messages SEC(".maps");

typedef struct overdue_timer {
        struct bpf_timer timer;
} overdue_timer;

struct {
        __uint(type, BPF_MAP_TYPE_ARRAY);
        __uint(max_entries, 1);
        __type(key, __u32);
        __type(value, overdue_timer);
} timers SEC(".maps");

ptd_slow_control control;

static __always_inline ptd_slow_settings *settings_of(const ptd_call_key *key) {
        return &control.triggers[key->index % PTD_MAX_SLOW_TRIGGERS];
}

static __always_inline void send(__u64 kind, __u64 now_ns, const ptd_call_key *key,
                                 const ptd_running_call *call) {
        ptd_slow_message message = { .kind = kind,
                                     .cpu = bpf_get_smp_processor_id(),
                                     .time_ns = now_ns,
                                     .key = *key,
                                     .call = *call };

        bpf_ringbuf_output(&messages, &message, sizeof(message), 0);
}

static __always_inline bool send_unless_quiet(__u64 kind, __u64 now_ns, const ptd_call_key *key,
                                              const ptd_running_call *call) {
        ptd_slow_settings *settings = settings_of(key);

        if (now_ns < settings->quiet_until_ns[kind])
                return false;
        settings->quiet_until_ns[kind] = now_ns + QUIET_NS;
        send(kind, now_ns, key, call);
        return true;
}

static __always_inline ptd_slow_counts *counts_of(const ptd_call_key *key) {
        __u32 index = key->index % PTD_MAX_SLOW_TRIGGERS;

        return bpf_map_lookup_elem(&counts, &index);
}

static __always_inline bool is_too_hot(ptd_slow_counts *counted, __u64 now_ns) {
        if (now_ns - counted->window_start_ns > NS_PER_SEC) {
                counted->window_start_ns = now_ns;
                counted->window_hits = 0;
        }
        return ++counted->window_hits > PTD_MAX_HITS_PER_SEC;
}

/* Under a CPU limit, or on a crowded host, a thread that does nothing but hit the breakpoints still hits
 * them too seldom for the above. */
static __always_inline bool is_hot_burst(ptd_call_burst *burst) {
        struct task_struct *task = bpf_get_current_task_btf();
        ptd_call_burst next = { task->se.sum_exec_runtime, task->nvcsw, 0 };
        bool goes_on = burst->n_blocks == next.n_blocks;
        __u64 spent_ns = next.cpu_time_ns - burst->cpu_time_ns;

        if (goes_on && ++burst->n_calls < PTD_MAX_HITS_PER_SEC / 2)
                return false;
        *burst = next;
        return goes_on && spent_ns < NS_PER_SEC;
}

static __always_inline void report_heat(const ptd_call_key *key, __u64 now_ns) {
        send_unless_quiet(PTD_SLOW_TOO_HOT, now_ns, key,
                          &(ptd_running_call){ .serial = settings_of(key)->serial });
}

typedef struct breakpoint_hit {
        ptd_call_key key;
        __u64 time_ns;
        __u64 address, sp;
        __u64 base; /* from which slots count */
        ptd_slow_counts *counted;
} breakpoint_hit;

static __always_inline bool is_go_stack(const ptd_go_stack *stack, __u64 sp) {
        __u64 size = stack->top - stack->bottom;

        return sp - stack->bottom < size && size <= 1U << 30 && (size & (size - 1)) == 0;
}

static __always_inline bool read_hit(void *context, breakpoint_hit *ret) {
        const struct pt_regs *user = user_registers();
        __u64 ids = bpf_get_current_pid_tgid();
        ptd_go_stack stack;

        *ret = (breakpoint_hit){
                .key = { (__u32) ids, ids >> 32, event_tag(context), false },
                .time_ns = bpf_ktime_get_ns(),
                .address = user->rip,
                .sp = user->rsp,
        };
        ret->counted = counts_of(&ret->key);
        if (!ret->counted || !settings_of(&ret->key)->threshold_ns)
                return false;
        if (is_too_hot(ret->counted, ret->time_ns)) {
                report_heat(&ret->key, ret->time_ns);
                return false;
        }
        /* Go keeps the goroutine in R14. Other code that passes for it comes to no harm, since a call
         * preserves R14. */
        if (user->r14 >= LOWEST_ADDRESS && user->r14 % 8 == 0 &&
            bpf_probe_read_user(&stack, sizeof(stack), (void *) user->r14) == 0 &&
            is_go_stack(&stack, ret->sp)) {
                ret->key.owner = user->r14;
                ret->key.goroutine = true;
                ret->base = stack.top;
        }
        return true;
}

SEC("perf_event")
int on_entry(void *context) {
        ptd_running_call *open, call;
        breakpoint_hit hit;

        if (!read_hit(context, &hit))
                return 0;
        call = (ptd_running_call){
                .serial = settings_of(&hit.key)->serial,
                .start_ns = hit.time_ns,
                .slot = (__s64) (hit.sp - hit.base),
                .entry = hit.address,
                .return_address = read_user_word(hit.sp),
                .tid = bpf_get_current_pid_tgid(),
        };

        open = bpf_map_lookup_elem(&calls, &hit.key);
        if (open && is_hot_burst(&open->burst))
                report_heat(&hit.key, hit.time_ns);
        if (open)
                call.burst = open->burst;

        /* An earlier call that has not returned is either further up this stack, or was left by an exception
         * or longjmp. */
        if (open && open->start_ns && open->serial == call.serial && open->slot > call.slot &&
            read_user_word(hit.base + open->slot) == open->return_address)
                return 0;

        for (int i = 0; i < PTD_MAX_RETURN_SITES; i++)
                call.return_watched |= settings_of(&hit.key)->return_sites[i] == call.return_address;
        if (open)
                *open = call;
        else
                bpf_map_update_elem(&calls, &hit.key, &call, BPF_ANY);
        if (!call.return_watched)
                send_unless_quiet(PTD_SLOW_NEW_SITE, hit.time_ns, &hit.key, &call);
        return 0;
}

/* Returning true has the kernel write a sample, which has the thread's registers and stack. */
SEC("perf_event")
int on_return(void *context) {
        bool slow = false;
        ptd_running_call *open;
        breakpoint_hit hit;
        __u64 lasted_ns;

        if (!read_hit(context, &hit))
                return 0;
        open = bpf_map_lookup_elem(&calls, &hit.key);
        if (!open || !open->start_ns || open->serial != settings_of(&hit.key)->serial ||
            open->return_address != hit.address || hit.base + open->slot + 8 != hit.sp)
                return 0;

        lasted_ns = hit.time_ns - open->start_ns;
        hit.counted->durations[ptd_duration_bucket(lasted_ns)]++;
        open->tid = bpf_get_current_pid_tgid();
        if (open->reported)
                send(PTD_SLOW_RETURNED, hit.time_ns, &hit.key, open);
        else if (lasted_ns >= settings_of(&hit.key)->threshold_ns)
                slow = send_unless_quiet(PTD_SLOW_RETURNED, hit.time_ns, &hit.key, open);
        open->start_ns = 0;
        return slow || open->reported;
}

static long check_call(__attribute__((unused)) void *map, const ptd_call_key *key, ptd_running_call *open,
                       const __u64 *now_ns) {
        const ptd_slow_settings *settings = settings_of(key);
        ptd_running_call call = *open;

        if (call.start_ns && !call.reported && settings->threshold_ns && call.serial == settings->serial &&
            *now_ns >= call.start_ns + settings->threshold_ns)
                open->reported = send_unless_quiet(PTD_SLOW_OVERDUE, *now_ns, key, &call);
        return 0;
}

static int check_calls(__attribute__((unused)) void *map, __attribute__((unused)) __u32 *key,
                       overdue_timer *overdue) {
        __u64 now_ns = bpf_ktime_get_ns();

        bpf_for_each_map_elem(&calls, check_call, &now_ns, 0);
        if (control.check_period_ns)
                bpf_timer_start(&overdue->timer, control.check_period_ns, 0);
        return 0;
}

/* Breakpoints' programs may not use timers, so the daemon runs this one. */
SEC("syscall")
int start_checks(__attribute__((unused)) void *context) {
        __u32 zero = 0;
        overdue_timer *overdue = bpf_map_lookup_elem(&timers, &zero);

        if (!overdue)
                return 1;
        bpf_timer_init(&overdue->timer, &timers, CLOCK_MONOTONIC);
        bpf_timer_set_callback(&overdue->timer, check_calls);
        return (int) bpf_timer_start(&overdue->timer, control.check_period_ns, 0);
}
