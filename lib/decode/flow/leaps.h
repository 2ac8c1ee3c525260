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
        uint32_t function; /* from 1 on, and the same in each process that has this code; or PTD_UNUSUAL_CODE
                            */
        bool entry;        /* the address is the function's first */
        bool stub;
} ptd_code_owner;

typedef ptd_code_owner (*ptd_code_owner_fn)(ptd_code_view *view, uint64_t address, void *userdata);

/* What a leap leads into: a function's id, shifted, and these. 0 is unknown. */
typedef uint32_t ptd_landing;

enum {
        PTD_LANDING_STUB = 1,
        PTD_LANDING_ENTRY = 2,
        PTD_LANDING_SHIFT = 2,
};

/* A node with leaps is followed only up to its first. Both of its hops are then one of these, and where the
 * code tells which node comes next, that is added. */
#define PTD_HOP_LEAP(number) ((UINT32_C(8) + (number)) << 28)
#define PTD_HOP_UNUSUAL PTD_HOP_LEAP(0)
#define PTD_HOP_BRANCH PTD_HOP_LEAP(1) /* leaves its function; the other hop is a plain one */
#define PTD_HOP_NONE PTD_HOP_LEAP(2)   /* it has no leap, and takes no decision */
#define PTD_HOP_JUMP PTD_HOP_LEAP(3)
#define PTD_HOP_INDIRECT_CALL PTD_HOP_LEAP(4)
#define PTD_HOP_INDIRECT_JUMP PTD_HOP_LEAP(5)
#define PTD_HOP_CALL PTD_HOP_LEAP(6)
#define PTD_HOP_RETURN PTD_HOP_LEAP(7)

static inline uint32_t ptd_leap_of_hop(uint32_t hop) {
        return hop >> 28 << 28;
}

typedef struct ptd_leap {
        uint32_t function;   /* that it lies in */
        ptd_landing landing; /* unless the trace tells where it leads */
        /* Of a call. */
        uint32_t offset; /* in the file */
        uint32_t returns_to;
        uint8_t length;

        bool in_stub;
} ptd_leap;

#define PTD_OWNER_CACHE_BITS 10

typedef struct ptd_cached_owner {
        uint64_t start, size; /* in the file */
        uint32_t region;
        ptd_landing landing; /* at the start, if it is an entry; and anywhere after it without that flag */
} ptd_cached_owner;

/* Zeroed at first. */
typedef struct ptd_leaps {
        /* Is held to judge. The reader holds it while it may use what find_owner does. It is recursive. */
        pthread_mutex_t lock;

        ptd_graph *graph;
        ptd_code_owner_fn find_owner;
        void *userdata;
        uint32_t edition; /* differs from that of all that it knew before */

        /* For each node. The first two are atomic, and stored last. */
        ptd_hops *hops;        /* as the graph's, for a node without leaps */
        ptd_landing *landings; /* at its start, once it is judged */
        uint16_t *counts;      /* of its instructions, up to and with its first leap */
        ptd_leap *items;

        ptd_cached_owner last_owner, owners[1 << PTD_OWNER_CACHE_BITS];
} ptd_leaps;

/* Keeps what it knows if the question is the same as last time. */
int ptd_leaps_prepare(ptd_leaps *leaps, ptd_graph *graph, ptd_code_owner_fn find_owner, void *userdata);
void ptd_leaps_clear(ptd_leaps *leaps);

static inline ptd_landing ptd_leaps_landing(const ptd_leaps *leaps, uint32_t node) {
        return __atomic_load_n(&leaps->landings[node], __ATOMIC_ACQUIRE);
}

/* For a node with instructions that lies at that bias in the view. */
void ptd_leaps_judge(ptd_leaps *leaps, ptd_code_view *view, uint32_t node, uint64_t bias);
