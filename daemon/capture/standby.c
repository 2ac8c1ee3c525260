#include "daemon/capture/standby.h"

#include "daemon/capture/recorder.h"

struct ptd_standby {
        ptd_crash_feed *feed;
        ptd_crash_listener listener; /* keeps the hooks attached */
        int event_fd; /* the kernel waits for an RCU grace period when the first event is opened */
};

ptd_standby *ptd_standby_new(ptd_capture *capture, bool uses_pt) {
        /* No process has the id 0. */
        static const uint64_t nobody = PTD_WATCH_PROCESS;
        struct perf_event_attr attr = ptd_dummy_attr(&(ptd_clock){ 0 });
        ptd_standby *standby = calloc(1, sizeof(*standby));

        if (!standby)
                return NULL;
        standby->feed = &capture->crashes;
        standby->event_fd =
                ptd_event_open(&attr, &(ptd_scope){ .kind = PTD_SCOPE_THREADS }, 0, PTD_ANY_CPU, NULL);
        if (ptd_crash_feed_load(standby->feed, NULL) >= 0)
                ptd_crash_feed_listen(standby->feed, &standby->listener, &nobody, 1, NULL);
        ptd_stack_programs_load(&capture->stacks, NULL);
        if (uses_pt && capture->pt.pmu.present)
                ptd_code_watch_start(&capture->code_watch, capture->event, NULL);
        return standby;
}

void ptd_standby_free(ptd_standby *standby) {
        if (!standby)
                return;
        if (standby->listener.n_keys > 0)
                ptd_crash_feed_listen(standby->feed, &standby->listener, NULL, 0, NULL);
        if (standby->event_fd >= 0)
                ptd_event_close(standby->event_fd);
        free(standby);
}
