/* What a timeline is made of, and how a scan is asked for it. */
#pragma once

#include <ptd/cursor.h>

#include "lib/bundle/bundle.h"
#include "lib/decode/flow/path.h"
#include "lib/format/records.h"

#define PTD_EVENT_COUNT (PTD_EVENT_EXEC + 1)
#define PTD_FAULT_COUNT (PTD_FAULT_UNATTRIBUTED + 1)

/* A further ptd_item_kind, which only readers that ask for samples get. */
#define PTD_ITEM_SAMPLE (PTD_ITEM_ERROR + 1)

typedef struct ptd_item {
        uint64_t id;
        uint64_t address;
        uint64_t target;  /* where a control transfer led; 0 if tracing stopped there */
        uint64_t time_ns; /* on the bundle's clock, interpolated; 0 if unknown */
        uint64_t tsc;     /* the last hardware clock reading; 0 if unknown */
        /* The pointers live as long as the trace. */
        union {
                const char *cause;        /* of an error or a gap */
                const ptd_sample *sample; /* of PTD_ITEM_SAMPLE */
                /* Of an instruction, or NULL. It then stands for all of a passage, as a direct jump from the
                 * start of that to what follows. Valid only until the scan's function returns. */
                const ptd_passage *passage;
        };
        uint32_t instructions; /* run since the item delivered before, this one included */
        int32_t cpu;           /* -1 if unknown */
        uint8_t kind;          /* ptd_item_kind */
        uint8_t flow;          /* ptd_flow */
        uint8_t event;         /* ptd_event */
        uint8_t fault;         /* ptd_fault */
        uint8_t length;        /* of the instruction, in bytes */
        bool indirect;         /* a jump or call whose target is not in the instruction */
        /* Of an error: all that is missing is the code that could not be read and what that called, so no
         * call that was open has ended unseen. */
        bool contained;
} ptd_item;

/* Whether instructions may be missing at this item. No call may span it, unless it is contained. */
bool ptd_item_is_gap(const ptd_item *item);

/* Whether the item says where the thread ran: it is an instruction or a sample. */
static inline bool ptd_item_ran(const ptd_item *item) {
        return item->kind == PTD_ITEM_INSTRUCTION || item->kind == PTD_ITEM_SAMPLE;
}

/* Which instructions a scan delivers. Errors and events come at every level, but for clock ticks and sync
 * points, which come only with PTD_SCAN_ALL. The thread's first instruction, and the first one after
 * tracing stopped or a gap, is always delivered, so that the reader knows where execution went on. */
typedef enum ptd_scan_level {
        PTD_SCAN_CALLS,    /* calls, returns, far transfers, indirect jumps, and see leaves_function */
        PTD_SCAN_BRANCHES, /* also every jump and conditional branch */
        PTD_SCAN_ALL,
} ptd_scan_level;

/* Some instructions in a row. */
typedef struct ptd_run_bounds {
        uint64_t first_id, last_id;
        uint64_t from_ns, until_ns; /* both 0 if the question is about the ids alone */
} ptd_run_bounds;

typedef struct ptd_paired_calls ptd_paired_calls;

/* How a reader of calls spares most items: a plain call that returns within its run may be paired with that
 * return, and then makes none. Nor need a jump that stays in its function. The last two are called like the
 * scan's function, and in turn with that. */
typedef struct ptd_pairing {
        ptd_code_owner_fn find_owner; /* gets the function_userdata */
        bool hides_stubs;
        bool only_open_calls; /* those that have returned may be left out */
        bool (*needs_items)(const ptd_run_bounds *run, void *userdata);
        int (*take_calls)(const ptd_paired_calls *calls, void *userdata); /* see paired.h */
} ptd_pairing;

typedef struct ptd_scan_options {
        ptd_scan_level level;
        bool samples;                  /* are delivered too, at any level */
        bool run_ends;                 /* so are the first and last instruction of each unbroken run */
        ptd_transcribing transcribing; /* for PTD_SCAN_BRANCHES with run_ends, and no window */
        uint64_t since_ns, until_ns;   /* 0 is open-ended */
        /* For PTD_SCAN_CALLS: whether a direct jump or taken branch between these offsets of a file is
         * delivered, as a tail call must be. Asked once per branch in the code, not per execution, on
         * the caller's thread. NULL delivers none. */
        bool (*leaves_function)(const ptd_file *file, uint64_t from, uint64_t to, void *userdata);
        void *function_userdata;
        const ptd_pairing *pairing; /* for PTD_SCAN_CALLS, or NULL */
} ptd_scan_options;

/* Called on the caller's thread, in order. Any result but 0 ends the scan and is returned by it. */
typedef int (*ptd_scan_fn)(const ptd_item *items, size_t count, void *userdata);
