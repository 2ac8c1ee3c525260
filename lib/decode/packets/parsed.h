/* Reads a segment's packets without looking at any code. What it finds is the same for both engines: where
 * tracing was on, when that was, and what the branches decided. */
#pragma once

#include "lib/decode/packets/index.h"

/* Larger segments are refused. Hardware makes them 64 MiB at most. */
#define PTD_SEGMENT_LIMIT_BYTES (128 * PTD_MIB)

/* One byte for each branch that left a mark in the trace. */
enum {
        PTD_DECISION_NOT_TAKEN,
        PTD_DECISION_TAKEN,
        PTD_DECISION_TARGET, /* the next of the parsed segment's targets */
        PTD_DECISION_END,    /* follows each stretch */
};

typedef struct ptd_tick {
        uint64_t tsc;      /* never decreases within a segment */
        uint32_t decision; /* the one that follows */
        uint32_t position; /* instructions of the segment before it, once they are known */
} ptd_tick;

typedef enum ptd_stretch_kind {
        PTD_STRETCH_TRACED,
        /* These only mark a place between the others. */
        PTD_STRETCH_OVERFLOW,
        PTD_STRETCH_DAMAGE,
        PTD_STRETCH_CLOCK_JUMP,
} ptd_stretch_kind;

typedef enum ptd_stretch_end {
        PTD_ENDS_OPEN,        /* nothing is known after the last decision */
        PTD_ENDS_AT_ADDRESS,  /* execution reached end_address, where the next segment takes over */
        PTD_ENDS_DIVERTED,    /* an interrupt came at end_address, and the next stretch is its handler */
        PTD_ENDS_INTERRUPTED, /* an interrupt came at end_address, and tracing stopped */
        PTD_ENDS_FAR_BRANCH,  /* tracing stopped at the next far branch */
        PTD_ENDS_FILTERED,    /* tracing stopped at the next branch that can lead to end_address */
} ptd_stretch_end;

/* A time known only by its bounds, in TSC units. */
typedef struct ptd_interval {
        uint64_t from, until; /* 0 and PTD_NEVER if unknown */
} ptd_interval;

/* The packets from where tracing came on to where it went off. No thread switch lies within. */
typedef struct ptd_stretch {
        ptd_stretch_kind kind;
        ptd_stretch_end end;
        uint64_t address, end_address;
        uint32_t offset, end_offset; /* in the segment; the packet that gave the address lies before */
        uint32_t first_decision, end_decision, first_target;
        uint32_t first_tick, end_tick;
        uint8_t mode;
        bool follows; /* nothing was lost since the stretch before, so its calls can still return */
        bool from_psb;
        bool dated;        /* a clock reading has come since it began */
        uint32_t entrance; /* its number among the parsed segment's, plus 1; or 0 */

        ptd_interval began, ended;
        uint64_t running_tsc;     /* a time at which it certainly was running, or 0 */
        uint64_t restart_tsc;     /* of the first TSC packet since tracing went off, or 0 */
        uint64_t rewound_tsc;     /* what the clock jumped back to later in the segment, or 0 */
        uint64_t jumped_from_tsc; /* of a jump */
        const char *cause;        /* of damage */
} ptd_stretch;

/* A TIP.PGE before which all is settled, as the clock was read since tracing went off, and the state that a
 * parser needs to begin there. */
typedef struct ptd_entrance {
        uint32_t offset;
        uint8_t mode;
        bool saw_mtc, saw_cyc;
        uint64_t address;
        uint64_t tick_tsc; /* of the last tick before it */
        ptd_packet_clock clock;
} ptd_entrance;

typedef struct ptd_parse_options {
        const ptd_timing *timing;
        bool split_at_kernel; /* a jump into or out of the kernel ends a stretch, as a switch may follow */
        bool skd007, skz84;   /* errata that garble packets */
} ptd_parse_options;

/* Zeroed at first, and then reused from segment to segment. */
typedef struct ptd_parsed_segment {
        const uint8_t *data;
        size_t size;
        bool unusual; /* has something that only libipt follows */
        bool clock_jumped;

        ptd_stretch *stretches;
        ptd_entrance *entrances;
        uint8_t *decisions;
        uint64_t *targets;
        ptd_tick *ticks;
        size_t n_stretches, n_entrances, n_decisions, n_targets, n_ticks;
        size_t capacity_bytes; /* the largest segment that the last three have room for */
} ptd_parsed_segment;

/* stream is the start of the whole stream. -EFBIG if the segment is over the limit. */
int ptd_parse_segment(ptd_parsed_segment *parsed, const ptd_parse_options *options, const uint8_t *stream,
                      const ptd_segment *segment);
/* Reads only from one entrance to the offset of another. An offset of 0 stands for the segment's own start
 * or end. What it finds is numbered from 0. */
int ptd_parse_between(ptd_parsed_segment *parsed, const ptd_parse_options *options, const uint8_t *stream,
                      const ptd_segment *segment, const ptd_entrance *entrance, uint32_t end_offset);
void ptd_parsed_clear(ptd_parsed_segment *parsed);

/* The first of a stretch's ticks that does not come before a decision. */
static inline uint32_t ptd_parsed_tick_at(const ptd_parsed_segment *parsed, const ptd_stretch *stretch,
                                          uint32_t decision) {
        return PTD_BISECT(i, stretch->first_tick, stretch->end_tick, parsed->ticks[i].decision < decision);
}
