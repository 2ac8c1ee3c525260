/* Holds a walk back, in 32 bytes a call, until each call's end and each stretch's outer frames are known.
 *
 * A walk that outruns the tape is made twice. The first time, only those calls are kept whose start is no
 * longer on the tape when they end. With these, the second walk can be played whenever the tape is full. */
#pragma once

#include "lib/analysis/stack/stack.h"

#define PTD_TAPE_BYTES (48 * PTD_MIB)

typedef struct ptd_tape ptd_tape;

/* NULL if memory is short. Only as much of size_bytes as is written takes memory. */
ptd_tape *ptd_tape_new(const ptd_symbols *symbols, bool sampled, size_t size_bytes);
void ptd_tape_free(ptd_tape *tape);

/* Empties it for a thread's first walk. fn will get every event but LEAVE. */
void ptd_tape_begin(ptd_tape *tape, ptd_call_fn fn, void *userdata);
/* A ptd_step_fn, with the tape as userdata. */
int ptd_tape_record(const ptd_stack *stack, const ptd_step *step, void *userdata);

/* After the first walk. If it returns true, the same walk must be recorded once more. */
bool ptd_tape_begin_again(ptd_tape *tape);
/* After the last walk. Returns fn's first result that was not 0. */
int ptd_tape_play(ptd_tape *tape);
