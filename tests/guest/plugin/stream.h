/*
 * Writes one CPU's packets into the guest's ring. The encodings are those of "Trace Packets and Data
 * Types" in the Intel PT chapter of Intel's manual, volume 3. They are written out here, not taken from
 * libipt, so that the decoder is not tested against its own library.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "../driver/doorbell.h"

enum ip_packet {
        PACKET_TIP = 0x0d,
        PACKET_TIP_PGE = 0x11,
        PACKET_FUP = 0x1d,
};

enum {
        MAX_DEFERRED_TIPS = 16
};

struct stream {
        struct doorbell *doorbell;
        const uint64_t *pages;
        uint64_t bytes_since_psb;

        uint64_t now;      /* The TSC that the next packet belongs to. */
        uint64_t last_cyc; /* The TSC up to which cycles have been reported. */
        uint64_t last_mtc; /* In MTC periods. */
        uint64_t last_tsc; /* In the last TSC packet. */
        bool last_was_mtc; /* Of all timing packets that were due, and it was written. */

        uint64_t last_ip;
        bool has_last_ip;
        bool mode_is_known;

        uint64_t branches; /* The unwritten TNT bits, below a stop bit. */
        uint64_t first_branch_time;
        uint64_t deferred[MAX_DEFERRED_TIPS]; /* The targets that wait for those bits. */
        unsigned n_deferred;

        uint64_t random;
};

static inline bool stream_has_habit(const struct stream *stream, unsigned habit) {
        return stream->doorbell->habits & habit;
}

void stream_start(struct stream *stream, struct doorbell *doorbell, uint64_t tsc);

/* Moves the clock forward and writes the MTC packets that fell due. */
void stream_advance(struct stream *stream, uint64_t tsc);
/* The same, but writes only the first of them. That one dates the last instructions before a stop. */
void stream_tick_once(struct stream *stream, uint64_t tsc);

bool stream_psb_is_due(const struct stream *stream);

/* Writes PSB+. ip is where user code stands, or NULL while branches are not being traced. */
void stream_psb(struct stream *stream, const uint64_t *ip);

/* Writes TSC, TMA and CBR, as hardware does when it is enabled or wakes up. */
void stream_timestamp(struct stream *stream);

void stream_branch(struct stream *stream, bool taken);
/* The target of an indirect branch other than a return, which may be deferred. */
void stream_target(struct stream *stream, uint64_t ip);
void stream_ip(struct stream *stream, enum ip_packet packet, uint64_t ip);
void stream_enter_user(struct stream *stream, uint64_t ip);
void stream_leave_user(struct stream *stream);

/* Writes OVF. The branches that were not yet written are lost. */
void stream_overflow(struct stream *stream);
