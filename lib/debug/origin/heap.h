/* The calls of malloc(), free() and their like among the recovered instructions. */
#pragma once

#include "lib/debug/origin/flow.h"

typedef struct ptd_heap_call {
        size_t thread;
        size_t step, end_step; /* its first, and the first after it or SIZE_MAX */
        bool frees, allocates; /* realloc() does both, if it moves the block */
        bool fills;            /* what it allocates */
        ptd_value freed, allocated;
        uint64_t freed_bytes, allocated_bytes; /* 0 if unknown */
} ptd_heap_call;

typedef struct ptd_heap {
        ptd_past *past;
        ptd_heap_call *calls; /* in the order of their starts */
        size_t n_calls;
} ptd_heap;

/* Clear it on failure too. */
int ptd_heap_init(ptd_heap *heap, ptd_past *past, ptd_error *err);
void ptd_heap_clear(ptd_heap *heap);

/* Each of these returns NULL if there is none. */

/* The innermost call that a thread is in at a step. */
const ptd_heap_call *ptd_heap_call_at(const ptd_heap *heap, size_t thread, size_t step);
/* The call that gave out the memory at an address, if that was not freed before the step. */
const ptd_heap_call *ptd_heap_allocation(const ptd_heap *heap, size_t step, uint64_t address);
/* The call that freed the block which a pointer was for, if an access to the address through that pointer
 * comes too late. The memory may have been given out again since. */
const ptd_heap_call *ptd_heap_earlier_free(const ptd_heap *heap, const ptd_holder *pointer,
                                           uint64_t address);
