/* Who ran where and when, and from that, whose a stretch of trace is. */
#pragma once

#include <ptd/trace.h>

#include "lib/base/map.h"
#include "lib/decode/packets/parsed.h"
#include "lib/format/records.h"

/* A continuous stay of one thread on a track. */
typedef struct ptd_stay {
        uint64_t from_ns, until_ns; /* 0 and PTD_NEVER are open-ended */
        ptd_thread *thread;         /* NULL if the bundle does not name it */
        struct ptd_track *track;
        uint32_t visit;      /* the same for a thread's stays as long as it keeps to one track */
        uint32_t next_owner; /* the first later stay on the track that is another visit or thread's, or
                                uncertain */
        bool inferred;       /* no record marks its start */
        bool uncertain;      /* records are missing, so others may have run too */
        bool repeated;       /* is uncertain because the clock jumped back, and its times came twice */
} ptd_stay;

/* A stream and its owners: one thread, or all that ran on a CPU. */
typedef struct ptd_track {
        ptd_index index;
        ptd_stream_head head;
        const ptd_cpu *cpu; /* NULL for a thread's own stream */
        ptd_stay *stays;    /* in order, without overlap */
        size_t n_stays;
        bool exclusive;         /* all of the stream belongs to the first stay */
        bool untimed;           /* the stream has no time that compares with the stays' */
        uint64_t known_from_ns; /* who ran before is forgotten */
        uint64_t repeated_from_ns, repeated_until_ns; /* 0 unless the switch records jump back */

        /* These are found as far back as a timeline has come. */
        size_t checked_segments; /* for a jump that the switch records do not show; SIZE_MAX if none matters
                                  */
        uint64_t misdated_until_ns; /* the first time after the newest such jump, or 0 */
        ptd_map restarts_ns;        /* where each pause shows in the stream */
} ptd_track;

/* Adds the stays that the switch records tell of. */
int ptd_track_read_switches(ptd_track *track, ptd_trace *trace, const ptd_switch *switches, size_t count);
/* Without MTC, makes use of a TSC at every switch-in, if the stream has them. */
int ptd_track_tighten(ptd_trace *trace, ptd_track *track);
void ptd_track_note_repeat(ptd_track *track, uint64_t from_ns, uint64_t until_ns);
/* Makes the stays uncertain whose times came twice. */
int ptd_track_doubt_repeats(ptd_trace *trace, ptd_track *track);
/* Settles the dating of the segments from the newest to that number, or to the oldest that is known. */
int ptd_track_check_clock(ptd_trace *trace, ptd_track *track, size_t number);
uint32_t ptd_track_first_ending_after(const ptd_track *track, uint64_t time_ns);
/* Puts a thread's stays in order, and trims them where they overlap. */
void ptd_stays_order(ptd_stay **stays, size_t count);

typedef enum ptd_ownership {
        PTD_OWNER_NAMED,   /* the range is one stay */
        PTD_OWNER_FOREIGN, /* a process that the bundle does not name */
        PTD_OWNER_UNKNOWN, /* the range holds those who may have run it */
} ptd_ownership;

typedef struct ptd_stay_range {
        uint32_t first, end;
} ptd_stay_range;

ptd_ownership ptd_track_attribute(const ptd_track *track, const ptd_trace *trace, const ptd_segment *segment,
                                  const ptd_stretch *stretch, ptd_stay_range *ret);
/* The stays during a part of a segment. */
ptd_stay_range ptd_track_stays_during(const ptd_track *track, const ptd_segment *segment, ptd_interval tsc);
