/* Reads a thread's timeline in bulk, oldest first, decoding ahead on all jobs in flat memory. */
#pragma once

#include <ptd/cursor.h>

#include "lib/base/macro.h"
#include "lib/bundle/bundle.h"

#define PTD_EVENT_COUNT (PTD_EVENT_EXEC + 1)
#define PTD_FAULT_COUNT (PTD_FAULT_UNATTRIBUTED + 1)

PTD_DEFINE_CLEANUP(ptd_trace, ptd_trace_free)
PTD_DEFINE_CLEANUP(ptd_cursor, ptd_cursor_free)

/* Takes the bundle over, on failure too. A sampled bundle opens, and its threads have no items. */
int ptd_trace_new(ptd_bundle *bundle, const ptd_trace_options *options, ptd_trace **ret, ptd_error *err);
const ptd_bundle *ptd_trace_bundle(const ptd_trace *trace);
/* Unlike ptd_trace_find_thread(), tells apart threads that had the same tid. NULL if there is none. */
ptd_thread *ptd_trace_lookup_thread(const ptd_trace *trace, int32_t pid, int32_t tid);
ptd_trace *ptd_thread_trace(const ptd_thread *thread);
const ptd_process *ptd_thread_process(const ptd_thread *thread);
const ptd_task *ptd_thread_task(const ptd_thread *thread);

/* These two read only the end of the trace, and give 0 if there is no clock. */
uint64_t ptd_trace_clock_resolution_ns(ptd_trace *trace);
uint64_t ptd_thread_last_ns(ptd_thread *thread);

typedef struct ptd_item {
        uint64_t id;
        uint64_t address;
        uint64_t target;       /* where a control transfer led; 0 if tracing stopped there */
        uint64_t time_ns;      /* on the bundle's clock, interpolated; 0 if unknown */
        uint64_t tsc;          /* the last hardware clock reading; 0 if unknown */
        const char *cause;     /* of an error or a gap; lives as long as the trace */
        uint32_t instructions; /* run since the item delivered before, this one included */
        int32_t cpu;           /* -1 if unknown */
        uint8_t kind;          /* ptd_item_kind */
        uint8_t flow;          /* ptd_flow */
        uint8_t event;         /* ptd_event */
        uint8_t fault;         /* ptd_fault */
        uint8_t length;        /* of the instruction, in bytes */
        bool indirect;         /* a jump or call whose target is not in the instruction */
} ptd_item;

/* Whether instructions may be missing at this item. No call may span it. */
bool ptd_item_is_gap(const ptd_item *item);

/* The cursor's current item, or NULL. Valid until the cursor moves. */
const ptd_item *ptd_cursor_item(const ptd_cursor *cursor);

/* Which instructions a scan delivers. Errors and events come at every level, but for clock ticks and sync
 * points, which come only with PTD_SCAN_ALL. The thread's first instruction, and the first one after
 * tracing stopped or a gap, is always delivered, so that the reader knows where execution went on. */
typedef enum ptd_scan_level {
        PTD_SCAN_CALLS,    /* calls, returns, far transfers, indirect jumps, and see leaves_function */
        PTD_SCAN_BRANCHES, /* also every jump and conditional branch */
        PTD_SCAN_ALL,
} ptd_scan_level;

typedef struct ptd_scan_options {
        ptd_scan_level level;
        uint64_t since_ns, until_ns; /* 0 is open-ended */
        /* For PTD_SCAN_CALLS: whether a direct jump or taken branch between these offsets of a file is
         * delivered, as a tail call must be. Asked once per branch in the code, not per execution, on
         * the caller's thread. NULL delivers none. */
        bool (*leaves_function)(const ptd_file *file, uint64_t from, uint64_t to, void *userdata);
        void *function_userdata;
} ptd_scan_options;

/* Called on the caller's thread, in order. Any result but 0 ends the scan and is returned by it. */
typedef int (*ptd_scan_fn)(const ptd_item *items, size_t count, void *userdata);
int ptd_thread_scan(ptd_thread *thread, const ptd_scan_options *options, ptd_scan_fn fn, void *userdata,
                    ptd_error *err);

/* The same for nothing but every instruction's address, which is several times faster. ret_gaps may be
 * NULL. */
typedef int (*ptd_address_fn)(const uint64_t *addresses, size_t count, void *userdata);
int ptd_thread_scan_addresses(ptd_thread *thread, ptd_address_fn fn, void *userdata, uint64_t *ret_gaps,
                              ptd_error *err);

typedef struct ptd_thread_stats {
        uint64_t instructions;
        uint64_t events[PTD_EVENT_COUNT];
        uint64_t faults[PTD_FAULT_COUNT];
        uint64_t trace_bytes;
        uint64_t psb_blocks;        /* that hold some of the thread */
        uint64_t executions;        /* continuous stays on a CPU */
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
