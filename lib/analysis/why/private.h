/* The inside of a ptd_why. why.c gathers it, recent.c and finding.c add their parts, and text.c and json.c
 * show it. */
#pragma once

#include "lib/analysis/why/activity.h"

#define PTD_WHY_CALLS 6
#define PTD_WHY_LINES 5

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
        char *description;
} ptd_other_thread;

typedef struct ptd_why {
        ptd_analysis *analysis;
        const ptd_trigger_record *trigger;
        ptd_window window;
        bool sampled;
        uint64_t resolution_ns;
        uint64_t end_ns; /* the moment that is explained; 0 if unknown */
        char *headline;

        /* The thread that is explained in full. activity.thread is NULL if the bundle has none. */
        ptd_activity activity;
        bool fired; /* the trigger names it, and the window reaches the trigger */
        ptd_tail tail;
        ptd_backtrace backtrace;
        bool shortened;                     /* the history goes further back than was read */
        ptd_frame_list *stack;              /* one of the backtrace's two */
        ptd_symbol_context *frame_contexts; /* one for each of its frames */
        const char *finding;                /* a stable name */
        char *explanation;
        /* Both oldest first. */
        ptd_recent_call *calls;
        size_t n_calls;
        ptd_recent_line lines[PTD_WHY_LINES];
        size_t n_lines;

        ptd_other_thread *others; /* the busiest first */
        size_t n_others;
} ptd_why;

static inline ptd_symbol_context ptd_why_context(const ptd_why *why, uint64_t address, uint64_t time_ns) {
        return ptd_symbol_context_at(why->analysis->symbols, ptd_thread_process(why->activity.thread),
                                     address, time_ns);
}

static inline bool ptd_why_crashed(const ptd_why *why) {
        return why->fired && why->trigger->signal != 0;
}

/* These need a tail that is not empty. */
int ptd_why_add_recent(ptd_why *why, ptd_error *err);
/* Whether the backtrace's stray return is what brought the thread down. */
bool ptd_why_stray_was_fatal(const ptd_why *why);

int ptd_why_add_finding(ptd_why *why, ptd_error *err);

/* "SIGSEGV" */
ptd_phrase ptd_signal_phrase(uint64_t signal);
