/* Remembers, for each node of the decoder's graph, what its transfers do to a call stack. */
#pragma once

#include "lib/decode/timeline/call-filter.h"
#include "lib/symbols/places.h"

typedef enum ptd_leap_kind {
        PTD_LEAP_CALL,
        PTD_LEAP_RETURN,
        PTD_LEAP_JUMP, /* direct, or out of a stub: wherever it leads, it takes the frame along */
        PTD_LEAP_INDIRECT_JUMP,
} ptd_leap_kind;

/* In place of a function's id, for code that needs the follower's whole rules. No frame has this one. */
#define PTD_UNUSUAL_CODE ((UINT32_C(1) << 30) - 1)

/* What a leap leads into. */
typedef struct ptd_landing {
        uint32_t function : 30; /* its id; 0 until it is asked for */
        uint32_t entry : 1, stub : 1;
} ptd_landing;

typedef struct ptd_leap {
        uint32_t function;   /* that it lies in */
        ptd_landing landing; /* unless it ends the node */
        int32_t end;         /* of the instruction, from the node's start */
        uint16_t count;      /* the node's instructions up to and with this one */
        uint8_t length;
        uint8_t kind : 2; /* ptd_leap_kind */
        uint8_t must_be_taken : 1, is_last : 1;
} ptd_leap;

/* Values of first_leap. */
enum {
        PTD_LEAPS_UNKNOWN,
        PTD_LEAPS_NONE,
        PTD_LEAPS_UNUSUAL, /* is one leap, in unusual code */
};

/* Where a node begins. */
typedef struct ptd_site {
        uint64_t offset; /* in the file; known with the leaps */
        uint32_t first_leap;
        ptd_landing landing;
} ptd_site;

/* Zero all but the places. */
typedef struct ptd_leaps {
        ptd_places *places;
        ptd_call_filter *filter;
        uint32_t edition; /* the filter's */
        ptd_site *sites;  /* for each node */
        ptd_leap *items;
        size_t count;
} ptd_leaps;

/* Keeps what it knows if the filter has. */
int ptd_leaps_prepare(ptd_leaps *leaps, ptd_call_filter *filter);
void ptd_leaps_clear(ptd_leaps *leaps);

/* These fill in a site. The node has run at that bias, in the filter's view. Leaps may move. */
void ptd_leaps_list(ptd_leaps *leaps, uint32_t node, uint64_t bias);
void ptd_leaps_find_landing(ptd_leaps *leaps, uint32_t node, uint64_t bias);
