/* What an engine is asked to follow, and what it gives back. */
#pragma once

#include <ptd/cursor.h>

#include "lib/decode/flow/leaps.h"
#include "lib/decode/packets/parsed.h"

/* Items in one segment are numbered in this many bits. */
#define PTD_ORDINAL_BITS 28

/* The first instructions of a node, in the order of its blocks. */
typedef struct ptd_path_step {
        uint64_t bias; /* an address less its block's offset */
        uint32_t node;
        uint32_t end; /* the position after them */
} ptd_path_step;

/* Just after an instruction of a segment. */
typedef struct ptd_run_moment {
        uint32_t position, n_ticks;
} ptd_run_moment;

/* A call within a merged step. It began with a call or a tail call, and met nothing unusual. */
typedef struct ptd_paired_call {
        uint64_t call_site;
        uint32_t function, stub; /* ids; no stub has 0 */
        ptd_run_moment from;
        union {
                ptd_run_moment until;
                /* If it has not ended when its step does. */
                struct {
                        uint32_t never;  /* UINT32_MAX */
                        uint32_t origin; /* the function that ran before its tail call, or 0 */
                } open;
        };
        uint32_t inside_bytes; /* so much of what follows is its callees, and theirs */
        uint8_t depth;         /* within the step */
        uint8_t call_length;
        bool by_tail_call, ends_in_tail_call;
} ptd_paired_call;

static inline bool ptd_paired_call_is_open(const ptd_paired_call *call) {
        return call->open.never == UINT32_MAX;
}

static inline const ptd_paired_call *ptd_paired_call_skip(const ptd_paired_call *call) {
        return (const ptd_paired_call *) ((const uint8_t *) (call + 1) + call->inside_bytes);
}

#define PTD_PASSAGE_LIMIT_DECISIONS 256
/* Each may make a TNT and a TIP packet. */
#define PTD_PASSAGE_LIMIT_BYTES (PTD_PASSAGE_LIMIT_DECISIONS * (1 + PTD_IP_PACKET_LIMIT_BYTES))

/* The decisions of a merged step, as packets without return compression or deferred TIPs. No tick lies among
 * them, and the step ends with the last. */
typedef struct ptd_passage {
        uint64_t last_ip; /* in the packets, or 0; the first is not compressed */
        uint64_t size_bytes;
        uint8_t packets[];
} ptd_passage;

/* Passages lie one after the other, and are measured in words. */
static inline size_t ptd_passage_words(size_t size_bytes) {
        return (sizeof(ptd_passage) + size_bytes + sizeof(uint64_t) - 1) / sizeof(uint64_t);
}

/* Whether steps are merged into passages, and whether one of those may go on in another mapping. */
typedef enum ptd_transcribing {
        PTD_TRANSCRIBE_NOTHING,
        PTD_TRANSCRIBE_FREELY,
        PTD_TRANSCRIBE_EACH_MAPPING,
} ptd_transcribing;

/* What the reader of a path wants. A zeroed one wants a true step for each node. */
typedef struct ptd_interest {
        const ptd_leaps *leaps; /* by which calls are paired */
        uint32_t edition;       /* of those */
        bool hides_stubs;       /* so that a call begins where its stub leads to */
        bool only_open_calls;
        ptd_transcribing transcribing; /* if calls are not paired */
} ptd_interest;

/* Whether a path that was made for one interest has all that another wants. */
static inline bool ptd_interest_covers(ptd_interest made, ptd_interest wanted) {
        if (made.transcribing != wanted.transcribing)
                return false;
        return !made.leaps || (made.edition == wanted.edition && made.hides_stubs == wanted.hides_stubs &&
                               made.only_open_calls <= wanted.only_open_calls);
}

/* The instructions of a segment. A position counts those that came before. */
typedef struct ptd_segment_path {
        uint64_t position;
        /* How many more steps that take no decision are allowed. That bounds what a few damaged packets can
         * cost. */
        uint64_t spare_steps;
        bool keep; /* otherwise they are only counted, and the rest is unused */
        /* If calls are paired or passages written, a step with PTD_MERGED_NODE stands for many, and its bias
         * is where they begin. The first and the last step of a run are always true ones. */
        ptd_interest interest;
        ptd_path_step *steps;
        size_t n_steps, steps_capacity;
        /* In the order of their starts. Each merged step has one that is made up and holds all its others.
         * That lasts from its start until its last leap. */
        ptd_paired_call *calls;
        size_t n_calls, calls_capacity;
        uint64_t *passages; /* one for each merged step, if they are written */
        size_t n_passage_words, passages_capacity;
        ptd_tick *tick, *end_tick; /* the parsed segment's that have no position yet */
} ptd_segment_path;

void ptd_path_reset(ptd_segment_path *path, ptd_parsed_segment *parsed, uint64_t spare_steps);
void ptd_path_clear(ptd_segment_path *path);
/* Makes room for that many more steps. -EFBIG once the segment has too many instructions to number. */
int ptd_path_reserve(ptd_segment_path *path, size_t n_steps);
int ptd_path_reserve_calls(ptd_segment_path *path, size_t n_calls);
/* Where the next one is to be written. NULL if memory is short. */
ptd_passage *ptd_path_reserve_passage(ptd_segment_path *path);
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
