/* Counts operations that take more than one turn of the loop, so that a reply can wait for them all. */
#pragma once

#include <stddef.h>

typedef struct ptd_pending {
        size_t count;
        void (*on_idle)(void *userdata); /* the last one has ended */
        void *userdata;
} ptd_pending;

static inline void ptd_pending_begin(ptd_pending *pending) {
        pending->count++;
}

static inline void ptd_pending_end(ptd_pending *pending) {
        if (--pending->count == 0)
                pending->on_idle(pending->userdata);
}
