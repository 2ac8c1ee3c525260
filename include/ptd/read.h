/* A thread's timeline in bulk, oldest first. Unlike a cursor, this decodes ahead on all of the trace's jobs.
 * Memory does not grow with the length of the trace. */
#pragma once

#include <ptd/cursor.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Its size is fixed: later fields will take the place of reserved, which is zero. */
typedef struct ptd_item_info {
        uint64_t id; /* for ptd_cursor_go_to_id() */
        uint64_t address;
        uint64_t target;       /* where a branch, call or return led; 0 if tracing stopped there */
        uint64_t time_ns;      /* 0 if unknown */
        const char *cause;     /* as ptd_cursor_cause() */
        uint32_t instructions; /* how many ran since the item before, this one included */
        int32_t cpu;           /* -1 if unknown */
        uint8_t kind;          /* ptd_item_kind */
        uint8_t flow;          /* ptd_flow */
        uint8_t event;         /* ptd_event */
        uint8_t fault;         /* ptd_fault */
        uint8_t length;        /* of an instruction, in bytes */
        bool gap;              /* instructions may be missing here */
        uint8_t reserved[10];
} ptd_item_info;

/* Which instructions are read. Errors and events come at every level, but for clock ticks and sync points,
 * and so does the first instruction after each. */
typedef enum ptd_read_level {
        PTD_READ_ALL,      /* every item that a cursor finds */
        PTD_READ_BRANCHES, /* jumps, conditional branches, calls, returns and far transfers */
        PTD_READ_CALLS,    /* those, but for direct jumps and conditional branches */
} ptd_read_level;

/* Zero means the default in every field. Set size to sizeof(ptd_read_options). */
typedef struct ptd_read_options {
        size_t size;
        ptd_read_level level;
        uint64_t since_ns, until_ns;
} ptd_read_options;

/* Each is called on the caller's thread, in order, with an array that is valid until it returns. It may use
 * a symbolizer, but must not move a cursor or start another read of the same trace. Any result but 0 ends
 * the read, which then returns it. */
typedef int (*ptd_items_callback)(const ptd_item_info *items, size_t count, void *userdata);
typedef int (*ptd_addresses_callback)(const uint64_t *addresses, size_t count, void *userdata);

/* options may be NULL. */
PTD_PUBLIC int ptd_thread_read(ptd_thread *thread, const ptd_read_options *options,
                               ptd_items_callback callback, void *userdata, ptd_error *err);

/* Nothing but each instruction's address, which is several times faster. ret_gaps, which may be NULL, gets
 * the number of places at which some may be missing. */
PTD_PUBLIC int ptd_thread_read_addresses(ptd_thread *thread, ptd_addresses_callback callback, void *userdata,
                                         uint64_t *ret_gaps, ptd_error *err);

#ifdef __cplusplus
}
#endif
