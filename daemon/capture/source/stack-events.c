#include "daemon/capture/source/stack-events.h"

/* A wait's record begins like a sample, so that one reader serves a ring that has both. */
static ptd_event_set output_set(ptd_rings *rings, const ptd_event_set *timers) {
        struct perf_event_attr attr =
                ptd_event_attr(rings->clock, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_BPF_OUTPUT);

        attr.sample_period = 1;
        attr.sample_type |= PERF_SAMPLE_IP | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_RAW;
        attr.sample_max_stack = timers ? timers->attr.sample_max_stack : 0;
        attr.exclude_callchain_kernel = true;
        attr.exclude_callchain_user = !timers;
        return (ptd_event_set){ .attr = attr, .rings = rings, .enabled = true };
}

static void give_program(const ptd_stack_events *events, ptd_event_set *set, const char *name) {
        set->program = ptd_bpf_program(&events->programs->bpf, name);
        set->attr.sig_data = events->slot;
}

int ptd_stack_events_init(ptd_stack_events *events, ptd_stack_programs *programs, ptd_rings *rings,
                          ptd_event_set *timers, ptd_error *err) {
        struct perf_event_attr attr =
                ptd_event_attr(rings->clock, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES);
        int slot;

        if (!programs->bpf.object || rings->size < PTD_STACK_RING_MIN_BYTES)
                return 0;
        slot = ptd_stack_programs_take_slot(programs, err);
        if (slot < 0)
                return slot == -EBUSY ? 0 : slot;
        *events = (ptd_stack_events){ .programs = programs, .slot = slot };

        if (timers) {
                events->outputs[PTD_OUTPUT_SAMPLES] = output_set(rings, timers);
                /* The program finds where a thread entered the kernel. */
                timers->attr.exclude_kernel = false;
                give_program(events, timers, "on_sample");
        }
        if (ptd_bpf_sees_same_pids()) {
                attr.sample_period = 1;
                attr.exclude_kernel = false;
                events->outputs[PTD_OUTPUT_WAITS] = output_set(rings, NULL);
                events->switch_outs = (ptd_event_set){ .attr = attr, .rings = rings };
                give_program(events, &events->switch_outs, "on_switch_out");
        }
        return 0;
}

/* Anything may be running when a thread is woken, so the outputs are the CPUs' own. They record nothing
 * themselves. */
int ptd_stack_events_attach(ptd_stack_events *events, const ptd_scope *scope, const ptd_cpus *cpus, int cpu,
                            ptd_error *err) {
        for (unsigned output = 0; output < PTD_N_OUTPUTS; output++) {
                ptd_event_set *set = &events->outputs[output];
                int r = ptd_event_set_attach(set, &(ptd_scope){ .kind = PTD_SCOPE_ALL }, cpus, cpu, err);

                if (r < 0)
                        return r;
                PTD_FOREACH(event, set->events, set->n_events) {
                        r = ptd_stack_programs_set_output(events->programs, events->slot, output, event->cpu,
                                                          event->fd);
                        if (r < 0)
                                return ptd_error_set(err, r, "Cannot give a ring to ptd's BPF programs: %m");
                }
        }
        return ptd_event_set_attach(&events->switch_outs, scope, cpus, cpu, err);
}

void ptd_stack_events_enable(ptd_stack_events *events, bool enable) {
        ptd_event_set_enable(&events->switch_outs, enable);
}

void ptd_stack_events_close(ptd_stack_events *events) {
        ptd_event_set_close(&events->switch_outs);
        PTD_FOREACH(set, events->outputs, PTD_N_OUTPUTS)
                ptd_event_set_close(set);
        if (events->programs)
                ptd_stack_programs_free_slot(PTD_STEAL(events->programs), events->slot);
}
