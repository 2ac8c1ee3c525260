/* The inside of a ptd_why. why.c and others.c gather it, recent.c and finding.c add their parts, and text.c
 * and json.c show it. */
#pragma once

#include "lib/analysis/waits/delay.h"
#include "lib/analysis/why/activity.h"
#include "lib/analysis/why/values.h"
#include "lib/base/text.h"

#define PTD_WHY_CALLS 6
#define PTD_WHY_LINES 5
#define PTD_WHY_NAMELESS 4
/* Enough to reach back to the program's own code from an abort deep in the C library. */
#define PTD_WHY_LONG_TAIL 100000

/* So many like calls in a row, of which this is the last. */
typedef struct ptd_recent_call {
        ptd_call call;
        uint64_t count;
        ptd_symbol_context site;
} ptd_recent_call;

typedef struct ptd_recent_line {
        ptd_symbol_context context;
        uint64_t time_ns;
        char *text; /* of the source line, or of the instruction where there is no line; may be NULL */
} ptd_recent_line;

typedef struct ptd_other_thread {
        ptd_activity activity;
        ptd_frame_list stack;
        char *description;
        /* Of those with the same state and stack, the first stands for all, and counts them. */
        struct ptd_other_thread *first_alike;
        size_t n_alike;
} ptd_other_thread;

typedef struct ptd_deadlocked {
        ptd_thread *thread;
        ptd_thread *awaited;        /* for whose lock or end it waits; NULL if the lock notes no owner */
        ptd_symbol_context context; /* without a function if its stack is unknown */
} ptd_deadlocked;

typedef struct ptd_why {
        ptd_analysis *analysis;
        const ptd_trigger_record *trigger;
        ptd_window window; /* as it was asked for */
        bool sampled;
        uint64_t resolution_ns;
        uint64_t zero_ns;  /* the event; 0 if there is none */
        uint64_t end_ns;   /* the moment that is explained: the event, unless the window says otherwise */
        uint64_t until_ns; /* the same, or 0 if that is simply where the history ends */
        char *headline;
        const ptd_why_values *values; /* NULL without a core dump */

        /* The thread that is explained in full. activity.thread is NULL if the bundle has none. */
        ptd_activity activity;
        bool fired;   /* the event was this thread's, and is the moment that is explained */
        bool reached; /* the tail has the thread's instructions right up to that moment */
        ptd_tail tail;
        ptd_backtrace backtrace;
        bool shortened;                     /* the history goes further back than was read */
        ptd_frame_list *stack;              /* one of the backtrace's two */
        ptd_symbol_context *frame_contexts; /* one for each of its frames; NULL if there are none */
        const char *finding;                /* a stable name */
        char *explanation;
        const ptd_backtrace_frame *blamed; /* of the stack, if the finding chose one */
        /* Both oldest first. */
        ptd_recent_call *calls;
        size_t n_calls;
        ptd_recent_line lines[PTD_WHY_LINES];
        size_t n_lines;
        /* Binaries in which a frame of the stack has no name. */
        const ptd_file *nameless[PTD_WHY_NAMELESS];
        size_t n_nameless;
        ptd_delay delay; /* of a slow call */
        ptd_deadlocked *deadlock;
        size_t n_deadlocked;
        bool no_cycle; /* is known; they are those of a stuck process that wait for a lock */

        ptd_other_thread *others; /* those of the event's process first, and then the busiest */
        size_t n_others;
} ptd_why;

static inline ptd_symbol_context ptd_why_context(const ptd_why *why, uint64_t address, uint64_t time_ns) {
        return ptd_symbol_context_at(why->analysis->symbols, ptd_thread_process(why->activity.thread),
                                     address, time_ns);
}

static inline bool ptd_why_crashed(const ptd_why *why) {
        return why->fired && (why->trigger->signal != 0 || why->trigger->panic);
}

/* NULL unless the values have the arguments of this stack. */
static inline const ptd_why_values *ptd_why_values_of(const ptd_why *why, const ptd_frame_list *stack) {
        return why->values && why->values->thread == why->activity.thread && why->fired &&
                               stack == &why->backtrace.stack && stack->time_ns == 0
                       ? why->values
                       : NULL;
}

