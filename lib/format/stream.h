/* The Intel PT packets of one CPU or thread. */
#pragma once

#include "lib/base/blob.h"

/* The packet at which decoding can begin. */
#define PTD_PSB "\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82"
#define PTD_PSB_SIZE 16

/* A place where the bytes of a stream do not continue the ones before. */
typedef struct ptd_break {
        uint64_t offset;
        char *cause;
} ptd_break;

/* The cause of the one break that hides nothing from before the event. Bundles hold it, so it must not
 * change. */
#define PTD_BREAK_AFTER_FAULT "the ring was overwritten after the fault, before ptd could stop it"

typedef struct ptd_stream {
        ptd_blob packets; /* oldest first */
        bool wrapped;     /* older packets were overwritten */
        ptd_break *breaks;
        size_t n_breaks;
} ptd_stream;

/* Copies the cause. Changes nothing if memory is short. */
int ptd_stream_add_break(ptd_stream *stream, uint64_t offset, const char *cause);
void ptd_stream_clear(ptd_stream *stream);
