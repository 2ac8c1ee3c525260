#include "lib/analysis/waits/wait.h"

#include <inttypes.h>
#include <seccomp.h>
#include <sys/syscall.h>

#include "lib/analysis/stack/runtime.h"

/* A lock's own functions lie within this many frames of the system call. */
#define LOCK_FRAMES 4

const char *ptd_wait_kind_name(ptd_wait_kind kind) {
        static const char *const names[] = {
                [PTD_WAIT_FOR_UNKNOWN] = "blocked",     [PTD_WAIT_FOR_CPU] = "cpu",
                [PTD_WAIT_FOR_CPU_QUOTA] = "throttled", [PTD_WAIT_FOR_LOCK] = "lock",
                [PTD_WAIT_FOR_DISK] = "disk",           [PTD_WAIT_FOR_TIME] = "sleep",
                [PTD_WAIT_FOR_RESUMPTION] = "stopped",  [PTD_WAIT_FOR_OTHER] = "other",
        };

        return names[kind];
}

static const struct {
        const char *name, *text;
} wakers[PTD_WAKER_THAW + 1] = {
        [PTD_WAKER_THREAD] = { "thread", "a thread" },
        [PTD_WAKER_TIMER] = { "timer", "a timer" },
        [PTD_WAKER_DISK] = { "disk", "the disk" },
        [PTD_WAKER_NETWORK] = { "network", "the network" },
        [PTD_WAKER_INTERRUPT] = { "interrupt", "an interrupt" },
        [PTD_WAKER_KERNEL] = { "kernel", "a thread of the kernel" },
        [PTD_WAKER_THAW] = { "thaw", "the thaw of its frozen cgroup or host" },
};

const ptd_chain_link *ptd_chain_own_link(const ptd_call_chain *chain) {
        PTD_FOREACH(link, chain->links, chain->count)
                if (!ptd_function_is_runtime(link->function))
                        return link;
        return NULL;
}

bool ptd_chain_takes_lock(const ptd_call_chain *chain) {
        static const char *const parts[] = { "mutex_",   "Mutex",          "rwlock",       "RwLock",
                                             "lll_lock", "lock_contended", "runtime.lock", "acquire_lock" };

        PTD_FOREACH(link, chain->links, PTD_MIN(chain->count, LOCK_FRAMES))
                PTD_FOREACH(part, parts, PTD_ELEMENTS(parts)) {
                        if (strcasestr(link->function->name, "cond"))
                                return false;
                        if (strstr(link->function->name, *part))
                                return true;
                }
        return false;
}

static ptd_wait_kind kind_of_block(const ptd_wait *wait, const ptd_call_chain *chain) {
        const ptd_wait_record *record = wait->interval->record;

        if (wait->waker == PTD_WAKER_DISK || (record && record->body->flags & PTD_WAIT_IO))
                return PTD_WAIT_FOR_DISK;
        switch (wait->system_call) {
        case SYS_futex:
                return ptd_chain_takes_lock(chain) || (!record && wait->other_tid > 0) ? PTD_WAIT_FOR_LOCK
                                                                                       : PTD_WAIT_FOR_OTHER;
        case SYS_flock:
                return PTD_WAIT_FOR_LOCK;
        case SYS_fsync:
        case SYS_fdatasync:
        case SYS_sync_file_range:
        case SYS_msync:
        case SYS_sync:
        case SYS_syncfs:
                return PTD_WAIT_FOR_DISK;
        case SYS_nanosleep:
        case SYS_clock_nanosleep:
                return PTD_WAIT_FOR_TIME;
        default:
                return wait->system_call >= 0 || chain->count > 0 ? PTD_WAIT_FOR_OTHER
                                                                  : PTD_WAIT_FOR_UNKNOWN;
        }
}

ptd_thread *ptd_waker_read(const ptd_analysis *analysis, const ptd_wait_record *record,
                           ptd_call_chain *ret_chain) {
        ptd_thread *waker = record->body->waker_tid > 0
                                    ? ptd_trace_find_thread(analysis->trace, record->body->waker_tid)
                                    : NULL;

        ret_chain->count = 0;
        if (waker)
                ptd_chain_of_stack(analysis->symbols, ptd_thread_process(waker), record->time_ns,
                                   record->waker_stack, ret_chain);
        return waker;
}

