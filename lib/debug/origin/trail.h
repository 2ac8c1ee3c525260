/* Follows a suspect back, and lists the places on its way that a reader would care about. */
#pragma once

#include "lib/debug/origin/suspect.h"
#include "lib/debug/variables/naming.h"

/* A value as a sentence speaks of it. */
typedef struct ptd_subject {
        ptd_phrase name;
        ptd_shown_value value;
} ptd_subject;

typedef struct ptd_trail {
        ptd_origin origins[PTD_MAX_ORIGINS]; /* newest first */
        size_t count;
        ptd_subject subject;

        /* These point into the list, or are NULL. */
        const ptd_origin *cause;  /* the newest that did more than pass it on inside a function */
        const ptd_origin *source; /* an older one, which made the very value that the cause passed on */
        const ptd_origin *freed;  /* of memory that was used afterwards */
        bool stale_store;         /* it was the cause's store that used it */
        bool freed_twice;
        ptd_phrase declared; /* the line of a local variable that was never set, or empty */

        ptd_hop_kind end;
        ptd_holder last; /* the oldest that is known to have held it */
} ptd_trail;

void ptd_trail_follow(ptd_trail *trail, const ptd_heap *heap, const ptd_bad_value *suspect);
