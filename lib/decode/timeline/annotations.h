/* What a timeline learns from the bundle rather than the packets: moves, losses, pauses and execs. */
#pragma once

#include "lib/decode/timeline/timeline.h"

/* Makes the notes of one of the thread's stays wait for their pieces. */
int ptd_notes_begin_stay(ptd_thread *thread, size_t number);
/* Gives a piece of that stay its notes, the newest piece first. The oldest takes all that are left. */
int ptd_notes_give(ptd_thread *thread, ptd_piece *piece, bool is_oldest);