/* Leaves the other thread's stack in the chain. */
static void read_other_side(const ptd_analysis *analysis, const ptd_thread *thread, ptd_wait *wait,
                            ptd_call_chain *chain) {
        const ptd_task_state *state = ptd_wait_state(analysis, thread, wait->interval);
        const ptd_wait_record *record = wait->interval->record;

        chain->count = 0;
        if (record) {
                wait->system_call = record->body->system_call;
                wait->futex = record->body->argument;
                wait->waker =
                        record->body->waker < PTD_ELEMENTS(wakers) ? record->body->waker : PTD_WAKER_UNKNOWN;
                wait->other_pid = record->body->waker_pid;
                wait->other_tid = record->body->waker_tid;
                wait->other = ptd_waker_read(analysis, record, chain);
        } else if (state && !state->stopped) {
                wait->system_call = state->in_syscall ? (int64_t) state->syscall : -1;
                wait->futex = state->futex;
                wait->file = state->waits_on;
                wait->other_tid = PTD_MAX(state->lock_owner, 0);
                wait->other =
                        wait->other_tid > 0 ? ptd_trace_find_thread(analysis->trace, wait->other_tid) : NULL;
                if (wait->other)
                        ptd_chain_of_state(analysis, wait->other, chain);
        }
}

static bool was_stopped(const ptd_analysis *analysis, const ptd_thread *thread,
                        const ptd_off_cpu *interval) {
        const ptd_task_state *state = ptd_wait_state(analysis, thread, interval);

        return interval->record ? interval->record->body->flags & PTD_WAIT_STOPPED : state && state->stopped;
}

void ptd_wait_explain(const ptd_analysis *analysis, const ptd_thread *thread, const ptd_off_cpu *interval,
                      ptd_wait *ret) {
        const ptd_chain_link *own;
        ptd_call_chain chain;

        *ret = (ptd_wait){ .thread = thread, .interval = interval, .system_call = -1 };
        if (!interval->preempted) {
                read_other_side(analysis, thread, ret, &chain);
                own = ptd_chain_own_link(&chain);
                ret->other_function = own ? own->function : NULL;
        }

        ptd_chain_of_wait(analysis, thread, interval, &chain);
        own = ptd_chain_own_link(&chain);
        ret->function = own ? own->function : NULL;
        if (chain.count > 0 && own != chain.links)
                ret->callee = (own ? own[-1] : chain.links[0]).function;
        if (interval->preempted) {
                ret->kind = interval->throttled ? PTD_WAIT_FOR_CPU_QUOTA : PTD_WAIT_FOR_CPU;
        } else if (was_stopped(analysis, thread, interval)) {
                /* The system call that the stop cut short is not what it waits for. */
                ret->kind = PTD_WAIT_FOR_RESUMPTION;
                ret->system_call = -1;
        } else {
                ret->kind = kind_of_block(ret, &chain);
        }
}

ptd_phrase ptd_system_call_phrase(int64_t number) {
        PTD_AUTO(ptd_freep)
        char *name = number >= 0 && number <= INT32_MAX
                             ? seccomp_syscall_resolve_num_arch(SCMP_ARCH_X86_64, (int) number)
                             : NULL;
        ptd_phrase result = { "" };

        if (name)
                ptd_phrase_append(&result, "%s", name);
        else if (number >= 0)
                ptd_phrase_append(&result, "system call %" PRId64, number);
        return result;
}

