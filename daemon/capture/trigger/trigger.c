#include "daemon/capture/trigger/trigger.h"

#include <asm/perf_regs.h>
#include <linux/hw_breakpoint.h>
#include <signal.h>
#include <stddef.h>

#include "daemon/capture/source/sizing.h"
#include "lib/base/text.h"

/* The signals whose default action is a core dump: QUIT to FPE, SEGV, XCPU, XFSZ and SYS. A handled one is
 * no crash, and neither is being told to stop. */
#define CRASH_FILTER \
        "sa_handler == 0 && ((sig >= 3 && sig <= 8) || sig == 11 || sig == 24 || sig == 25 || sig == 31)"
/* Several threads may fault before the first has taken the process down. */
#define SAME_CRASH_NS PTD_NS_PER_SEC
#define MIN_HOLDOFF_NS (100 * PTD_NS_PER_MSEC)
/* The kernel never throttles a breakpoint, so one with this many stray hits in that time is off as long. */
#define MAX_STRAYS 100
#define MUTE_NS (100 * PTD_NS_PER_MSEC)

/* A sample with TID, TIME, RAW and the user's instruction pointer. */
typedef struct hit_record {
        struct perf_event_header header;
        int32_t pid, tid;
        uint64_t time_ns;
        uint32_t raw_size;
        /* A tracepoint's own record begins with its id. A breakpoint has just these bytes, as zeros. */
        uint16_t tracepoint, flags;
} hit_record;

static struct perf_event_attr hit_attr(const ptd_clock *clock, uint32_t type, uint64_t config) {
        struct perf_event_attr attr = ptd_event_attr(clock, type, config);

        attr.sample_period = 1;
        attr.sample_type |= PERF_SAMPLE_RAW | PERF_SAMPLE_REGS_USER;
        attr.sample_regs_user = 1 << PERF_REG_X86_IP;
        attr.exclude_kernel = type != PERF_TYPE_TRACEPOINT;
        return attr;
}

struct perf_event_attr ptd_breakpoint_attr(const ptd_clock *clock, uint64_t address) {
        struct perf_event_attr attr = hit_attr(clock, PERF_TYPE_BREAKPOINT, 0);

        attr.bp_type = HW_BREAKPOINT_X;
        attr.bp_addr = address;
        attr.bp_len = sizeof(long);
        return attr;
}

/* The address of a function in a region, or 0. */
static uint64_t locate(const ptd_watched_function *function, const ptd_region *region) {
        const ptd_code *code = region->code;

        if (function->offset - region->offset >= region->end - region->start)
                return 0;
        if (function->build_id ? !code->file.build_id || !ptd_streq(code->file.build_id, function->build_id)
                               : !ptd_streq(code->path, function->path))
                return 0;
        return region->start + function->offset - region->offset;
}

static const ptd_watched_function *function_at(const ptd_sentry *sentry, pid_t pid, uint64_t address) {
        const ptd_known_process *process = ptd_map_get(&sentry->tracker->table.by_pid, pid);
        const ptd_region *region = process ? ptd_space_find(&process->space, address) : NULL;

        PTD_FOREACH(function, sentry->functions, sentry->n_functions)
                if (region && locate(function, region) == address)
                        return function;
        return NULL;
}

static ptd_breakpoint *find_breakpoint(ptd_sentry *sentry, uint64_t address) {
        PTD_FOREACH(breakpoint, sentry->breakpoints, PTD_MAX_BREAKPOINTS)
                if (breakpoint->address == address)
                        return breakpoint;
        return NULL;
}

static void update_breakpoints(ptd_sentry *sentry) {
        PTD_FOREACH(breakpoint, sentry->breakpoints, PTD_MAX_BREAKPOINTS)
                ptd_tap_enable(&breakpoint->tap, !sentry->holdoff_timer && !breakpoint->mute_timer);
}

static int on_rest_over(sd_event_source *source, PTD_UNUSED uint64_t usec, void *userdata) {
        ptd_sentry *sentry = userdata;

        if (source == sentry->holdoff_timer)
                sentry->holdoff_timer = NULL;
        PTD_FOREACH(breakpoint, sentry->breakpoints, PTD_MAX_BREAKPOINTS)
                if (source == breakpoint->mute_timer)
                        breakpoint->mute_timer = NULL;
        sd_event_source_disable_unref(source);
        update_breakpoints(sentry);
        return 0;
}

