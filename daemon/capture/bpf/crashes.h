/* The daemon's side of crashes.bpf.c. One set of programs and one ring serve all recordings. */
#pragma once

#include <sys/queue.h>
#include <sys/types.h>
#include <systemd/sd-event.h>

#include "daemon/capture/bpf/crashes-shared.h"
#include "daemon/capture/bpf/object.h"
#include "lib/base/map.h"

typedef struct ptd_crash_listener {
        /* Set by the owner. The report and its pages last for the call, which must not drain the feed. */
        void (*on_report)(const ptd_thread_report *report, const ptd_page_report *pages, size_t n_pages,
                          void *userdata);
        void *userdata;
        uint32_t flags; /* PTD_WATCH_CRASHES and the like */

        uint64_t *keys; /* of what it watches */
        size_t n_keys;
        LIST_ENTRY(ptd_crash_listener) siblings;
} ptd_crash_listener;

#define PTD_CRASH_HOOKS 4

typedef struct ptd_crash_feed {
        /* Set by the owner. */
        sd_event *event;
        bool exit_comes_late; /* the kernel's tracepoint for an exit comes after the memory is gone */

        ptd_bpf_object bpf;
        ptd_error refusal; /* with a code, once the host has refused the programs */
        struct ring_buffer *ring;
        sd_event_source *source;
        struct bpf_link *hooks[PTD_CRASH_HOOKS]; /* while somebody listens */
        LIST_HEAD(, ptd_crash_listener) listeners;
        ptd_map pages; /* by tid: those whose report is still to come */
} ptd_crash_feed;

/* Does nothing if it is loaded. That takes some 100 ms, but leaves the kernel's hooks alone. */
int ptd_crash_feed_load(ptd_crash_feed *feed, ptd_error *err);
void ptd_crash_feed_clear(ptd_crash_feed *feed);
/* The program for a target's page faults, or 0 if the kernel is too old for it. */
int ptd_crash_feed_page_fault_program(const ptd_crash_feed *feed);
/* The one for its context switches, which lets through those that preempt a page fault. Likewise. */
int ptd_crash_feed_switch_program(const ptd_crash_feed *feed);

/* Has a loaded feed report on these keys, in place of the listener's earlier ones. With none, it leaves. */
int ptd_crash_feed_listen(ptd_crash_feed *feed, ptd_crash_listener *listener, const uint64_t *keys,
                          size_t n_keys, ptd_error *err);
/* Hands out the reports that have arrived. The event loop does so too. */
void ptd_crash_feed_drain(ptd_crash_feed *feed);
