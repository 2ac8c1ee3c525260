/* Reads a thread's timeline in bulk, oldest first, decoding ahead on all jobs in flat memory. */
#pragma once

#include "lib/decode/timeline/item.h"

PTD_DEFINE_CLEANUP(ptd_trace, ptd_trace_free)
PTD_DEFINE_CLEANUP(ptd_cursor, ptd_cursor_free)

/* Takes the bundle over, on failure too. */
int ptd_trace_new(ptd_bundle *bundle, const ptd_trace_options *options, ptd_trace **ret, ptd_error *err);
const ptd_bundle *ptd_trace_bundle(const ptd_trace *trace);
unsigned ptd_trace_jobs(const ptd_trace *trace);
/* Unlike ptd_trace_find_thread(), tells apart threads that had the same tid. NULL if there is none. */
ptd_thread *ptd_trace_lookup_thread(const ptd_trace *trace, int32_t pid, int32_t tid);
ptd_trace *ptd_thread_trace(const ptd_thread *thread);
const ptd_process *ptd_thread_process(const ptd_thread *thread);
const ptd_task *ptd_thread_task(const ptd_thread *thread);

/* These two read only the end of the trace, and give 0 if there is no clock. With samples, the resolution
 * is their period. */
uint64_t ptd_trace_clock_resolution_ns(ptd_trace *trace);
uint64_t ptd_thread_last_ns(ptd_thread *thread);

/* Like ptd_cursor_new(), whose cursor finds no items in a sampled bundle, but this one visits samples. */
int ptd_cursor_new_with_samples(ptd_thread *thread, ptd_cursor **ret, ptd_error *err);
/* Like seeking back by so many items, but a long way is only estimated, which spares decoding all of it. */
int ptd_cursor_skip_back(ptd_cursor *cursor, uint64_t distance);
/* The cursor's current item, or NULL. Valid until the cursor moves. */
const ptd_item *ptd_cursor_item(const ptd_cursor *cursor);

/* Calls fn with all items that the options ask for. */
int ptd_thread_scan(ptd_thread *thread, const ptd_scan_options *options, ptd_scan_fn fn, void *userdata,
                    ptd_error *err);

/* The same for nothing but every instruction's address, which is several times faster. ret_gaps may be
 * NULL. */
typedef int (*ptd_address_fn)(const uint64_t *addresses, size_t count, void *userdata);
int ptd_thread_scan_addresses(ptd_thread *thread, ptd_address_fn fn, void *userdata, uint64_t *ret_gaps,
                              ptd_error *err);

typedef struct ptd_thread_stats {
        uint64_t instructions;
        uint64_t samples;
        uint64_t events[PTD_EVENT_COUNT];
        uint64_t faults[PTD_FAULT_COUNT];
        uint64_t trace_bytes;
        uint64_t psb_blocks;        /* that hold some of the thread */
        uint64_t executions;        /* continuous time slices on a CPU */
        uint64_t first_ns, last_ns; /* 0 if unknown */
} ptd_thread_stats;

typedef struct ptd_trace_stats {
        uint64_t trace_bytes;
        uint64_t psb_blocks;
        uint64_t fallback_blocks; /* that libipt decoded for the fast walker */
        uint64_t unattributed_stretches, unattributed_bytes;
        uint64_t foreign_bytes;       /* of processes that the bundle does not name */
        uint64_t undecoded_bytes;     /* skipped after errors; in proportion within a stretch */
        uint64_t memory_bytes;        /* of the index and the graphs */
        uint64_t clock_resolution_ns; /* the usual time between clock ticks; 0 if there is no clock */
} ptd_trace_stats;

/* Decodes everything once. ret_threads has room for ptd_trace_thread_count() entries, in that order. */
int ptd_trace_count(ptd_trace *trace, ptd_trace_stats *ret, ptd_thread_stats *ret_threads, ptd_error *err);
