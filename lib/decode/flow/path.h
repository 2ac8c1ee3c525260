/* What an engine is asked to follow, and what it gives back. */
#pragma once

#include <ptd/cursor.h>

#include "lib/decode/flow/graph.h"
#include "lib/decode/packets/parsed.h"

/* Items in one segment are numbered in this many bits. */
#define PTD_ORDINAL_BITS 28

/* The first instructions of a node, in the order of its blocks. */
typedef struct ptd_path_step {
        uint64_t bias; /* an address less its block's offset */
        uint32_t node;
        uint32_t end; /* the position after them */
} ptd_path_step;

/* What the reader of a path makes of a node. */
typedef enum ptd_verdict {
        PTD_VERDICT_NONE,    /* it has not met the node yet */
        PTD_VERDICT_PIVOTAL, /* it must see the node even in a call that returns */
        PTD_VERDICT_NOTABLE,
        PTD_VERDICT_CALL,  /* the first instruction that it looks at is the node's call */
        PTD_VERDICT_PLAIN, /* it looks at no instruction, and the node ends in a branch */
} ptd_verdict;

/* Which instructions the reader of a path will look at. A zeroed one is interested in all. */
typedef struct ptd_interest {
        const uint8_t *verdicts; /* for each node; atomic, since the reader judges nodes as it meets them */
        uint32_t edition;        /* differs from that of all earlier verdicts */
        bool skips_calls;        /* that return */
} ptd_interest;

/* Whether a path that was made for one interest has all that another wants. */
static inline bool ptd_interest_covers(ptd_interest made, ptd_interest wanted) {
        return !made.verdicts || (made.edition == wanted.edition && made.skips_calls <= wanted.skips_calls);
}

/* The instructions of a segment. A position counts those that came before. */
typedef struct ptd_segment_path {
        uint64_t position;
        /* How many more steps that take no decision are allowed. That bounds what a few damaged packets can
         * cost. */
        uint64_t spare_steps;
        bool keep; /* otherwise they are only counted, and the rest is unused */
        /* One step may stand for many that are of no interest. It then begins where they do, with a node
         * that is of no interest either. The first and the last step of a run are always true ones. */
        ptd_interest interest;
        ptd_path_step *steps;
        size_t n_steps, steps_capacity;
        ptd_tick *tick, *end_tick; /* the parsed segment's that have no position yet */
} ptd_segment_path;

void ptd_path_reset(ptd_segment_path *path, ptd_parsed_segment *parsed, uint64_t spare_steps);
void ptd_path_clear(ptd_segment_path *path);
/* Makes room for that many more steps. -EFBIG once the segment has too many instructions to number. */
int ptd_path_reserve(ptd_segment_path *path, size_t n_steps);
int ptd_path_add(ptd_segment_path *path, uint64_t bias, uint32_t node, unsigned count);

/* Adds one instruction to the last step. */
void ptd_path_extend(ptd_segment_path *path);

/* Says that each of the last count steps took a decision, up to just before end_decision. A tick goes before
 * the instruction that takes the decision after it. */
void ptd_path_place_ticks(ptd_segment_path *path, uint32_t end_decision, size_t count);

/* A walk from some address to the end of a stretch, or to a fault. The engine moves it along. */
typedef struct ptd_run {
        const ptd_stretch *stretch;
        uint64_t address; /* of the next instruction; 0 if that is unknown */
        uint32_t decision, target;
        bool continues; /* the run before ended without loss, so its calls can still return */

        ptd_fault fault;
        uint64_t fault_address;
        const char *cause;
} ptd_run;

/* Without its call, a compressed return leads nowhere. */
static inline void ptd_run_lose_return(ptd_run *run, uint64_t address) {
        run->address = 0;
        run->fault = PTD_FAULT_MISSING_CODE;
        run->fault_address = address;
        run->cause = "this returns to a call that was made in code that could not be decoded";
}

static inline void ptd_run_fail(ptd_run *run, ptd_fault fault, uint64_t address, const char *cause) {
        run->address = run->fault_address = address;
        run->fault = fault;
        run->cause = cause;
}

typedef struct ptd_guards {
        uint64_t loop_threshold, run_limit;
} ptd_guards;
