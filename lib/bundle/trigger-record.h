/* The event that a bundle is about: a fault, a panic, a call, an exit or a request. Zero means unknown. */
#pragma once

#include <stdint.h>

#include "lib/bundle/trigger-kind.h"

typedef struct ptd_trigger_record {
        ptd_trigger_kind kind;
        char *unknown_kind; /* as the description has it, with PTD_TRIGGER_UNKNOWN */
        char *reason;
        int64_t pid, tid;
        uint64_t time_ns; /* of the event itself, and not of the death or the freeze that followed it */
        uint64_t address; /* where the thread stood then */

        uint64_t signal;      /* that was delivered then, and not one that its handler went on to raise */
        uint64_t signal_code; /* si_code, if the kernel raised the signal: SEGV_MAPERR, SI_KERNEL, ... */
        bool handled;         /* the program's own handler ran after it */
        bool signal_sent;     /* a process sent it; with abort(), the very same process */
        struct {
                int64_t pid, tid;
                char *name;
        } sender;
        bool has_fault_address;
        uint64_t fault_address;
        char *panic; /* "go" or "rust", if that runtime ended the program */

        /* What tells one crash from another. Only the daemon has it, and only while the trigger fires. */
        const struct ptd_crash_shape *shape;

        /* That set off a slow trigger. */
        struct {
                uint64_t entry; /* the function's address */
                uint64_t return_address;
                uint64_t start_ns;
                uint64_t until_ns; /* when it returned, or else was last known to go on */
                bool returned;
                bool goroutine; /* so the thread is only where it began or returned */
                uint64_t threshold_ns;
                uint64_t n_timed, median_ns; /* of the function's calls that have returned */
        } call;

        /* How the process ended. */
        struct {
                uint64_t time_ns;
                uint64_t signal;
                bool exited;
                uint64_t status; /* if it exited */
        } death;

        char *core_dump; /* how a person can find it */
        struct {
                char *path;    /* of the file, if core_pattern names one; a pattern for glob() */
                char *handler; /* or the program that it was piped to */
                char *executable, *boot_id;
                int64_t pid; /* as the process saw it, which is what the core has */
        } core;
} ptd_trigger_record;

/* Whether it says where its thread stood. Only a signal can stop one at address 0, and the OOM killer runs
 * elsewhere. */
static inline bool ptd_trigger_has_address(const ptd_trigger_record *trigger) {
        return trigger->address != 0 || (trigger->signal != 0 && trigger->kind != PTD_TRIGGER_OOM);
}

void ptd_trigger_record_clear(ptd_trigger_record *trigger);
/* Replaces *to, which is left empty on failure. */
int ptd_trigger_record_copy(ptd_trigger_record *to, const ptd_trigger_record *from);

/* NULL if the bundle does not say. */
static inline const char *ptd_trigger_record_kind_name(const ptd_trigger_record *trigger) {
        return trigger->unknown_kind ?: ptd_trigger_kind_name(trigger->kind);
}