/* What times are shown from: the event or, without one, the end of the thread's history. */
static inline uint64_t ptd_why_origin_ns(const ptd_why *why) {
        return why->zero_ns ?: why->activity.last_ns;
}

int ptd_why_add_others(ptd_why *why, const ptd_thread *except, ptd_error *err);
/* Takes a spinning thread, or else the last one to run, out of the others. NULL if there are none. */
ptd_thread *ptd_why_take_likeliest(ptd_why *why);
/* Finds those that are alike, once the others are final. */
int ptd_why_group_others(ptd_why *why);
void ptd_other_thread_clear(ptd_other_thread *other);

/* The tail is short at first, which mostly does. */
int ptd_why_lengthen_tail(ptd_why *why, ptd_thread *thread, ptd_error *err);
/* Needs a tail that is not empty. */
int ptd_why_add_recent(ptd_why *why, ptd_error *err);

int ptd_why_add_finding(ptd_why *why, ptd_error *err);

/* A finder either concludes, which yields true, or returns false and leaves the matter to the next one. */
#define PTD_CONCLUDE(why, name, ...) \
        ((why)->finding = (name), (why)->explanation = ptd_format(__VA_ARGS__), true)

/* For finders. Frames are counted from the innermost, and n_frames stands for none. */
size_t ptd_why_own_frame(const ptd_why *why, size_t first);
/* The outermost frame of that function, by any name that ptd_function_matches() takes. */
size_t ptd_why_find_frame(const ptd_why *why, const char *name);
static inline bool ptd_why_has_frame(const ptd_why *why, const char *name) {
        return ptd_why_find_frame(why, name) < why->stack->n_frames;
}

/* What a function in the stack tells. */
typedef struct ptd_sign {
        const char *function, *finding, *words;
} ptd_sign;

/* The first of the signs that the stack has, or NULL. They end with a zeroed one. */
const ptd_sign *ptd_why_find_sign(const ptd_why *why, const ptd_sign *signs, size_t *ret_frame);
/* "dispatch at server.c:41", for the program's own frame at or above this one, which becomes the blamed one.
 */
ptd_phrase ptd_why_blame(ptd_why *why, size_t first);
/* " (address 0x8, a null pointer)", or nothing if the bundle does not say what went wrong. */
ptd_phrase ptd_why_fault_detail(const ptd_why *why);

/* In fault.c. */
bool ptd_find_smashed_return(ptd_why *why);
bool ptd_find_bad_call(ptd_why *why);
bool ptd_find_stack_overflow(ptd_why *why);
bool ptd_find_fault(ptd_why *why);
bool ptd_conclude_stack_overflow(ptd_why *why);
/* Whether the backtrace's stray return is what brought the thread down. */
bool ptd_why_stray_was_fatal(const ptd_why *why);

/* In lost-code.c. */
bool ptd_find_lost_code(ptd_why *why);
/* A file that was changed under the process that faulted, or NULL. */
const ptd_file *ptd_why_overwritten_file(const ptd_why *why);

/* In limit.c. */
bool ptd_find_limit(ptd_why *why);

/* In hang.c. */
int ptd_why_add_deadlock(ptd_why *why);
bool ptd_find_deadlock(ptd_why *why);
bool ptd_find_watchdog_kill(ptd_why *why);

/* In slow.c. */
int ptd_why_add_delay(ptd_why *why, ptd_error *err);
bool ptd_find_slow_call(ptd_why *why);

/* In panic.c. */
bool ptd_find_panic(ptd_why *why);

/* In abort.c. */
bool ptd_find_sender(ptd_why *why);
bool ptd_find_abort(ptd_why *why);
/* For a thread that has ended its program on purpose. False if its stack does not tell why. */
bool ptd_conclude_abort(ptd_why *why);
bool ptd_find_raise(ptd_why *why);
/* Whether the stack has a function that does. */
bool ptd_why_sends_signal(const ptd_why *why);
