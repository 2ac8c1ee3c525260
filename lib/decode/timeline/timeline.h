/* The order of a thread's timeline: a piece for each segment that each of its stays touches. Like segments,
 * pieces are found from the end and only as far back as someone asks, so piece 0 is the newest. */
#pragma once

#include <ptd/cursor.h>

#include "lib/decode/owners/track.h"

#define PTD_PIECE_BITS 25
#define PTD_NO_SEGMENT UINT32_MAX

/* An event or error that the bundle tells of, rather than the packets. */
typedef struct ptd_note {
        uint64_t time_ns; /* it goes before the first stretch that began this late; PTD_NEVER is last */
        const char *cause;
        const ptd_pause *pause; /* whose exact place is yet to be found */
        uint8_t kind;           /* ptd_item_kind */
        uint8_t code;           /* ptd_event or ptd_fault */
} ptd_note;

typedef struct ptd_piece {
        const ptd_stay *stay;
        uint32_t segment;
        uint32_t first_note, end_note; /* the newest first */
} ptd_piece;

typedef struct ptd_timeline {
        ptd_stay **stays;
        size_t n_stays;
        ptd_piece *pieces;
        size_t n_pieces;
        ptd_note *notes;
        size_t n_notes;

        /* How far back the search has come. */
        size_t stays_passed;
        bool in_stay;
        uint32_t next_segment;
        ptd_note *waiting; /* the notes of that stay that have no piece yet, the oldest first */
        size_t n_waiting;
} ptd_timeline;

/* 1 if the thread has a piece with that number, 0 if not. Pieces and notes may move. */
int ptd_timeline_reach(ptd_thread *thread, size_t number);
void ptd_timeline_clear(ptd_timeline *timeline);

/* The times that a piece's items lie within. They never decrease along a timeline. */
void ptd_piece_bounds(const ptd_piece *piece, uint64_t *ret_from_ns, uint64_t *ret_until_ns);
