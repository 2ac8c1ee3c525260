#include "daemon/recording/yield.h"

#include "daemon/base/log.h"
#include "daemon/base/timer.h"
#include "daemon/recording/attach.h"

/* Nothing announces that another program has closed its events, so the daemon has to try. */
#define RETRY_USEC (500 * PTD_USEC_PER_MSEC)

static int take_back(ptd_manager *manager, ptd_error *err) {
        int r = ptd_capture_take_back(manager->capture, err);

        if (r < 0) {
                ptd_timer_start(manager->take_back, RETRY_USEC);
                return r;
        }

        manager->yielded = false;
        ptd_log(LOG_INFO, "Took the PT unit back");
        ptd_retry_recordings(manager);
        return 0;
}

static int on_retry(PTD_UNUSED sd_event_source *source, PTD_UNUSED uint64_t usec, void *userdata) {
        ptd_error err;

        take_back(userdata, &err);
        return 0;
}

int ptd_yield_init(ptd_manager *manager) {
        return ptd_timer_new(manager->event, CLOCK_MONOTONIC, on_retry, manager, &manager->take_back);
}

void ptd_yield_begin(ptd_manager *manager) {
        manager->n_borrowers++;
        ptd_timer_stop(manager->take_back);
        if (manager->yielded)
                return;

        ptd_capture_yield(manager->capture);
        manager->yielded = true;
        ptd_log(LOG_INFO, "Lent out the PT unit");
}

void ptd_yield_end(ptd_manager *manager) {
        ptd_error err;

        if (--manager->n_borrowers == 0 && !manager->stopping && take_back(manager, &err) < 0)
                ptd_log(LOG_NOTICE, "Cannot take the PT unit back yet: %s", err.message);
}
