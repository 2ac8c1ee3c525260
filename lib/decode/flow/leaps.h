/* What the nodes of the graph do to a call stack, for a reader that knows where functions lie. A leap is an
 * instruction that calls, returns, or may leave its function. Any job judges the nodes that it meets, and
 * what it finds never changes. */
#pragma once

#include "lib/decode/flow/graph.h"

/* In place of a function's id, for code that does more to a stack than call and return. */
#define PTD_UNUSUAL_CODE ((UINT32_C(1) << 30) - 1)

/* The part of a function that an address lies in. */
typedef struct ptd_code_owner {
        uint64_t start, end;
        /* From 1 on, and the same in each process that has this code; or PTD_UNUSUAL_CODE. */
        uint32_t function;
        bool entry; /* the address is the function's first */
        bool stub;
} ptd_code_owner;

/* Any job may call it, at any time. */
typedef ptd_code_owner (*ptd_code_owner_fn)(ptd_code_view *view, uint64_t address, void *userdata);

/* What a leap leads into: a function's id, shifted, and these. 0 is unknown. */
typedef uint32_t ptd_landing;

enum {
        PTD_LANDING_STUB = 1,
        PTD_LANDING_ENTRY = 2,
        PTD_LANDING_SHIFT = 2,
};

/* A node with leaps is followed only up to its first. Its ways are then one of these, to which the next node
 * is added as a link, if the code tells it. */
#define PTD_LEAP_SHIFT 28
#define PTD_LEAP(number) (PTD_LINK_STOP | UINT32_C(number) << PTD_LEAP_SHIFT)
#define PTD_LEAP_UNUSUAL PTD_LEAP(0)
#define PTD_LEAP_BRANCH PTD_LEAP(1) /* leaves its function; the other way is a link */
#define PTD_LEAP_NONE PTD_LEAP(2)   /* it has no leap, and takes no decision */
#define PTD_LEAP_JUMP PTD_LEAP(3)
#define PTD_LEAP_INDIRECT_CALL PTD_LEAP(4)
#define PTD_LEAP_INDIRECT_JUMP PTD_LEAP(5)
#define PTD_LEAP_CALL PTD_LEAP(6)
#define PTD_LEAP_RETURN PTD_LEAP(7)

static inline uint32_t ptd_leap_kind(uint32_t way) {
        return way >> PTD_LEAP_SHIFT << PTD_LEAP_SHIFT;
}

/* All zeros until it is judged. */
typedef struct ptd_judged_node {
        uint32_t ways[2];    /* atomic, and stored after the count and the leap */
        ptd_landing landing; /* at its start; atomic, and stored last */
        uint16_t count;      /* of its instructions, up to and with its first leap */
        uint8_t leap_length;
        uint8_t no_way; /* PTD_LINK_NO_WAY; whoever sets it fills in the rest */
} ptd_judged_node;

typedef struct ptd_leap {
        uint32_t function;   /* that it lies in */
        ptd_landing landing; /* unless the trace tells where it leads */
        union {
                struct {
                        uint32_t offset;     /* in the file */
                        uint32_t returns_to; /* as a link */
                } call;
                bool jumps_from_stub;
        };
} ptd_leap;

#define PTD_OWNER_CACHE_BITS 10

typedef struct ptd_cached_owner {
        uint64_t start, size; /* in the file */
        uint32_t region;
        ptd_landing landing; /* at the start, if it is an entry; and anywhere after it without that flag */
} ptd_cached_owner;

/* Zeroed at first. */
typedef struct ptd_leaps {
        const ptd_graph *graph;
        ptd_code_owner_fn find_owner;
        void *userdata;
        uint32_t edition; /* differs from that of all that it knew before */

        /* Under the numbers of the graph's nodes. */
        ptd_judged_node *nodes;
        ptd_leap *items;
        ptd_link_ways ways;
} ptd_leaps;

/* One job's. Zeroed, then given the first two. */
typedef struct ptd_judge {
        ptd_graph_builder *builder;
        ptd_code_view *view;

        uint32_t edition; /* of the leaps that the owners are for */
        ptd_cached_owner last_owner, owners[1 << PTD_OWNER_CACHE_BITS];
} ptd_judge;

/* Keeps what it knows if the question is the same as last time. */
int ptd_leaps_prepare(ptd_leaps *leaps, const ptd_graph *graph, ptd_code_owner_fn find_owner,
                      void *userdata);
void ptd_leaps_clear(ptd_leaps *leaps);

static inline ptd_landing ptd_leaps_landing(const ptd_leaps *leaps, uint32_t node) {
        return __atomic_load_n(&leaps->nodes[node].landing, __ATOMIC_ACQUIRE);
}

/* For a node with instructions that lies at that bias in the judge's view. */
void ptd_leaps_judge(const ptd_leaps *leaps, ptd_judge *judge, uint32_t node, uint64_t bias);
/* A branch that may leave its function mostly never does, so where it leads is added to PTD_LEAP_BRANCH only
 * by this. */
void ptd_leaps_aim_branch(const ptd_leaps *leaps, ptd_judge *judge, uint32_t node, uint64_t bias,
                          uint32_t next);
