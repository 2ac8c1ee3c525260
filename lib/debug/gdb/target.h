/* What gdb is shown: a moment of the replay, with the registers and memory that are known then. */
#pragma once

#include "lib/debug/history/replay.h"
#include "lib/debug/values/past.h"

typedef struct ptd_watchpoint {
        uint64_t address, size;
        char type; /* the protocol's: '2' for writes, '3' for reads, '4' for both */
} ptd_watchpoint;

/* What gdb needs beyond the known values to unwind one thread. frames.c has the reasons. */
typedef struct ptd_frame_overlay {
        bool ready;
        size_t thread;
        ptd_registers registers;
        ptd_map words; /* by address */
} ptd_frame_overlay;

/* Zero all but the first two, and give it to ptd_gdb_target_start(). */
typedef struct ptd_gdb_target {
        const ptd_debuggee *debuggee;
        const ptd_dump *dump; /* NULL without a core */

        ptd_replay replay;
        ptd_past *past;
        ptd_grade least; /* grade of the values that are shown */
        ptd_frame_overlay overlay;
        uint64_t trampoline;   /* where signal handlers return to, once it has been looked for */
        uint64_t *breakpoints; /* sorted */
        size_t n_breakpoints;
        ptd_watchpoint *watchpoints;
        size_t n_watchpoints;
} ptd_gdb_target;

/* Starts at the event or, unless id is PTD_NO_ITEM, at that instruction of the thread. */
int ptd_gdb_target_start(ptd_gdb_target *target, size_t thread, uint64_t id, ptd_error *err);
void ptd_gdb_target_clear(ptd_gdb_target *target);

/* Recovers the values at the replay's new moment, if they can be. */
int ptd_gdb_target_move(ptd_gdb_target *target, ptd_replay_stop stop, ptd_error *err);
/* The step of the past that comes next after a thread's position. False if there is none. */
bool ptd_gdb_target_step(const ptd_gdb_target *target, size_t thread, uint64_t id, size_t *ret);

/* The same for the whole process, when that thread has stopped there; and for the replay's moment. */
bool ptd_gdb_target_stop_step(const ptd_gdb_target *target, size_t thread, uint64_t id, bool all_ended,
                              size_t *ret);
bool ptd_gdb_target_now(const ptd_gdb_target *target, size_t *ret);

/* These give only what is known well enough, and nothing of the overlay. */
bool ptd_gdb_target_register(const ptd_gdb_target *target, size_t thread, uint64_t id, unsigned number,
                             uint64_t *ret);
bool ptd_gdb_target_memory(ptd_gdb_target *target, uint64_t address, unsigned size, uint64_t *ret);

/* frames.c: makes target->overlay that of a thread. */
int ptd_gdb_target_lay_out_frames(ptd_gdb_target *target, size_t thread, ptd_error *err);
/* Whether an address is one that the overlay made up. */
bool ptd_is_stand_in(uint64_t address);

typedef struct ptd_watch_result {
        const ptd_watchpoint *hit; /* or NULL */
        bool out_of_values;        /* the stop is where the recovered values begin */
        size_t n_unplaced;         /* stores on the way whose addresses are not known well enough */
} ptd_watch_result;

/* watch.c: brings a planned stop nearer, if a watchpoint is hit on the way. */
int ptd_gdb_target_check_watchpoints(ptd_gdb_target *target, ptd_replay_stop *stop, ptd_watch_result *ret,
                                     ptd_error *err);
