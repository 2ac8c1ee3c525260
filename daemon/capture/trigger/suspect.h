/* A process that may be crashing, from its first fault until a moment after its death. */
#pragma once

#include "daemon/capture/trigger/cause.h"
#include "daemon/capture/trigger/hit.h"

typedef struct ptd_suspect {
        /* Set by the owner. */
        pid_t pid;
        const ptd_trigger_context *context;
        uint32_t flags;   /* PTD_WATCH_CRASHES and the like */
        bool has_reports; /* the host runs the BPF programs */
        size_t *n_copies; /* of the rings, that all suspects of the recording hold */

        ptd_moments moments;
        unsigned n_copies_taken;
        uint64_t last_copy_ns;

        ptd_trigger_record notice; /* of its death, from one of perf's tracepoints */
        int notice_cpu;
        uint64_t dying_since_ns; /* when the daemon heard of it */
        uint64_t died_ns;        /* when the kernel first told of it */
        bool holds, closed;
} ptd_suspect;

void ptd_suspect_free(ptd_suspect *suspect);
void ptd_suspect_add_report(ptd_suspect *suspect, const ptd_thread_report *report,
                            const ptd_page_report *pages, size_t n_pages);
/* Takes the record over. */
void ptd_suspect_add_notice(ptd_suspect *suspect, ptd_trigger_record *notice, int cpu);

/* Stops the rings if what has been added calls for it. That must not wait for anything else. */
void ptd_suspect_hold(ptd_suspect *suspect);
/* Copies the rings, or fires. Returns when to do so again at the latest: UINT64_MAX for never, and 0 if the
 * suspect can be freed. */
uint64_t ptd_suspect_advance(ptd_suspect *suspect);
