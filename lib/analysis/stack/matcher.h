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
