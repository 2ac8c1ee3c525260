/* Finds each time that any thread entered a function, or ran a source line or an address. */
#pragma once

#include "lib/analysis/stack/analysis.h"

/* Give a function, a file and a line, or else an address. */
typedef struct ptd_find_query {
        const char *function; /* see ptd_function_matches() */
        const char *file;     /* the last parts of its path */
        uint64_t line;
        uint64_t address;

        ptd_thread *thread; /* NULL stands for all */
        ptd_window window;
        uint64_t last; /* keep only so many of the newest; 0 keeps all */
} ptd_find_query;

typedef struct ptd_occurrence {
        ptd_thread *thread;
        uint64_t id; /* of the instruction; for a function, of its first one. 0 for a sample. */
        uint64_t time_ns;
        uint64_t address;             /* 0 if only the function is known */
        const ptd_function *function; /* NULL unless the query names one */
        /* The call or tail call that led to the function; 0 if it is older than the history. */
        uint64_t call_site;
        const ptd_function *caller; /* may be known without the call site */
} ptd_occurrence;

/* In the order of the clock, for the caller to free. -ENOENT if no binary has code for the line. */
int ptd_find(ptd_analysis *analysis, const ptd_find_query *query, ptd_occurrence **ret, size_t *ret_count,
             ptd_error *err);
