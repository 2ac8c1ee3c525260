/* Decides from the kernel's reports whether a process has crashed, and which moment was the crash. */
#pragma once

#include "daemon/capture/bpf/crashes-shared.h"
#include "daemon/capture/options.h"
#include "daemon/capture/state/raw-state.h"

/* One thread at one time. Its report's time is on the recording's clock. */
typedef struct ptd_reported_moment {
        ptd_thread_report report;
        ptd_raw_state state;
        char *directory, *executable; /* with a fatal signal */
        ptd_frozen *history;          /* the owner's copy of the rings, if it took one then */
        ptd_blob tail;                /* and the kernel's, of one ring's end */
        bool considered;              /* for these */
} ptd_reported_moment;

/* Those of one process, in the order in which they came. */
typedef struct ptd_moments {
        ptd_reported_moment *items;
        size_t count;
} ptd_moments;

int ptd_moment_init(ptd_reported_moment *moment, const ptd_thread_report *report, uint64_t time_ns,
                    const ptd_page_report *pages, size_t n_pages);

/* But for the history. */
void ptd_moment_clear(ptd_reported_moment *moment);

/* Whether it is the thread's last. */
static inline bool ptd_moment_is_end(const ptd_reported_moment *moment) {
        return moment->report.header.kind >= PTD_REPORT_FATAL;
}

/* Whether the fault's handler was still running at a later moment of its thread. */
bool ptd_handler_runs(const ptd_reported_moment *fault, const ptd_reported_moment *later);

/* The moment of the event, or NULL if the process's end is none that these PTD_WATCH flags ask for. The
 * caller clears ret, unless it is NULL. */
ptd_reported_moment *ptd_find_cause(const ptd_moments *moments, uint32_t flags, ptd_trigger_record *ret);

/* "SIGSEGV", for the caller to free. */
char *ptd_signal_reason(int signal);
