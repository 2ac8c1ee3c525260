/* The registers and memory of a process in its last moments, recovered from its history and its dump.
 * docs/internals/past-values.md has the method, and what each grade rests on. */
#pragma once

#include "lib/debug/values/memory.h"

/* How many steps to recover at first, and at most. */
#define PTD_PAST_FIRST_STEPS ((size_t) 1 << 17)
#define PTD_PAST_MAX_STEPS ((size_t) 1 << 21)

typedef struct ptd_past {
        ptd_model model;
        size_t n_wanted;
        ptd_knowledge proven;
        ptd_memory memories[PTD_PROVEN + 1]; /* by grade */
        /* The proofs about memory contradicted each other, so none of them counts. */
        bool unsound;
} ptd_past;

/* Takes about so many of the last steps. Refuses a dump whose registers contradict them. The dump must
 * outlive the result. */
int ptd_past_new(const ptd_dump *dump, size_t n_steps, ptd_past **ret, ptd_error *err);
void ptd_past_free(ptd_past *past);
PTD_DEFINE_CLEANUP(ptd_past, ptd_past_free)

/* Replaces *past with one that reaches further back. Returns 0 if there can be none. */
int ptd_past_extend(ptd_past **past, ptd_error *err);

/* The step of a thread's instruction, or for PTD_NO_ITEM the end. False if it has not been recovered. */
bool ptd_past_find(const ptd_past *past, size_t thread, uint64_t id, size_t *ret_step);

/* The step that the event's thread was due to take at the event; SIZE_MAX if it has not been recovered. */
size_t ptd_past_event(const ptd_past *past);

/* A thread's first step from an id on, or its last one before that; NULL if it has not been recovered. */
const ptd_excerpt_step *ptd_past_nearest(const ptd_past *past, size_t thread, uint64_t id,
                                         ptd_direction direction);

/* The step of the call that made one of a thread's frames, or SIZE_MAX. The next frame must be its caller.
 */
size_t ptd_past_call(const ptd_past *past, size_t thread, const ptd_tree_frame *frame);

typedef struct ptd_value {
        uint64_t value;
        ptd_grade grade;
} ptd_value;

/* The low bits of a term. */
ptd_value ptd_past_term(const ptd_past *past, ptd_term term, unsigned width);
/* Whether a mask kept a store that has been placed from all of these bytes: 1 if so, and 0 if not. */
ptd_value ptd_past_masked_off(const ptd_past *past, size_t store, uint64_t address, uint64_t size);
/* These are from before a step. A register is named by DWARF's number; memory has up to 8 bytes. */
ptd_value ptd_past_register(const ptd_past *past, size_t thread, size_t step, unsigned number,
                            unsigned width);
ptd_value ptd_past_memory(ptd_past *past, size_t thread, size_t step, uint64_t address, unsigned size);