static void rest(ptd_sentry *sentry, sd_event_source **timer, uint64_t length_ns) {
        sd_event_add_time_relative(sentry->rings.event, timer, CLOCK_MONOTONIC, length_ns / PTD_NS_PER_USEC,
                                   1000, on_rest_over, sentry);
        update_breakpoints(sentry);
}

static void on_stray(ptd_sentry *sentry, const ptd_trigger_record *hit) {
        ptd_breakpoint *breakpoint = hit->address ? find_breakpoint(sentry, hit->address) : NULL;

        if (!breakpoint || breakpoint->mute_timer)
                return;
        if (hit->time_ns > breakpoint->strays_from_ns + MUTE_NS) {
                breakpoint->strays_from_ns = hit->time_ns;
                breakpoint->n_strays = 0;
        }
        if (++breakpoint->n_strays >= MAX_STRAYS)
                rest(sentry, &breakpoint->mute_timer, MUTE_NS);
}

static void on_breakpoint(ptd_sentry *sentry, ptd_trigger_record *trigger) {
        const ptd_watched_function *function;

        if (sentry->holdoff_timer)
                return;
        if (!function_at(sentry, trigger->pid, trigger->address))
                ptd_tracker_drain(sentry->tracker);
        function = function_at(sentry, trigger->pid, trigger->address);
        if (!function) {
                on_stray(sentry, trigger);
                return;
        }

        trigger->kind = "function";
        trigger->reason = function->name;
        rest(sentry, &sentry->holdoff_timer, sentry->holdoff_ns);
        sentry->on_fire(trigger, sentry->cpu, sentry->userdata);
}

static void on_death(ptd_sentry *sentry, const ptd_trigger_record *trigger) {
        const ptd_pids *only = ptd_target_filter(sentry->tracker->target);

        if (only && !ptd_pids_contain(only, trigger->pid))
                return;
        if (trigger->pid == sentry->crashed_pid && trigger->time_ns < sentry->crashed_ns + SAME_CRASH_NS)
                return;
        sentry->crashed_pid = trigger->pid;
        sentry->crashed_ns = trigger->time_ns;
        sentry->on_fire(trigger, sentry->cpu, sentry->userdata);
}

static void on_signal(ptd_sentry *sentry, ptd_trigger_record *trigger, int signal) {
        char reason[32];

        snprintf(reason, sizeof(reason), "SIG%s", sigabbrev_np(signal) ?: "?");
        trigger->kind = "crash";
        trigger->reason = reason;
        trigger->signal = signal;
        on_death(sentry, trigger);
        trigger->reason = NULL;
}

/* The killer runs in whichever task needed memory, so this hears of every victim on the host. */
static void on_oom_kill(ptd_sentry *sentry, uint64_t time_ns, pid_t victim) {
        ptd_tracker *tracker = sentry->tracker;
        const ptd_known_thread *thread;
        pid_t pid;

        ptd_tracker_drain(tracker);
        thread = ptd_map_get(&tracker->table.by_tid, victim);
        pid = thread ? thread->process->pid : ptd_process_of(victim);
        if (thread ? thread->exit_ns && thread->exit_ns + SAME_CRASH_NS < time_ns
                   : pid < 0 || !ptd_target_covers(tracker->target, pid))
                return;
        on_death(sentry, &(ptd_trigger_record){
                                 .kind = "oom",
                                 .reason = "killed for lack of memory",
                                 .pid = pid,
                                 .tid = victim,
                                 .signal = SIGKILL,
                                 .time_ns = time_ns,
                         });
}

/* False if the hit is not of that tracepoint. */
static bool read_field(const hit_record *hit, const ptd_tracepoint *tracepoint, int32_t *ret) {
        size_t offset = offsetof(hit_record, tracepoint) + tracepoint->field_offset;

        if (hit->tracepoint != tracepoint->id || offset + sizeof(*ret) > hit->header.size)
                return false;
        memcpy(ret, (const uint8_t *) hit + offset, sizeof(*ret));
        return true;
}

