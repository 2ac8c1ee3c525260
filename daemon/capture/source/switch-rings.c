#include "daemon/capture/source/switch-rings.h"

#include "daemon/capture/perf/copy.h"

/* It repeats until the event loop has disarmed it. */
#define OCCUPANT_PERIOD_NS (500 * PTD_NS_PER_USEC)
/* The longest record, with a LOST record. */
#define SWITCH_MAX_BYTES 128

void ptd_switch_rings_init(ptd_switch_rings *rings, ptd_rings settings, bool name_occupants) {
        struct perf_event_attr timer =
                ptd_event_attr(settings.clock, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK);

        *rings = (ptd_switch_rings){
                .rings = settings,
                .switches = { .attr = ptd_dummy_attr(settings.clock), .rings = &rings->rings },
        };
        rings->rings.kind = "switches";
        rings->switches.attr.context_switch = true;

        /* It must fire wherever the thread is. */
        timer.sample_period = OCCUPANT_PERIOD_NS;
        timer.exclude_kernel = false;
        timer.wakeup_events = 1;
        if (name_occupants)
                rings->occupants = (ptd_event_set){ .attr = timer, .rings = &rings->rings };
}

int ptd_switch_rings_attach(ptd_switch_rings *rings, const ptd_scope *scope, const ptd_cpus *cpus, int cpu,
                            ptd_error *err) {
        int r = ptd_rings_open(&rings->rings, cpus, err);

        if (r >= 0)
                r = ptd_event_set_attach(&rings->switches, scope, cpus, cpu, err);
        if (r >= 0)
                r = ptd_stack_events_attach(&rings->stacks, scope, cpus, cpu, err);
        return r < 0 ? r : ptd_event_set_attach(&rings->occupants, scope, cpus, cpu, err);
}

void ptd_switch_rings_close(ptd_switch_rings *rings) {
        ptd_event_set_close(&rings->switches);
        ptd_event_set_close(&rings->occupants);
        ptd_stack_events_close(&rings->stacks);
        ptd_rings_close(&rings->rings);
}

void ptd_switch_rings_stop(ptd_switch_rings *rings, ptd_stop reason) {
        if (reason == PTD_STOP_COPY)
                return;
        ptd_rings_pause(&rings->rings, true);
        ptd_event_set_disarm(&rings->occupants);
        /* Paused rings only drop what comes. A pause may be long, so it should cost the target nothing. */
        if (reason == PTD_STOP_PAUSE) {
                ptd_event_set_enable(&rings->switches, false);
                ptd_stack_events_enable(&rings->stacks, false);
        }
}

void ptd_switch_rings_run(ptd_switch_rings *rings) {
        ptd_rings_pause(&rings->rings, false);
        ptd_event_set_enable(&rings->switches, true);
        ptd_stack_events_enable(&rings->stacks, true);
        ptd_event_set_arm(&rings->occupants);
}

void ptd_switch_rings_align(ptd_switch_rings *rings, bool stopped) {
        ptd_rings_pause(&rings->rings, stopped);
        if (!stopped)
                ptd_event_set_arm(&rings->occupants);
}

int ptd_switch_rings_prepare_copy(const ptd_switch_rings *rings, ptd_bundle *bundle) {
        for (size_t id = 0; id < rings->rings.count; id++) {
                ptd_cpu *cpu;

                if (!rings->rings.by_cpu[id].header)
                        continue;
                cpu = PTD_APPEND(bundle->cpus, bundle->n_cpus);
                if (!cpu || ptd_copy_reserve(&cpu->switches, rings->rings.by_cpu[id].size) < 0)
                        return -ENOMEM;
                cpu->id = id;
        }
        return 0;
}

void ptd_switch_rings_copy(const ptd_switch_rings *rings, ptd_bundle *bundle) {
        size_t max_bytes = SWITCH_MAX_BYTES + (rings->stacks.programs ? PTD_WAIT_MAX_BYTES : 0);

        PTD_FOREACH(cpu, bundle->cpus, bundle->n_cpus)
                ptd_copy_trim(&cpu->switches,
                              ptd_ring_copy(&rings->rings.by_cpu[cpu->id], max_bytes,
                                            (uint8_t *) cpu->switches.data, &cpu->switches_wrapped));
}
