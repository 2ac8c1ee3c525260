/* An event set on this thread, with the kernel's own events. */
#include <time.h>

#include "daemon/capture/perf/event-set.h"
#include "lib/base/units.h"
#include "tests/unit/unit.h"

#define PERIOD_NS PTD_NS_PER_MSEC

/* Computes for many periods, lets the loop hear of it, and returns the bytes that came into the rings. */
static uint64_t compute(const ptd_rings *rings) {
        uint64_t until_ns = ptd_now_ns(CLOCK_THREAD_CPUTIME_ID) + 20 * PERIOD_NS, bytes = 0;

        PTD_FOREACH(ring, rings->by_cpu, rings->count)
                bytes += ring->header ? ring->header->data_head : 0;
        while (ptd_now_ns(CLOCK_THREAD_CPUTIME_ID) < until_ns)
                for (volatile int i = 0; i < 100000; i++)
                        continue;
        while (sd_event_run(rings->event, 0) > 0)
                continue;
        PTD_FOREACH(ring, rings->by_cpu, rings->count)
                bytes -= ring->header ? ring->header->data_head : 0;
        return bytes;
}

static void check_arming(ptd_event_set *set) {
        CHECK_EQUAL(compute(set->rings), 0);
        for (int round = 0; round < 2; round++) {
                size_t n_sampling = 0;

                ptd_event_set_arm(set);
                CHECK(compute(set->rings) > 0);
                /* The thread may move, but each CPU's event ends in the first turn that it samples in. */
                while (n_sampling < set->n_events && compute(set->rings) > 0)
                        n_sampling++;
                CHECK(n_sampling < set->n_events);
        }
        ptd_event_set_arm(set);
        ptd_event_set_disarm(set);
        CHECK_EQUAL(compute(set->rings), 0);
}

TEST(an_armed_tap_stops_once_the_loop_has_heard_of_a_sample) {
        ptd_clock clock = { 0 };
        ptd_budget budget = { .limit_bytes = UINT64_MAX };
        ptd_rings rings = { .size = PTD_PAGE_BYTES, .budget = &budget, .clock = &clock };
        ptd_event_set set = { .attr = ptd_event_attr(&clock, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK),
                              .rings = &rings };
        ptd_scope self = { .kind = PTD_SCOPE_THREADS, .ids = &(ptd_pids){ &(pid_t){ gettid() }, 1 } };
        ptd_cpus cpus = { 0 };
        ptd_error err;

        set.attr.sample_period = PERIOD_NS;
        set.attr.wakeup_events = 1;
        REQUIRE(ptd_cpus_read(&cpus) >= 0 && sd_event_new(&rings.event) >= 0);
        if (ptd_rings_open(&rings, &cpus, &err) < 0) {
                printf("# skipped: %s\n", err.message);
        } else {
                CHECK_EQUAL(ptd_event_set_attach(&set, &self, &cpus, PTD_ANY_CPU, NULL), 0);
                check_arming(&set);
        }
        ptd_event_set_close(&set);
        ptd_rings_close(&rings);
        sd_event_unref(rings.event);
        free(cpus.online);
}
