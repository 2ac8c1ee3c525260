/* What a thread was doing at a moment, in a few words. */
#pragma once

#include "lib/analysis/stack/backtrace.h"
#include "lib/analysis/stack/runtime.h"
#include "lib/analysis/why/symbol-context.h"
#include "lib/analysis/why/tail.h"

typedef enum ptd_state {
        PTD_STATE_SPINNING,
        PTD_STATE_LOOPING,
        PTD_STATE_RUNNING,
        PTD_STATE_PREEMPTED,
        PTD_STATE_BLOCKED,
        PTD_STATE_SYSTEM_CALL, /* no switch record says that it left the CPU there */
        PTD_STATE_CRASHED,
        PTD_STATE_EXITED,
        PTD_STATE_UNSTARTED,
        PTD_STATE_UNSEEN, /* none of its instructions is in the history */
} ptd_state;

const char *ptd_state_name(ptd_state state);

typedef struct ptd_activity {
        ptd_thread *thread;
        ptd_state state;
        uint64_t moment_ns;   /* that is described; 0 if unknown */
        uint64_t last_ns;     /* of its last instruction or sample until then */
        uint64_t duration_ns; /* in that state until the moment; 0 if unknown */
        bool began_earlier;   /* than the history, so that is a lower bound */
        bool longer;          /* than that, since the records reach no further back */
        bool stopped;         /* by a signal or a debugger, which is why it is blocked */
        const char *file;     /* that it is blocked on, or NULL */
        ptd_loop loop;
        const char *gap; /* why the history ends early, or NULL */

        /* The innermost function outside the runtime, and the runtime's function that it had called. */
        ptd_symbol_context context;
        ptd_phrase callee;
        uint64_t placed_ns; /* when it was there, if not at the moment */
} ptd_activity;

static inline bool ptd_activity_is_alive(const ptd_activity *activity) {
        return activity->state != PTD_STATE_EXITED && activity->state != PTD_STATE_UNSTARTED;
}

/* Sets all but the context and the callee. end_ns is the moment asked about, or 0 if it is unknown. */
ptd_activity ptd_activity_of(ptd_analysis *analysis, ptd_thread *thread, const ptd_tail *tail,
                             uint64_t end_ns);

/* For a state that the trigger knows better. */
void ptd_activity_set_state(ptd_activity *activity, ptd_state state);

/* The first frame from this one outward that runs the program's own code, or n_frames. */
size_t ptd_activity_own_frame(const ptd_activity *activity, ptd_analysis *analysis,
                              const ptd_frame_list *stack, size_t first);
/* Sets the context and the callee. Returns false if the stack has only the runtime's frames. */
bool ptd_activity_place(ptd_activity *activity, ptd_analysis *analysis, const ptd_frame_list *stack);
/* "read, called by worker at server.c:88" */
ptd_phrase ptd_activity_place_phrase(const ptd_activity *activity);

/* "blocked for 3 ms in read, called by worker at server.c:88", in raw bytes. NULL if memory is short. */
char *ptd_activity_describe(const ptd_activity *activity, bool sampled);
