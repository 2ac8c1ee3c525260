#include "daemon/recording/yield.h"

#include "daemon/base/log.h"
#include "daemon/base/timer.h"

/* Nothing announces that another program has closed its events, so the daemon has to try. */
#define RETRY_USEC (500 * PTD_USEC_PER_MSEC)

static int take_back(ptd_yield *yield, ptd_error *err) {
        int r = ptd_capture_take_back(yield->registry->context.capture, err);

        if (r < 0) {
                ptd_timer_start(yield->retry, RETRY_USEC);
                return r;
        }

        yield->yielded = false;
        ptd_log_with(LOG_INFO, PTD_LOG_AS(PT_TAKEN_BACK), "Took the PT unit back");
        ptd_registry_retry(yield->registry);
        return 0;
}

static int on_retry(PTD_UNUSED sd_event_source *source, PTD_UNUSED uint64_t usec, void *userdata) {
        ptd_error err;

        take_back(userdata, &err);
        return 0;
}

int ptd_yield_init(ptd_yield *yield, ptd_registry *registry) {
        yield->registry = registry;
        return ptd_timer_new(registry->context.event, CLOCK_MONOTONIC, on_retry, yield, &yield->retry);
}

void ptd_yield_clear(ptd_yield *yield) {
        yield->retry = sd_event_source_disable_unref(yield->retry);
}

void ptd_yield_begin(ptd_yield *yield) {
        yield->n_borrowers++;
        ptd_timer_stop(yield->retry);
        if (yield->yielded)
                return;

        ptd_capture_yield(yield->registry->context.capture);
        yield->yielded = true;
        ptd_log_with(LOG_INFO, PTD_LOG_AS(PT_LENT), "Lent out the PT unit");
}

void ptd_yield_end(ptd_yield *yield) {
        ptd_error err;

        if (--yield->n_borrowers == 0 && yield->retry && take_back(yield, &err) < 0)
                ptd_log(LOG_NOTICE, "Cannot take the PT unit back yet: %s", err.message);
}