static void on_hit(ptd_sentry *sentry, const hit_record *hit) {
        size_t registers = offsetof(hit_record, tracepoint) + hit->raw_size;
        ptd_trigger_record trigger = { .pid = hit->pid, .tid = hit->tid, .time_ns = hit->time_ns };
        int32_t field;

        /* The registers follow a word that names their ABI, and a kernel thread has none. */
        if (hit->header.size >= registers + 2 * sizeof(uint64_t))
                memcpy(&trigger.address, (const uint8_t *) hit + registers + sizeof(uint64_t),
                       sizeof(uint64_t));

        if (hit->tracepoint == 0)
                on_breakpoint(sentry, &trigger);
        else if (read_field(hit, &sentry->tracepoints.signal_deliver, &field))
                on_signal(sentry, &trigger, field);
        else if (read_field(hit, &sentry->tracepoints.oom_mark_victim, &field))
                on_oom_kill(sentry, hit->time_ns, field);
}

static int on_records(PTD_UNUSED sd_event_source *source, PTD_UNUSED int fd, PTD_UNUSED uint32_t events,
                      void *userdata) {
        uint64_t buffer[PTD_RECORD_MAX_BYTES / sizeof(uint64_t)];
        struct perf_event_header *record = (void *) buffer;
        ptd_sentry *sentry = userdata;

        PTD_FOREACH(ring, sentry->rings.by_cpu, sentry->rings.count) {
                size_t pending = ptd_ring_pending_bytes(ring);

                sentry->cpu = ring - sentry->rings.by_cpu;
                for (size_t taken = 0; taken < pending && ptd_ring_peek(ring, 0, record);
                     taken += record->size) {
                        ptd_ring_consume(ring, record->size);
                        if (record->type == PERF_RECORD_SAMPLE && record->size >= sizeof(hit_record))
                                on_hit(sentry, (const hit_record *) buffer);
                }
        }
        return 0;
}

static int copy_functions(ptd_sentry *sentry, const ptd_recorder_options *options) {
        PTD_FOREACH(given, options->functions, options->n_functions) {
                ptd_watched_function *function = PTD_APPEND(sentry->functions, sentry->n_functions);

                if (!function || ptd_set_string(&function->name, given->name ?: "") < 0 ||
                    ptd_set_string(&function->path, given->path ?: "") < 0 ||
                    ptd_set_string(&function->build_id, given->build_id) < 0)
                        return -ENOMEM;
                function->offset = given->offset;
        }
        return 0;
}

int ptd_sentry_init(ptd_sentry *sentry, const ptd_recorder_options *options,
                    const ptd_tracepoints *tracepoints, ptd_error *err) {
        ptd_tap tap = { .rings = &sentry->rings, .enabled = true, .thorough = true };
        const ptd_clock *clock = sentry->rings.clock;

        if (!ptd_sentry_wanted(options))
                return 0;
        if (options->on_crash && !tracepoints->signal_deliver.id)
                return ptd_error_set(err, -EOPNOTSUPP, PTD_NO_TRACEPOINT);

        sentry->tracepoints = *tracepoints;
        sentry->rings.kind = "triggers";
        sentry->rings.size = PTD_TRIGGER_RING_BYTES;
        sentry->rings.handler = on_records;
        sentry->rings.userdata = sentry;
        sentry->rings.priority = SD_EVENT_PRIORITY_IMPORTANT - 10;
        sentry->holdoff_ns = PTD_MAX(options->function_holdoff_ns, MIN_HOLDOFF_NS);

        if (options->on_crash) {
                sentry->signals = tap;
                sentry->signals.attr = hit_attr(clock, PERF_TYPE_TRACEPOINT, tracepoints->signal_deliver.id);
                sentry->signals.filter = CRASH_FILTER;
        }
        if (options->on_crash && tracepoints->oom_mark_victim.id) {
                sentry->oom_kills = tap;
                sentry->oom_kills.attr =
                        hit_attr(clock, PERF_TYPE_TRACEPOINT, tracepoints->oom_mark_victim.id);
        }
        return copy_functions(sentry, options) < 0 ? ptd_error_oom(err) : 0;
}

static void remove_breakpoint(ptd_breakpoint *breakpoint) {
        sd_event_source_disable_unref(breakpoint->mute_timer);
        ptd_tap_close(&breakpoint->tap);
        *breakpoint = (ptd_breakpoint){ 0 };
}

