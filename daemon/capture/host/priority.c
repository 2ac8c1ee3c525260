#include "daemon/capture/host/priority.h"

#include <sched.h>
#include <time.h>

#include "lib/base/units.h"

/* The loop may use a CPU for this long in each period before it has to queue like any other thread. */
#define ALLOWANCE_NS (20 * PTD_NS_PER_MSEC)
#define PERIOD_NS (100 * PTD_NS_PER_MSEC)

static int set_policy(int policy, int rank) {
        return sched_setscheduler(0, policy | SCHED_RESET_ON_FORK, &(struct sched_param){ rank }) < 0
                       ? ptd_errno()
                       : 0;
}

int ptd_priority_raise(void) {
        return set_policy(SCHED_RR, 1);
}

static void begin_period(ptd_priority *priority) {
        priority->since_ns = ptd_now_ns(CLOCK_MONOTONIC);
        priority->since_cpu_ns = ptd_now_ns(CLOCK_THREAD_CPUTIME_ID);
}

static int on_rested(PTD_UNUSED sd_event_source *source, PTD_UNUSED uint64_t usec, void *userdata) {
        ptd_priority *priority = userdata;

        ptd_priority_raise();
        priority->lowered = false;
        begin_period(priority);
        return 0;
}

/* Runs before each turn of the loop. */
static int check(PTD_UNUSED sd_event_source *source, void *userdata) {
        ptd_priority *priority = userdata;

        if (priority->lowered)
                return 0;
        if (ptd_now_ns(CLOCK_THREAD_CPUTIME_ID) - priority->since_cpu_ns > ALLOWANCE_NS) {
                priority->lowered = true;
                set_policy(SCHED_OTHER, 0);
                sd_event_source_set_time_relative(priority->timer, PERIOD_NS / PTD_NS_PER_USEC);
                sd_event_source_set_enabled(priority->timer, SD_EVENT_ONESHOT);
        } else if (ptd_now_ns(CLOCK_MONOTONIC) - priority->since_ns > PERIOD_NS) {
                begin_period(priority);
        }
        return 0;
}

int ptd_priority_manage(ptd_priority *priority, sd_event *event) {
        int r = sd_event_add_time(event, &priority->timer, CLOCK_MONOTONIC, UINT64_MAX, 1000, on_rested,
                                  priority);

        /* This timer never fires. A busy loop would skip any source, but prepares each that is enabled. */
        if (r >= 0)
                r = sd_event_add_time(event, &priority->check, CLOCK_MONOTONIC, UINT64_MAX, 0, on_rested,
                                      priority);
        if (r >= 0)
                r = sd_event_source_set_prepare(priority->check, check);
        if (r >= 0)
                r = ptd_priority_raise();
        if (r < 0)
                ptd_priority_close(priority);
        begin_period(priority);
        return r;
}

void ptd_priority_close(ptd_priority *priority) {
        priority->check = sd_event_source_disable_unref(priority->check);
        priority->timer = sd_event_source_disable_unref(priority->timer);
}
