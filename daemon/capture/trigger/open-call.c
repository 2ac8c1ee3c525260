#include "daemon/capture/trigger/open-call.h"

#include <sys/uio.h>

#include "daemon/capture/host/guarded-call.h"

typedef struct call_query {
        ptd_slow_message message;
        ptd_clock clock;
        uint64_t sp; /* of a thread that sleeps */
} call_query;

static bool read_memory(pid_t pid, uint64_t address, void *to, size_t size) {
        struct iovec local = { to, size }, remote = { (void *) address, size };

        return process_vm_readv(pid, &local, 1, &remote, 1, 0) == (ssize_t) size;
}

/* -ESRCH if the return address is no longer in its place, and -EBUSY if it is and the thread runs. */
static int query_call(void *data) {
        call_query *query = data;
        const ptd_call_key *key = &query->message.key;
        const ptd_running_call *call = &query->message.call;
        PTD_AUTO(ptd_raw_state_clear) ptd_raw_state state = { .pid = key->pid, .tid = call->tid };
        ptd_go_stack stack = { 0 };
        uint64_t word;
        int r;

        if (!ptd_guarded_call_enter(PTD_HAZARD_PROCESS, key->pid))
                return -ETIMEDOUT;
        if ((key->goroutine && !read_memory(key->pid, key->owner, &stack, sizeof(stack))) ||
            !read_memory(key->pid, stack.top + call->slot, &word, sizeof(word)) ||
            word != call->return_address)
                return -ESRCH;
        if (key->goroutine)
                return 0;
        r = ptd_read_sleeping_thread(&query->clock, &state);
        query->sp = state.registers.values[PTD_REGISTER_SP];
        return r;
}

/* The return address stays in memory until something overwrites it, so the stack pointer has the last word.
 */
static ptd_call_presence judge(const ptd_slow_message *message, uint64_t sp) {
        return message->key.goroutine || sp <= (uint64_t) message->call.slot ? PTD_CALL_PRESENT
                                                                             : PTD_CALL_GONE;
}

ptd_call_presence ptd_open_call_check(const ptd_slow_message *message, const ptd_clock *clock,
                                      ptd_thread_probe *probe) {
        static const ptd_guarded_call call = { .run = query_call, .size = sizeof(call_query) };
        PTD_AUTO(ptd_raw_state_clear)
        ptd_raw_state state = { .pid = message->key.pid, .tid = message->call.tid };
        call_query query = { *message, *clock, 0 };
        int r = ptd_guarded_call_run(&call, &query);

        if (r >= 0)
                return judge(message, query.sp);
        if (r != -EBUSY)
                return r == -ESRCH || r == -ENOENT ? PTD_CALL_GONE : PTD_CALL_UNSURE;

        if (!probe->ring)
                ptd_thread_probe_open(probe, clock, state.tid);
        if (!probe->ring || ptd_thread_probe_read(probe, &state) < 0)
                return PTD_CALL_UNSURE;
        ptd_thread_probe_close(probe);
        return judge(message, state.registers.values[PTD_REGISTER_SP]);
}
