/* The end of a thread's history, and whether it is a loop. */
#pragma once

#include "lib/analysis/stack/saved.h"

/* A zeroed one is empty. */
typedef struct ptd_tail {
        /* Instructions or samples, the newest first, and none from before a gap or an exec. From
         * ptd_pages_new(). */
        ptd_item *items;
        size_t count;
        bool cut; /* by the limit, so older ones may follow */
        /* What came after the last instruction. */
        bool interrupted; /* an interrupt or a fault kept the one at due_address from running */
        uint64_t due_address;
        const char *gap;
        uint64_t end_id; /* of the last item of any kind */
} ptd_tail;

/* Ends with the item end_id or, if that is PTD_NO_ITEM, with the window. The last instruction or sample is
 * read even if it is older than the window. */
int ptd_tail_read(ptd_tail *tail, ptd_thread *thread, ptd_window window, uint64_t end_id, size_t limit,
                  ptd_error *err);
void ptd_tail_clear(ptd_tail *tail);

/* The item so many before the end of a tail that is not empty; zeros if the history is shorter. */
int ptd_tail_item_before(const ptd_tail *tail, ptd_thread *thread, int64_t items, ptd_item *ret,
                         ptd_error *err);

/* Where the thread of a tail that is not empty stands. */
static inline uint64_t ptd_tail_address(const ptd_tail *tail) {
        return tail->interrupted ? tail->due_address : tail->items->address;
}

/* Gives the stack at the tail's end its innermost address and, if the thread may have run on unseen, its
 * time. */
void ptd_tail_finish_stack(const ptd_tail *tail, ptd_analysis *analysis, const ptd_thread *thread,
                           ptd_frame_list *stack);
/* For the time up to which the tail was read. */
ptd_thread_moment ptd_tail_moment(const ptd_tail *tail, ptd_thread *thread, uint64_t time_ns);

typedef struct ptd_loop {
        size_t size;    /* different instructions, or addresses that were sampled; 0 if there is no loop */
        uint64_t turns; /* or samples; 0 if the loop has no way out, and so leaves no trace */
        uint64_t duration_ns;
        bool longer;   /* it began before the tail */
        bool spinning; /* it waits or repeats itself, rather than working through data */
} ptd_loop;

/* The shortest tail in which a loop is found. */
#define PTD_LOOP_EVIDENCE 2048

ptd_loop ptd_tail_loop(const ptd_tail *tail, ptd_analysis *analysis, const ptd_thread *thread);
