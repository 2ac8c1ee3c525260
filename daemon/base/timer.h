/* One-shot timers that cost no wake-up while they are off. */
#pragma once

#include <systemd/sd-event.h>

#define PTD_USEC_PER_MSEC UINT64_C(1000)
#define PTD_USEC_PER_SEC UINT64_C(1000000)

static inline int ptd_timer_new(sd_event *event, clockid_t clock, sd_event_time_handler_t handler,
                                void *userdata, sd_event_source **ret) {
        int r = sd_event_add_time(event, ret, clock, UINT64_MAX, PTD_USEC_PER_MSEC, handler, userdata);

        return r < 0 ? r : sd_event_source_set_enabled(*ret, SD_EVENT_OFF);
}

static inline void ptd_timer_start(sd_event_source *timer, uint64_t delay_usec) {
        sd_event_source_set_time_relative(timer, delay_usec);
        sd_event_source_set_enabled(timer, SD_EVENT_ONESHOT);
}

static inline void ptd_timer_stop(sd_event_source *timer) {
        sd_event_source_set_enabled(timer, SD_EVENT_OFF);
}
