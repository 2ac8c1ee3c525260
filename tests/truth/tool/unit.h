/* An Intel PT unit that traces user code, after volume 3 of Intel's manual. libipt encodes its packets. */
#pragma once

#include <intel-pt.h>

#include "lib/base/macro.h"

#define TSC_PER_CRYSTAL_TICK 100
#define NOMINAL_RATIO 24 /* the TSC runs at 2.4 GHz */
#define CORE_RATIO 30
#define RETURN_STACK_SIZE 64
#define MAX_DEFERRED_TIPS 8

typedef struct pt_unit {
        uint8_t *data;
        uint64_t size, capacity;
        uint64_t psb_offset, next_psb_offset;
        uint64_t ring_start; /* the oldest byte that the bundle holds */

        bool on;      /* the driver has started it */
        bool in_user; /* and packets about control flow are generated */
        bool mode_due;
        uint64_t last_ip;
        uint64_t tsc, next_mtc_tsc, cyc_cycles;
        uint64_t last_tsc,
                last_mtc_tsc; /* of those packets; the latter is 0 if it was dropped or a TSC came since */
        uint64_t seed;

        /* What is not written yet. */
        uint64_t tnt;
        unsigned n_tnt;
        uint64_t deferred[MAX_DEFERRED_TIPS];
        unsigned n_deferred;

        /* The caller counts instructions in position. Written packets prove those before proven. */
        uint64_t position, proven, buffered;

        uint64_t returns[RETURN_STACK_SIZE];
        unsigned top, depth;
} pt_unit;

/* The driver's side. While the unit is stopped, the other calls write nothing. */
void unit_start(pt_unit *u, uint64_t tsc);
void unit_stop(pt_unit *u);

void unit_write_mtcs(pt_unit *u, uint64_t tsc);
static inline void unit_advance(pt_unit *u, uint64_t tsc) {
        if (tsc >= u->next_mtc_tsc)
                unit_write_mtcs(u, tsc);
        u->tsc = tsc;
}

static inline bool unit_psb_due(const pt_unit *u) {
        return u->on && u->size >= u->next_psb_offset;
}
/* ip is the next instruction, if the CPU is in user mode. */
void unit_psb(pt_unit *u, uint64_t ip);

void unit_enter_user(pt_unit *u, uint64_t ip);
void unit_syscall(pt_unit *u);
void unit_interrupt(pt_unit *u, uint64_t ip);
void unit_branch(pt_unit *u, bool taken);
void unit_indirect(pt_unit *u, uint64_t target);
void unit_call(pt_unit *u, uint64_t return_address);
void unit_return(pt_unit *u, uint64_t target);

/* An overflow drops what is not written yet and all that follows, until it ends at ip or in the kernel. */
void unit_begin_overflow(pt_unit *u);
void unit_end_overflow(pt_unit *u, uint64_t tsc, bool in_user, uint64_t ip);
