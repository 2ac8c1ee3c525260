/* Turns one thread's decoded items back into Intel PT packets that any decoder reads the same way: no return
 * compression, no deferred TIP, whole TSC packets for time, and an overflow packet at each gap. */
#pragma once

#include "lib/convert/export/export.h"

typedef struct ptd_encoder ptd_encoder;

/* Each returns 0 or a negative errno. */
typedef struct ptd_encoder_sink {
        /* Called before the first instruction in another mapping or on another CPU, and before the first
         * after tracing stopped. It may call ptd_encoder_cut(). mapping may be NULL. */
        int (*arrive)(ptd_encoder *encoder, const ptd_item *item, const ptd_mapping *mapping,
                      void *userdata);
        /* Whole packets. tsc is the latest time in them, or 0. */
        int (*write)(const uint8_t *packets, size_t size, uint64_t tsc, void *userdata);
        void *userdata;
        bool needs_time;               /* a stream starts with a TSC, even where its time is unknown */
        ptd_transcribing transcribing; /* PTD_TRANSCRIBE_FREELY spares it some arrivals in other mappings */
} ptd_encoder_sink;

int ptd_encode_thread(ptd_export *export, ptd_thread *thread, const ptd_encoder_sink *sink, ptd_error *err);

/* Ends the stream and writes it out. What follows is a stream that decodes alone. */
int ptd_encoder_cut(ptd_encoder *encoder);