int ptd_sentry_attach(ptd_sentry *sentry, const ptd_scope *scope, int cpu, ptd_error *err) {
        int r;

        if (!sentry->rings.handler)
                return 0;
        /* There may be no debug register for a new event beside the old, so they are placed afresh. */
        PTD_FOREACH(breakpoint, sentry->breakpoints, PTD_MAX_BREAKPOINTS)
                remove_breakpoint(breakpoint);

        r = ptd_rings_open(&sentry->rings, sentry->cpus, err);
        if (r >= 0)
                r = ptd_tap_attach(&sentry->signals, scope, sentry->cpus, cpu, err);
        if (r >= 0)
                r = ptd_tap_attach(&sentry->oom_kills, &(ptd_scope){ .kind = PTD_SCOPE_ALL }, sentry->cpus,
                                   cpu, err);
        return r;
}

void ptd_sentry_close(ptd_sentry *sentry) {
        sd_event_source_disable_unref(sentry->holdoff_timer);
        PTD_FOREACH(breakpoint, sentry->breakpoints, PTD_MAX_BREAKPOINTS)
                remove_breakpoint(breakpoint);
        ptd_tap_close(&sentry->signals);
        ptd_tap_close(&sentry->oom_kills);
        ptd_rings_close(&sentry->rings);
        PTD_FOREACH(function, sentry->functions, sentry->n_functions) {
                free(function->name);
                free(function->path);
                free(function->build_id);
        }
        free(sentry->functions);
}

static int list_addresses(const ptd_sentry *sentry, ptd_map *addresses) {
        PTD_MAP_FOREACH(ptd_known_process, process, &sentry->tracker->table.by_pid)
                PTD_FOREACH(region, process->space.live, process->exit_ns ? 0 : process->space.n_live)
                        PTD_FOREACH(function, sentry->functions, sentry->n_functions) {
                                uint64_t address = locate(function, region);

                                if (address && !ptd_map_ensure(addresses, address))
                                        return -ENOMEM;
                        }
        return 0;
}

/* One that no live process needs stays until its register is wanted: the next process may use the address.
 */
static ptd_breakpoint *make_room(ptd_sentry *sentry, const ptd_map *wanted) {
        PTD_FOREACH(breakpoint, sentry->breakpoints, find_breakpoint(sentry, 0) ? 0 : PTD_MAX_BREAKPOINTS)
                if (!ptd_map_find(wanted, breakpoint->address))
                        remove_breakpoint(breakpoint);
        return find_breakpoint(sentry, 0);
}

static int set_breakpoint(ptd_sentry *sentry, ptd_breakpoint *breakpoint, uint64_t address, ptd_error *err) {
        PTD_AUTO(ptd_scope_close) ptd_scope scope = { 0 };
        uint64_t id;
        int r;

        breakpoint->address = address;
        breakpoint->tap = (ptd_tap){
                .attr = ptd_breakpoint_attr(sentry->rings.clock, address),
                .rings = &sentry->rings,
                .enabled = !sentry->holdoff_timer,
        };
        r = ptd_target_open_scope(sentry->tracker->target, &scope, &id, err);
        if (r >= 0)
                r = ptd_tap_attach(&breakpoint->tap, &scope, sentry->cpus, PTD_ANY_CPU, err);
        if (r < 0)
                remove_breakpoint(breakpoint);
        return r;
}

int ptd_sentry_place_breakpoints(ptd_sentry *sentry, ptd_error *err) {
        PTD_AUTO(ptd_map_clear) ptd_map wanted = { 0 };

        if (sentry->n_functions == 0)
                return 0;
        if (list_addresses(sentry, &wanted) < 0)
                return ptd_error_oom(err);

        for (ptd_map_entry *at = ptd_map_next(&wanted, NULL); at; at = ptd_map_next(&wanted, at)) {
                ptd_breakpoint *breakpoint;
                int r;

                if (find_breakpoint(sentry, at->key))
                        continue;
                breakpoint = make_room(sentry, &wanted);
                if (!breakpoint)
                        return ptd_error_set(
                                err, -EBUSY,
                                "The functions to trigger on lie at %zu addresses, but a CPU has only "
                                "four breakpoints; name fewer, or record fewer processes",
                                wanted.count);
                r = set_breakpoint(sentry, breakpoint, at->key, err);
                if (r < 0)
                        return r;
        }
        return 0;
}

size_t ptd_sentry_count_breakpoints(const ptd_sentry *sentry) {
        size_t count = 0;

        PTD_FOREACH(breakpoint, sentry->breakpoints, PTD_MAX_BREAKPOINTS)
                count += breakpoint->address != 0;
        return count;
}
