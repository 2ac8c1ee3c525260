/* Reads a segment's packets without looking at any code. What it finds is the same for both engines: where
 * tracing was on, when that was, and what the branches decided. */
#pragma once

#include "lib/decode/packets/index.h"
#include "lib/format/packet.h"

/* Larger segments are refused. Hardware makes them 64 MiB at most. */
#define PTD_SEGMENT_LIMIT_BYTES (128 * PTD_MIB)

/* One byte for each branch that left a mark in the trace. */
enum {
        PTD_DECISION_NOT_TAKEN,
        PTD_DECISION_TAKEN,
        PTD_DECISION_TARGET, /* the next of the parsed segment's targets */
        PTD_DECISION_END,    /* follows each stretch */
        PTD_DECISION_MASK = 3,
        PTD_DECISION_FIRST = 4, /* is added to the first bit of each TNT packet */
};

static inline bool ptd_decision_is_bit(unsigned decision) {
        return (decision & PTD_DECISION_MASK) <= PTD_DECISION_TAKEN;
}

/* How many bits, from first on, the TNT packet has that nothing but targets parts from a decision. Those are
 * the bits that may have come after a deferred target there. *ret_end is where they end; ret_end may be
 * NULL. */
static inline unsigned ptd_decisions_bits_before(const uint8_t *decisions, uint32_t first, uint32_t at,
                                                 uint32_t *ret_end) {
        uint32_t end;

        while (at > first && decisions[at - 1] == PTD_DECISION_TARGET)
                at--;
        end = at;
        while (at > first && end - at < PTD_LONG_TNT_BITS && ptd_decision_is_bit(decisions[at - 1]))
                if (decisions[--at] & PTD_DECISION_FIRST)
                        break;
        if (ret_end)
                *ret_end = end;
        return end - at;
}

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

/* A time known only by its bounds, in TSC units unless its name says otherwise. */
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
        bool changes_mode;
        /* Its first decisions repeat the bits before the TIP that began it, and that target, which may be a
         * deferred one. */
        bool repeats_target;
        bool dated;        /* a clock reading has come since it began */
        uint32_t entrance; /* its number among the parsed segment's, plus 1; or 0 */

        ptd_interval began, ended;
        uint64_t running_tsc;     /* a time at which it certainly was running, or 0 */
        uint64_t restart_tsc;     /* of the first TSC packet since tracing went off, or 0 */
        uint64_t rewound_tsc;     /* what the clock jumped back to later in the segment, or 0 */
        uint64_t jumped_from_tsc; /* of a jump */
        const char *cause;        /* of damage */
} ptd_stretch;

/* Whether it certainly ran user code all the time from running_tsc until ended.from. */
static inline bool ptd_stretch_runs_user_code(const ptd_stretch *stretch) {
        return stretch->kind == PTD_STRETCH_TRACED && stretch->running_tsc != 0 &&
               (int64_t) stretch->address >= 0 && stretch->rewound_tsc == 0;
}

/* Widens bounds in nanoseconds by the doubt about the clock's offset. */
static inline ptd_interval ptd_timing_widen(const ptd_timing *timing, ptd_interval ns) {
        return (ptd_interval){ ns.from - PTD_MIN(ns.from, timing->doubt_ns),
                               ns.until + PTD_MIN(PTD_NEVER - ns.until, timing->doubt_ns) };
}

/* A TIP.PGE before which nothing is left open, as the clock was read since tracing went off, and the state
 * that a parser needs to begin there. */
typedef struct ptd_entrance {
        uint32_t offset;
        uint8_t mode;
        bool saw_mtc, saw_cyc, dropped_mtc;
        uint64_t address;
        uint64_t tick_tsc; /* of the last tick before it */
        ptd_packet_clock clock;
} ptd_entrance;

typedef struct ptd_parse_options {
        const ptd_timing *timing;
        bool split_at_kernel; /* a jump into or out of the kernel ends a stretch, as a switch may follow */
        bool skd007, skz84;   /* errata that garble packets */
        bool wide;            /* only if ptd_can_parse_wide() */
} ptd_parse_options;

/* Whether this CPU has the vector instructions that find the same in less time. */
bool ptd_can_parse_wide(void);

/* Zeroed at first, and then reused from segment to segment. */
typedef struct ptd_parsed_segment {
        const uint8_t *data;
        size_t size;
        bool unusual; /* has something that only libipt follows */
        bool clock_jumped;
        bool clock_wrapped; /* in an overflow, which has widened the times of the stretches after it */

        ptd_stretch *stretches;
        ptd_entrance *entrances;
        uint8_t *decisions;
        uint64_t *targets;
        ptd_tick *ticks;
        size_t n_stretches, n_entrances, n_decisions, n_targets, n_ticks;
        size_t capacity_bytes; /* the largest segment that the last three arrays have room for */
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