ptd_phrase ptd_wait_describe(const ptd_wait *wait) {
        static const char *const verbs[] = {
                [PTD_WAIT_FOR_UNKNOWN] = "blocked",
                [PTD_WAIT_FOR_CPU] = "waiting for a CPU",
                [PTD_WAIT_FOR_CPU_QUOTA] = "throttled by its cgroup's CPU limit",
                [PTD_WAIT_FOR_LOCK] = "waiting for a lock",
                [PTD_WAIT_FOR_DISK] = "waiting for the disk",
                [PTD_WAIT_FOR_TIME] = "sleeping",
                [PTD_WAIT_FOR_RESUMPTION] = PTD_STOPPED_TEXT,
                [PTD_WAIT_FOR_OTHER] = "blocked",
        };
        ptd_phrase result = { "" }, call = ptd_system_call_phrase(wait->system_call);
        /* The kernel's name says little of a futex. */
        const char *how = wait->callee && wait->callee->symbol && (wait->futex || !call.text[0])
                                  ? wait->callee->name
                                  : call.text;

        ptd_phrase_append(&result, "%s", verbs[wait->kind]);
        if (wait->interval->preempted || wait->kind == PTD_WAIT_FOR_RESUMPTION)
                return result;
        if (wait->function && (wait->kind == PTD_WAIT_FOR_LOCK || wait->kind == PTD_WAIT_FOR_TIME))
                how = "";
        if (how[0])
                ptd_phrase_append(&result, " in %s", how);
        if (how[0] && wait->file && wait->file[0] == '/')
                ptd_phrase_append(&result, " on %s", wait->file);
        if (wait->function)
                ptd_phrase_append(&result, how[0] ? ", called by %s" : " in %s",
                                  ptd_short_name(wait->function->name).text);
        return result;
}

ptd_phrase ptd_wait_describe_end(const ptd_wait *wait) {
        const char *verb = wait->interval->record ? "woken" : "held";
        ptd_phrase result = { "" };

        if (wait->other)
                ptd_phrase_append(&result, "%s by thread %" PRId64, verb, wait->other_tid);
        else if (wait->other_pid > 0)
                ptd_phrase_append(&result, "%s by process %" PRId64, verb, wait->other_pid);
        else if (wakers[wait->waker].text)
                ptd_phrase_append(&result, "%s by %s", verb, wakers[wait->waker].text);
        if (wait->other_function)
                ptd_phrase_append(&result, " in %s", ptd_short_name(wait->other_function->name).text);
        return result;
}

ptd_phrase ptd_wait_remarks(const ptd_wait *wait) {
        ptd_phrase result = { "" }, end = ptd_wait_describe_end(wait);

        if (wait->kind == PTD_WAIT_FOR_CPU_QUOTA || wait->kind == PTD_WAIT_FOR_RESUMPTION)
                ptd_phrase_append(&result, ", %s", ptd_wait_describe(wait).text);
        if (wait->system_call >= 0)
                ptd_phrase_append(&result, " in %s", ptd_system_call_phrase(wait->system_call).text);
        if (end.text[0])
                ptd_phrase_append(&result, ", %s", end.text);
        if (wait->interval->until_ns == 0)
                ptd_phrase_append(&result, ", not ended");
        return result;
}

static void chain_json(const ptd_call_chain *chain, ptd_json *json) {
        if (chain->count == 0)
                return;
        ptd_json_begin_array(json, "stack");
        PTD_FOREACH(link, chain->links, chain->count) {
                ptd_json_begin_object(json, NULL);
                ptd_json_address(json, "address", link->address);
                ptd_json_string(json, "function", link->function->name);
                ptd_json_string(json, "module", link->function->module);
                ptd_json_end_object(json);
        }
        ptd_json_end_array(json);
}

void ptd_wait_json(const ptd_analysis *analysis, const ptd_wait *wait, ptd_json *json) {
        const ptd_wait_record *record = wait->interval->record;
        ptd_call_chain chain;

        ptd_json_string(json, "waitingFor", ptd_wait_kind_name(wait->kind));
        ptd_json_bool(json, "ended", wait->interval->until_ns != 0);
        if (wait->system_call >= 0)
                ptd_json_string(json, "systemCall", ptd_system_call_phrase(wait->system_call).text);
        ptd_json_string(json, "file", wait->file);
        ptd_chain_of_wait(analysis, wait->thread, wait->interval, &chain);
        chain_json(&chain, json);
        if (!record && wait->other_tid > 0)
                ptd_json_i64(json, "lockOwner", wait->other_tid);
        if (!record || !wakers[wait->waker].name)
                return;

        ptd_json_begin_object(json, "wokenBy");
        ptd_json_string(json, "kind", wakers[wait->waker].name);
        if (wait->other_tid > 0) {
                ptd_json_i64(json, "pid", wait->other_pid);
                ptd_json_i64(json, "tid", wait->other_tid);
        }
        ptd_json_string(json, "function", wait->other_function ? wait->other_function->name : NULL);
        ptd_waker_read(analysis, record, &chain);
        chain_json(&chain, json);
        ptd_json_end_object(json);
}
