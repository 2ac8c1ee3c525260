/* A position in one thread's timeline of instructions, events and errors. */
#pragma once

#include <ptd/trace.h>
#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ptd_cursor ptd_cursor;

typedef enum ptd_item_kind {
        PTD_ITEM_INSTRUCTION,
        PTD_ITEM_EVENT,
        PTD_ITEM_ERROR,
} ptd_item_kind;

typedef enum ptd_flow {
        PTD_FLOW_OTHER,
        PTD_FLOW_BRANCH_TAKEN,
        PTD_FLOW_BRANCH_NOT_TAKEN,
        PTD_FLOW_JUMP,
        PTD_FLOW_CALL,
        PTD_FLOW_RETURN,
        PTD_FLOW_FAR_CALL, /* system calls too */
        PTD_FLOW_FAR_RETURN,
        PTD_FLOW_FAR_JUMP,
} ptd_flow;

typedef enum ptd_event {
        PTD_EVENT_NONE,
        PTD_EVENT_DISABLED_HARDWARE, /* an interrupt or a fault; the address is the next one due */
        PTD_EVENT_DISABLED_SOFTWARE, /* a system call */
        PTD_EVENT_CPU_CHANGED,
        PTD_EVENT_CLOCK_TICK,
        PTD_EVENT_SYNC_POINT,
        PTD_EVENT_OVERFLOW,
        PTD_EVENT_PAUSE, /* recording stood still, as for a snapshot */
        PTD_EVENT_CLOCK_JUMPED_BACK,
        PTD_EVENT_HISTORY_LOST, /* the thread ran where the ring no longer reaches */
        PTD_EVENT_EXEC,
} ptd_event;

typedef enum ptd_fault {
        PTD_FAULT_NONE,
        PTD_FAULT_MISSING_CODE,
        PTD_FAULT_BAD_INSTRUCTION,
        PTD_FAULT_BAD_TRACE,
        PTD_FAULT_ENDLESS_LOOP,
        PTD_FAULT_RUN_TOO_LONG,
        PTD_FAULT_UNATTRIBUTED, /* the clock cannot tell whether this thread ran a stretch */
} ptd_fault;

typedef enum ptd_whence {
        PTD_SEEK_START,   /* offset 0 is the oldest item */
        PTD_SEEK_CURRENT, /* positive offsets are later */
        PTD_SEEK_END,     /* offset 0 is the newest item, -1 the one before */
} ptd_whence;

typedef enum ptd_direction {
        PTD_FORWARD,
        PTD_BACKWARD,
} ptd_direction;

/* A new cursor is on no item: seek first. Free it before its trace. */
PTD_PUBLIC int ptd_cursor_new(ptd_thread *thread, ptd_cursor **ret, ptd_error *err);
PTD_PUBLIC void ptd_cursor_free(ptd_cursor *cursor);

/* These return 1 on an item, 0 if there is none there, or a negative errno. The cursor moves only
 * when they return 1. */
PTD_PUBLIC int ptd_cursor_seek(ptd_cursor *cursor, int64_t offset, ptd_whence whence);
PTD_PUBLIC int ptd_cursor_next(ptd_cursor *cursor, ptd_direction direction);
PTD_PUBLIC int ptd_cursor_go_to_id(ptd_cursor *cursor, uint64_t id);
PTD_PUBLIC int ptd_cursor_has_id(ptd_cursor *cursor, uint64_t id); /* does not move */

/* The current item. Ids are opaque, grow along the timeline and are the same in every run. */
PTD_PUBLIC uint64_t ptd_cursor_id(const ptd_cursor *cursor);
PTD_PUBLIC ptd_item_kind ptd_cursor_kind(const ptd_cursor *cursor);
PTD_PUBLIC uint64_t ptd_cursor_address(const ptd_cursor *cursor); /* 0 for an event that has none */
PTD_PUBLIC ptd_flow ptd_cursor_flow(const ptd_cursor *cursor);
PTD_PUBLIC ptd_event ptd_cursor_event(const ptd_cursor *cursor);
PTD_PUBLIC ptd_fault ptd_cursor_fault(const ptd_cursor *cursor);
/* Why an error or a gap is there, or NULL. Valid while the trace is open. */
PTD_PUBLIC const char *ptd_cursor_cause(const ptd_cursor *cursor);

/* These return false where the trace does not say. */
PTD_PUBLIC bool ptd_cursor_cpu(const ptd_cursor *cursor, uint32_t *ret);
PTD_PUBLIC bool ptd_cursor_hardware_clock(const ptd_cursor *cursor, uint64_t *ret_tsc);
/* Interpolated between clock ticks, on one clock for all threads. It never decreases along a thread. */
PTD_PUBLIC bool ptd_cursor_time(const ptd_cursor *cursor, uint64_t *ret_ns);

/* Stable names, as in ptctl's JSON. */
PTD_PUBLIC const char *ptd_flow_name(ptd_flow flow);
PTD_PUBLIC const char *ptd_event_name(ptd_event event);
PTD_PUBLIC const char *ptd_fault_name(ptd_fault fault);

#ifdef __cplusplus
}
#endif
