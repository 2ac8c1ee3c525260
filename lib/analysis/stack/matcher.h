/* Picks calls by a name that a user typed, asking about each function only once. */
#pragma once

#include "lib/analysis/stack/calls.h"

/* Zero all but the name. */
typedef struct ptd_matcher {
        const char *name;
        uint8_t *verdicts; /* by function id */
        size_t n_verdicts;
} ptd_matcher;

void ptd_matcher_clear(ptd_matcher *matcher);

/* The PLT entry's name counts too, so that "memcpy" finds whichever variant the CPU was given. */
bool ptd_matcher_accepts(ptd_matcher *matcher, const ptd_call *call);

/* Picks a function's calls and all that they did out of a list of calls. Zero all but matcher.name. */
typedef struct ptd_subtrees {
        ptd_matcher matcher;
        bool matched;  /* some call has */
        bool inside;   /* reset it between threads */
        ptd_call root; /* the call that matched, or the tail call that it has ended in */
} ptd_subtrees;

/* Takes each event but the LEAVEs. Returns whether it lies in such a call. */
bool ptd_subtrees_follow(ptd_subtrees *s, const ptd_call_event *event);
