/* A moment in a process's history, which moves either way with all threads in the order of the clock.
 *
 * A thread's position is the instruction that it is about to run, or its end, whose id is PTD_NO_ITEM. */
#pragma once

#include "lib/debug/history/debuggee.h"

typedef struct ptd_position {
        ptd_item item;
        bool found; /* the rest has been worked out for this moment */
        bool lost;  /* the history does not say where the thread is before it comes to that item */
} ptd_position;

typedef struct ptd_replay {
        const ptd_debuggee *debuggee;
        size_t leader; /* the thread that has moved last */
        uint64_t now_ns;
        ptd_position *positions;
        bool may_cross[2]; /* by ptd_direction: the leader has already stopped at the gap on that side */
        bool crashed;      /* the last stop has told of the crash */
} ptd_replay;

typedef enum ptd_replay_stop_reason {
        PTD_REPLAY_STEP,
        PTD_REPLAY_BREAKPOINT,
        PTD_REPLAY_EVENT,
        PTD_REPLAY_GAP,
        PTD_REPLAY_EDGE, /* of the history */
} ptd_replay_stop_reason;

typedef struct ptd_replay_stop {
        size_t thread;
        ptd_item item;
        ptd_replay_stop_reason reason;
        ptd_direction direction;
        const char *cause; /* of a gap, and of an edge that has one */
        bool all_ended;    /* every thread is at its end */
} ptd_replay_stop;

/* Starts at the event. */
int ptd_replay_init(ptd_replay *replay, const ptd_debuggee *debuggee);
void ptd_replay_clear(ptd_replay *replay);
void ptd_replay_move(ptd_replay *replay, const ptd_replay_stop *stop);

/* All of these return a negative errno if decoding fails. */
int ptd_replay_position(ptd_replay *replay, size_t thread, ptd_position *ret);

/* These find where the replay would stop, and do not move it. Only the given thread's gaps stop it. */
int ptd_replay_plan_step(ptd_replay *replay, size_t thread, ptd_direction direction, ptd_replay_stop *ret);
/* The breakpoints are sorted. */
int ptd_replay_plan_run(ptd_replay *replay, size_t thread, ptd_direction direction,
                        const uint64_t *breakpoints, size_t n_breakpoints, ptd_replay_stop *ret);
