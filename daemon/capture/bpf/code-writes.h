/* The host's one copy of code-writes.bpf.c. */
#pragma once

#include <systemd/sd-event.h>

#include "daemon/capture/bpf/code-writes-shared.h"
#include "daemon/capture/bpf/object.h"

/* Set the first two fields, and leave the rest zero. */
typedef struct ptd_code_watch {
        void (*on_write)(const ptd_code_write *write, void *userdata);
        void *userdata;

        ptd_bpf_object bpf;
        struct bpf_link *links[6];
        struct ring_buffer *ring;
        sd_event_source *source; /* while it runs */
        bool draining;
} ptd_code_watch;

/* Does nothing if it runs already. It needs kprobes besides BPF. */
int ptd_code_watch_start(ptd_code_watch *watch, sd_event *event, ptd_error *err);
void ptd_code_watch_stop(ptd_code_watch *watch);
/* Passes on the writes that have ended. on_write may call this. */
void ptd_code_watch_drain(ptd_code_watch *watch);
/* Whether it runs and has reported every write. */
bool ptd_code_watch_is_complete(const ptd_code_watch *watch);
