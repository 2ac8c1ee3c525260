/* Looks at single items of a thread. No cursor is kept, since each holds a decoded segment. */
#pragma once

#include "lib/analysis/history/extent.h"

/* Returns 1 if the thread has an item with that id. */
int ptd_thread_item(ptd_thread *thread, uint64_t id, ptd_item *ret);

/* The way from an item to the nearest instruction on one side of it. */
typedef struct ptd_neighbour {
        ptd_item instruction;    /* its id is PTD_NO_ITEM if there is none since the last exec */
        const char *gap;         /* the cause of the first gap on the way, or NULL */
        uint64_t gap_id, gap_ns; /* of the last one */
        bool exec;               /* that is where the way ends */
        bool interrupted;        /* an interrupt lies on the way, and the newest one has: */
        uint64_t due_address;
} ptd_neighbour;

/* PTD_NO_ITEM stands for the end of the thread. */
int ptd_thread_neighbour(ptd_thread *thread, uint64_t id, ptd_direction direction, ptd_neighbour *ret);
/* The first instruction from a time on. */
int ptd_thread_instruction_from(ptd_thread *thread, uint64_t time_ns, ptd_item *ret);

/* Where a thread goes on after an instruction, or 0 if the trace does not say. */
uint64_t ptd_item_next_address(const ptd_item *item);
