/* A thread's call stack where its history ends. */
#pragma once

#include "lib/analysis/stack/walk.h"

typedef struct ptd_backtrace_frame {
        const ptd_function *function;
        const ptd_function *origin; /* the function that jumped here and left no frame, or NULL */
        uint64_t address;           /* its call of the frame before; 0 in the innermost frame */
        uint64_t start_ns;
        ptd_call_start start;
        uint64_t count;  /* of such frames in a row */
        bool from_state; /* it was unwound, and the history does not have it */
        bool uncounted;  /* there may be many more than count */
} ptd_backtrace_frame;

typedef struct ptd_frame_list {
        ptd_backtrace_frame *frames; /* innermost first */
        size_t n_frames;
        uint64_t depth;   /* with the repeated frames, and the outer ones for which there was no room */
        bool whole;       /* the thread's state shows that no outer frame is missing */
        bool cut;         /* it shows that some are */
        uint64_t time_ns; /* when the stack was so; 0 if that is the moment that was asked about */
} ptd_frame_list;

/* Adds an outer frame, or counts it with the last one. Past 256 different ones, only the depth grows. */
int ptd_frame_list_add(ptd_frame_list *list, ptd_backtrace_frame frame);
void ptd_frame_list_clear(ptd_frame_list *list);

/* A zeroed one is empty. */
typedef struct ptd_backtrace {
        ptd_frame_list stack;

        uint64_t first_ns; /* when the walk's history begins */
        uint64_t gaps;
        const char *last_gap;
        uint64_t last_gap_ns;
        ptd_stray_return stray;  /* the last one */
        ptd_frame_list at_stray; /* the stack that it left */
} ptd_backtrace;

/* options needs no fn. */
int ptd_backtrace_read(ptd_backtrace *backtrace, ptd_analysis *analysis, ptd_thread *thread,
                       ptd_walk_options options, ptd_error *err);
void ptd_backtrace_clear(ptd_backtrace *backtrace);
