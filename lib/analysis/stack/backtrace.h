/* A thread's call stack where its history ends. */
#pragma once

#include "lib/analysis/stack/walk.h"

typedef struct ptd_backtrace_frame {
        const ptd_function *function;
        const ptd_function *origin; /* the function that jumped here and left no frame, or NULL */
        uint64_t address;           /* its call of the frame before; 0 in the innermost frame */
        uint64_t start_ns;
        ptd_call_start start;
        uint64_t count; /* of such frames in a row */
} ptd_backtrace_frame;

typedef struct ptd_frame_list {
        ptd_backtrace_frame *frames; /* innermost first */
        size_t n_frames;
        uint64_t depth; /* with the repeated frames, and the outer ones for which there was no room */
} ptd_frame_list;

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

/* Whether a function is part of the C, C++ or Rust runtime, and so seldom what the reader is after. */
bool ptd_function_is_runtime(const ptd_function *function);
