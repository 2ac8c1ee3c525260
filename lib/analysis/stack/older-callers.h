/* The callers that neither run nor are returned to in a thread's history, from its saved state. */
#pragma once

#include "lib/analysis/stack/analysis.h"
#include "lib/analysis/stack/stack.h"

/* A zeroed one is empty. */
typedef struct ptd_older_callers {
        const ptd_function **functions; /* of the whole saved stack, innermost first */
        size_t count;
        uint64_t stop_id; /* the item at which the thread's stack was so; 0 if the history lacks it */
} ptd_older_callers;

int ptd_older_callers_find(ptd_older_callers *callers, ptd_analysis *analysis, ptd_thread *thread,
                           ptd_error *err);
void ptd_older_callers_clear(ptd_older_callers *callers);

/* For a stack that has been followed up to stop_id. If both agree, it reveals the rest when its stretch
 * ends. */
void ptd_older_callers_give(const ptd_older_callers *callers, ptd_stack *stack);
