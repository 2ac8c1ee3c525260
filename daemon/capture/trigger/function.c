#include "daemon/capture/trigger/function.h"

#include <linux/hw_breakpoint.h>

#include "daemon/capture/source/sizing.h"

#define MIN_HOLDOFF_NS (100 * PTD_NS_PER_MSEC)
/* The kernel never throttles a breakpoint, so one with this many stray hits in that time is off as long. */
#define MAX_STRAYS 100
#define MUTE_NS (100 * PTD_NS_PER_MSEC)

struct perf_event_attr ptd_breakpoint_attr(const ptd_clock *clock, uint64_t address) {
        struct perf_event_attr attr = ptd_hit_attr(clock, PERF_TYPE_BREAKPOINT, 0, 0);

        attr.bp_type = HW_BREAKPOINT_X;
        attr.bp_addr = address;
        attr.bp_len = sizeof(long);
        return attr;
}

static const ptd_watched_function *function_at(const ptd_function_trigger *watch, pid_t pid,
                                               uint64_t address) {
        PTD_FOREACH(function, watch->watched->functions, watch->watched->n_functions)
                if (!function->spec.slow_ns && ptd_watched_begins_at(watch->watched, function, pid, address))
                        return function;
        return NULL;
}

static ptd_breakpoint *find_breakpoint(ptd_function_trigger *watch, uint64_t address) {
        PTD_FOREACH(breakpoint, watch->breakpoints, PTD_MAX_BREAKPOINTS)
                if (breakpoint->address == address)
                        return breakpoint;
        return NULL;
}

static void update_breakpoints(ptd_function_trigger *watch) {
        PTD_FOREACH(breakpoint, watch->breakpoints, PTD_MAX_BREAKPOINTS)
                ptd_event_set_enable(&breakpoint->events, !watch->holdoff_timer && !breakpoint->mute_timer);
}

static int on_rest_over(sd_event_source *source, PTD_UNUSED uint64_t usec, void *userdata) {
        ptd_function_trigger *watch = userdata;

        if (source == watch->holdoff_timer)
                watch->holdoff_timer = NULL;
        PTD_FOREACH(breakpoint, watch->breakpoints, PTD_MAX_BREAKPOINTS)
                if (source == breakpoint->mute_timer)
                        breakpoint->mute_timer = NULL;
        sd_event_source_disable_unref(source);
        update_breakpoints(watch);
        return 0;
}

static void rest(ptd_function_trigger *watch, sd_event_source **timer, uint64_t length_ns) {
        sd_event_add_time_relative(watch->context->rings.event, timer, CLOCK_MONOTONIC,
                                   length_ns / PTD_NS_PER_USEC, 1000, on_rest_over, watch);
        update_breakpoints(watch);
}

static void count_strays(ptd_function_trigger *watch, ptd_breakpoint *breakpoint, uint64_t count,
                         uint64_t time_ns) {
        watch->last_stray = breakpoint;
        if (!breakpoint || !breakpoint->address || breakpoint->mute_timer)
                return;
        if (time_ns > breakpoint->strays_from_ns + MUTE_NS) {
                breakpoint->strays_from_ns = time_ns;
                breakpoint->n_strays = 0;
        }
        breakpoint->n_strays += PTD_MIN(count, MAX_STRAYS);
        if (breakpoint->n_strays >= MAX_STRAYS)
                rest(watch, &breakpoint->mute_timer, MUTE_NS);
}

/* A hit has a stack, so the ring holds only a few. */
void ptd_function_trigger_on_loss(ptd_function_trigger *watch, uint64_t count) {
        if (watch->last_stray)
                count_strays(watch, watch->last_stray, count, watch->last_stray->strays_from_ns);
}

void ptd_function_trigger_on_hit(ptd_function_trigger *watch, const ptd_hit *hit) {
        ptd_trigger_record trigger = ptd_hit_describe(hit, PTD_TRIGGER_FUNCTION);
        const ptd_watched_function *function;

        if (watch->holdoff_timer)
                return;
        if (!function_at(watch, hit->pid, hit->address))
                ptd_tracker_drain(watch->context->tracker);
        function = function_at(watch, hit->pid, hit->address);
        if (!function) {
                count_strays(watch, find_breakpoint(watch, hit->address), 1, hit->time_ns);
                return;
        }

        watch->last_stray = NULL;
        trigger.reason = function->spec.name;
        rest(watch, &watch->holdoff_timer, watch->holdoff_ns);
        ptd_hit_fire(watch->context, hit, &trigger);
}

