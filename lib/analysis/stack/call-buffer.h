/* Holds a walk back until each call's end and each stretch's outer frames are known.
 *
 * A walk that outruns the buffer is made twice. The first one cuts it into pieces, and keeps the calls that
 * outlast theirs. With these, the second can be played piece by piece. */
#pragma once

#include "lib/analysis/stack/stack.h"

#define PTD_CALL_BUFFER_BYTES (64 * PTD_MIB)

typedef struct ptd_call_buffer ptd_call_buffer;

/* NULL if memory is short. Only as much of size_bytes as is written takes memory. */
ptd_call_buffer *ptd_call_buffer_new(size_t size_bytes);
void ptd_call_buffer_free(ptd_call_buffer *buffer);

/* Empties it for a thread's first walk. */
void ptd_call_buffer_begin(ptd_call_buffer *buffer);
/* A ptd_step_fn, with the buffer as userdata. */
int ptd_call_buffer_record(const ptd_stack *stack, const ptd_step *step, void *userdata);

/* After the first walk or a play. fn will get every event but LEAVE. If this returns true, the same walk
 * must be recorded once more. */
bool ptd_call_buffer_rewind(ptd_call_buffer *buffer, ptd_call_fn fn, void *userdata);
/* After that. Returns fn's first result that was not 0. */
int ptd_call_buffer_play(ptd_call_buffer *buffer);
