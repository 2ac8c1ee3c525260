/* For code that has no unwind table, as all of musl: what its instructions say about its frame. */
#pragma once

#include "lib/symbols/symbols.h"

/* In place of an offset. */
#define PTD_FRAME_UNKNOWN INT32_MIN

typedef struct ptd_frame_layout {
        /* How far the return address lies above the stack pointer, and above the frame pointer. A frame that
         * has both may have grown, so the second is the better one. */
        int32_t from_sp, from_bp;
        int32_t saved_bp; /* where the caller's frame pointer lies, from the return address */
        bool keeps_bp;    /* it is still in its register */
} ptd_frame_layout;

/* The location is that of an instruction which has not run yet or, with in_call, the last byte of a call.
 * Its module keeps the result. Code that is not a compiler's can mislead this, so check that the result
 * leads to a return address. */
ptd_frame_layout ptd_frame_layout_find(const ptd_location *location, bool in_call);
