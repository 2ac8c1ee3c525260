/* Walks a stack image from the innermost frame outward, with or without frame pointers.
 * docs/internals/stacks.md has the rules. Rows of the unwind tables are cached in the ptd_symbols.
 *
 *     ptd_unwinder_begin(&u, symbols, process, time_ns, &image);
 *     do
 *             use(u.location.function);
 *     while (ptd_unwinder_next(&u));
 */
#pragma once

#include "lib/symbols/symbols.h"

typedef enum ptd_unwind_end {
        PTD_UNWIND_LOST,  /* nothing tells where the next caller is */
        PTD_UNWIND_CUT,   /* it lies past what was copied of the stack */
        PTD_UNWIND_WHOLE, /* the frame is the thread's first */
} ptd_unwind_end;

typedef struct ptd_unwinder {
        ptd_symbols *symbols;
        const ptd_process *process;
        uint64_t time_ns;
        const ptd_stack_image *image;

        /* The current frame. Its instruction pointer is always known. */
        ptd_registers registers;
        /* That is the instruction at which it stopped, and no return address: so it is in the innermost
         * frame, and in the one that a signal interrupted. */
        bool interrupted;
        ptd_location location; /* of that instruction, or of the last byte of the call */
        bool trampoline;       /* it is the way back from a signal handler, and no call */
        size_t depth;          /* 0 is the innermost */

        ptd_unwind_end end; /* once there is no next frame */
} ptd_unwinder;

/* The image must have the instruction pointer, and outlive the walk. */
void ptd_unwinder_begin(ptd_unwinder *u, ptd_symbols *symbols, const ptd_process *process, uint64_t time_ns,
                        const ptd_stack_image *image);
/* Moves to the caller. False if there is none to be found; the frame then stays as it was. */
bool ptd_unwinder_next(ptd_unwinder *u);

/* The address that u->location stands for. */
static inline uint64_t ptd_unwinder_address(const ptd_unwinder *u) {
        return u->registers.values[PTD_REGISTER_IP] - !u->interrupted;
}
