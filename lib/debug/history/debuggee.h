/* The process that is being debugged: its threads, where each one's history ends, and the event. Only what
 * ran since its last exec counts. */
#pragma once

#include "lib/debug/history/call-tree.h"
#include "lib/debug/history/image.h"
#include "lib/debug/history/items.h"

typedef struct ptd_debug_thread {
        ptd_thread *thread;
        /* Its end comes just before this item, or with PTD_NO_ITEM after all of them. What a crash handler
         * ran is left out, so that the instruction that faulted is the end. */
        uint64_t end_id;
        ptd_item last;        /* the instruction before the end; its id is PTD_NO_ITEM if there is none */
        const char *end_gap;  /* why the history does not lead from there to the end, or NULL */
        uint64_t end_address; /* of the instruction that is due at the end */
        bool end_known;
        ptd_call_tree calls; /* built when it is first needed */
} ptd_debug_thread;

typedef struct ptd_debuggee {
        ptd_analysis *analysis;
        const ptd_process *process;
        ptd_image image;
        uint64_t since_ns;
        ptd_debug_thread *threads; /* the event's comes first */
        size_t n_threads;

        const ptd_trigger_record *trigger; /* NULL unless that thread fired it */
        uint64_t stop_id; /* the item with which it entered the kernel then, or PTD_NO_ITEM */
        ptd_item event;   /* the instruction that was due; the id is PTD_NO_ITEM for its end */
} ptd_debuggee;

/* thread chooses the process. NULL picks the trigger's, or else that of the last thread to run. */
int ptd_debuggee_new(ptd_analysis *analysis, ptd_thread *thread, ptd_debuggee **ret, ptd_error *err);
void ptd_debuggee_free(ptd_debuggee *debuggee);
PTD_DEFINE_CLEANUP(ptd_debuggee, ptd_debuggee_free)

/* SIZE_MAX if there is none. */
size_t ptd_debuggee_find_thread(const ptd_debuggee *debuggee, int64_t tid);

/* Where a thread is due to go on, given the way back from its end. False if the history does not say. */
bool ptd_neighbour_due_address(const ptd_neighbour *back, uint64_t *ret);
/* What the recording saved of a thread's registers and stack. False if there is nothing. */
bool ptd_debug_thread_image(const ptd_debuggee *debuggee, size_t thread, ptd_stack_image *ret);

/* Returns 0 if a thread's call tree serves for an instruction. Otherwise it builds one, of the last moments
 * at first and of the whole history the next time, and returns 1: add an image to that, and ask again. */
int ptd_debuggee_grow_calls(const ptd_debuggee *debuggee, size_t thread, uint64_t id, ptd_error *err);

/* A thread's stack just before an instruction, or with PTD_NO_ITEM at its end. */
int ptd_debuggee_stack(const ptd_debuggee *debuggee, size_t thread, uint64_t id, ptd_tree_stack *ret,
                       ptd_error *err);
