#include "daemon/capture/trigger/slow-breakpoints.h"

#include "daemon/capture/source/sizing.h"

static void publish_returns(const ptd_slow_breakpoints *breakpoints) {
        ptd_slow_settings *settings = ptd_call_timer_settings(breakpoints->timer, breakpoints->index);
        size_t count = 0;

        PTD_FOREACH(item, breakpoints->items, PTD_MAX_BREAKPOINTS)
                if (item->address != item->entry && count < PTD_MAX_RETURN_SITES)
                        settings->return_sites[count++] = item->address;
        while (count < PTD_MAX_RETURN_SITES)
                settings->return_sites[count++] = 0;
        settings->quiet_until_ns[PTD_SLOW_NEW_SITE] = 0;
}

static void remove_item(ptd_timing_breakpoint *item) {
        ptd_event_set_close(&item->events);
        *item = (ptd_timing_breakpoint){ 0 };
}

static ptd_timing_breakpoint *find(const ptd_slow_breakpoints *breakpoints, uint64_t address) {
        PTD_FOREACH(item, breakpoints->items, PTD_MAX_BREAKPOINTS)
                if (item->address == address)
                        return (ptd_timing_breakpoint *) item;
        return NULL;
}

bool ptd_slow_breakpoints_have(const ptd_slow_breakpoints *breakpoints, uint64_t address) {
        return find(breakpoints, address);
}

static int add(ptd_slow_breakpoints *breakpoints, uint64_t address, uint64_t entry, ptd_error *err) {
        const ptd_trigger_context *context = breakpoints->watched->context;
        PTD_AUTO(ptd_scope_close) ptd_scope scope = { 0 };
        ptd_timing_breakpoint *item = find(breakpoints, 0);
        uint64_t id;
        int r;

        if (find(breakpoints, address))
                return 0;
        if (!item)
                return ptd_error_set(err, -EBUSY,
                                     "A CPU has only four breakpoints, and the function's addresses and the "
                                     "places that it is called from have taken them");
        *item = (ptd_timing_breakpoint){ address,
                                         entry,
                                         {
                                                 .attr = ptd_breakpoint_attr(context->rings.clock, address),
                                                 .rings = (ptd_rings *) &context->rings,
                                                 .program = ptd_bpf_program(&breakpoints->timer->bpf,
                                                                            address == entry ? "on_entry"
                                                                                             : "on_return"),
                                                 .enabled = true,
                                         } };
        ptd_raw_state_request(&item->events.attr, PTD_HIT_STACK_BYTES);
        item->events.attr.sig_data = breakpoints->index;
        r = ptd_target_open_scope(context->tracker->target, &scope, &id, err);
        if (r >= 0)
                r = ptd_event_set_attach(&item->events, &scope, context->cpus, PTD_ANY_CPU, err);
        if (r < 0)
                remove_item(item);
        else
                publish_returns(breakpoints);
        return r;
}

int ptd_slow_breakpoints_add_return(ptd_slow_breakpoints *breakpoints, const ptd_running_call *call,
                                    ptd_error *err) {
        return find(breakpoints, call->entry) ? add(breakpoints, call->return_address, call->entry, err) : 0;
}

/* While no process has the function, all stay: the next one may have it at the same address. */
int ptd_slow_breakpoints_place(ptd_slow_breakpoints *breakpoints, ptd_error *err) {
        PTD_AUTO(ptd_map_clear) ptd_map wanted = { 0 };
        int r = 0;

        if (ptd_watched_list_addresses(breakpoints->watched, breakpoints->function, &wanted) < 0)
                return ptd_error_oom(err);
        PTD_FOREACH(item, breakpoints->items, wanted.count > 0 ? PTD_MAX_BREAKPOINTS : 0)
                if (item->address && !ptd_map_find(&wanted, item->entry)) {
                        remove_item(item);
                        publish_returns(breakpoints);
                }
        for (ptd_map_entry *at = ptd_map_next(&wanted, NULL); at && r >= 0; at = ptd_map_next(&wanted, at))
                r = add(breakpoints, at->key, at->key, err);
        return r;
}

bool ptd_slow_breakpoints_hit_function(const ptd_slow_breakpoints *breakpoints,
                                       const ptd_slow_message *message) {
        return ptd_watched_begins_at(breakpoints->watched, breakpoints->function, (pid_t) message->key.pid,
                                     message->call.entry);
}

void ptd_slow_breakpoints_remove(ptd_slow_breakpoints *breakpoints) {
        PTD_FOREACH(item, breakpoints->items, PTD_MAX_BREAKPOINTS)
                remove_item(item);
        publish_returns(breakpoints);
        ptd_call_timer_forget_calls(breakpoints->timer, breakpoints->index);
}

size_t ptd_slow_breakpoints_count(const ptd_slow_breakpoints *breakpoints) {
        size_t count = 0;

        PTD_FOREACH(item, breakpoints->items, PTD_MAX_BREAKPOINTS)
                count += item->address != 0;
        return count;
}
