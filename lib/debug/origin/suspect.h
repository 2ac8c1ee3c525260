/* Picks the value that brought the event's thread down. */
#pragma once

#include "lib/debug/origin/heap.h"
#include "lib/debug/variables/scope.h"

typedef struct ptd_bad_value {
        ptd_holder holder;
        const char *role; /* what to call it if it has no name: "The pointer" */
        ptd_scalar_kind kind;
        ptd_value accessed; /* the address that it was used to reach, or to free; may be unknown */
} ptd_bad_value;

/* Returns 0 if no value is to blame, as for a stack overflow or a signal from outside. */
int ptd_bad_value_find(const ptd_heap *heap, ptd_bad_value *ret, ptd_error *err);

/* The register that chose where a step's instruction accessed memory: the index if the base is a good
 * pointer, and else the base. False if the address is fixed, or in the frame. */
bool ptd_address_holder(ptd_past *past, size_t thread, size_t step, const ZydisDecodedOperand *operand,
                        ptd_bad_value *ret);