void ptd_function_trigger_init(ptd_function_trigger *watch, ptd_trigger_context *context,
                               ptd_watched *watched, const ptd_recorder_options *options) {
        watch->context = context;
        watch->watched = watched;
        watch->holdoff_ns = PTD_MAX(options->function_holdoff_ns, MIN_HOLDOFF_NS);
}

static void remove_breakpoint(ptd_breakpoint *breakpoint) {
        sd_event_source_disable_unref(breakpoint->mute_timer);
        ptd_event_set_close(&breakpoint->events);
        *breakpoint = (ptd_breakpoint){ 0 };
}

void ptd_function_trigger_remove_breakpoints(ptd_function_trigger *watch) {
        PTD_FOREACH(breakpoint, watch->breakpoints, PTD_MAX_BREAKPOINTS)
                remove_breakpoint(breakpoint);
}

void ptd_function_trigger_close(ptd_function_trigger *watch) {
        sd_event_source_disable_unref(watch->holdoff_timer);
        ptd_function_trigger_remove_breakpoints(watch);
}

static int list_addresses(const ptd_function_trigger *watch, ptd_map *addresses) {
        PTD_FOREACH(function, watch->watched->functions, watch->watched->n_functions)
                if (!function->spec.slow_ns &&
                    ptd_watched_list_addresses(watch->watched, function, addresses) < 0)
                        return -ENOMEM;
        return 0;
}

/* One that no live process needs stays until its register is wanted: the next process may use the address.
 */
static ptd_breakpoint *make_room(ptd_function_trigger *watch, const ptd_map *wanted) {
        PTD_FOREACH(breakpoint, watch->breakpoints, find_breakpoint(watch, 0) ? 0 : PTD_MAX_BREAKPOINTS)
                if (!ptd_map_find(wanted, breakpoint->address))
                        remove_breakpoint(breakpoint);
        return find_breakpoint(watch, 0);
}

static int set_breakpoint(ptd_function_trigger *watch, ptd_breakpoint *breakpoint, uint64_t address,
                          ptd_error *err) {
        PTD_AUTO(ptd_scope_close) ptd_scope scope = { 0 };
        uint64_t id;
        int r;

        breakpoint->address = address;
        breakpoint->events = (ptd_event_set){
                .attr = ptd_breakpoint_attr(watch->context->rings.clock, address),
                .rings = &watch->context->rings,
                .enabled = !watch->holdoff_timer,
        };
        ptd_raw_state_request(&breakpoint->events.attr, PTD_HIT_STACK_BYTES);
        r = ptd_target_open_scope(watch->context->tracker->target, &scope, &id, err);
        if (r >= 0)
                r = ptd_event_set_attach(&breakpoint->events, &scope, watch->context->cpus, PTD_ANY_CPU,
                                         err);
        if (r < 0)
                remove_breakpoint(breakpoint);
        return r;
}

static int place(ptd_function_trigger *watch, const ptd_map *wanted, uint64_t address, ptd_error *err) {
        ptd_breakpoint *breakpoint;

        if (find_breakpoint(watch, address))
                return 0;
        breakpoint = make_room(watch, wanted);
        if (!breakpoint)
                return ptd_error_set(err, -EBUSY,
                                     "The functions to trigger on lie at %zu addresses, but a CPU has only "
                                     "four breakpoints; name fewer, or record fewer processes",
                                     wanted->count);
        return set_breakpoint(watch, breakpoint, address, err);
}

int ptd_function_trigger_place(ptd_function_trigger *watch, ptd_error *err) {
        PTD_AUTO(ptd_map_clear) ptd_map wanted = { 0 };
        ptd_error failure = { 0 };

        if (!watch->watched || watch->watched->n_functions == 0)
                return 0;
        if (list_addresses(watch, &wanted) < 0)
                return ptd_error_oom(err);

        PTD_FOREACH(function, watch->watched->functions, watch->watched->n_functions)
                if (!function->spec.slow_ns)
                        function->obstacle.code = 0;
        for (ptd_map_entry *at = ptd_map_next(&wanted, NULL); at; at = ptd_map_next(&wanted, at))
                if (place(watch, &wanted, at->key, &failure) < 0)
                        ((ptd_watched_function *) at->pointer)->obstacle = failure;
        return failure.code < 0 ? ptd_error_set(err, failure.code, "%s", failure.message) : 0;
}

size_t ptd_function_trigger_count_breakpoints(const ptd_function_trigger *watch) {
        size_t count = 0;

        PTD_FOREACH(breakpoint, watch->breakpoints, PTD_MAX_BREAKPOINTS)
                count += breakpoint->address != 0;
        return count;
}
