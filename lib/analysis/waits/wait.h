/* What a thread waited for, where, and what ended the wait. */
#pragma once

#include "lib/analysis/stack/chain.h"
#include "lib/analysis/stack/phrase.h"
#include "lib/base/json.h"

typedef enum ptd_wait_kind {
        PTD_WAIT_FOR_UNKNOWN, /* it was blocked, and no record says more */
        PTD_WAIT_FOR_CPU,
        PTD_WAIT_FOR_CPU_QUOTA,
        PTD_WAIT_FOR_LOCK,
        PTD_WAIT_FOR_DISK,
        PTD_WAIT_FOR_TIME,
        PTD_WAIT_FOR_RESUMPTION,
        PTD_WAIT_FOR_OTHER, /* the system call is all that is known */
} ptd_wait_kind;

#define PTD_STOPPED_TEXT "stopped by a signal, a debugger or its cgroup's freezer"

/* Stable names, as in ptctl's JSON. */
const char *ptd_wait_kind_name(ptd_wait_kind kind);

typedef struct ptd_wait {
        const ptd_thread *thread;
        const ptd_off_cpu *interval;
        ptd_wait_kind kind;
        int64_t system_call; /* negative if it was in none, or that is not known */
        uint64_t futex;      /* the address that it waited on, or 0 */
        const char *file;    /* or the file, if it has not ended; or NULL */
        /* The innermost function that is the program's own, and the one of the runtime that it had called.
         * Either may be NULL. */
        const ptd_function *function, *callee;

        ptd_waker waker;
        /* The thread that woke it or, if it still waits for a lock, that holds the lock. 0 if none. */
        int64_t other_pid, other_tid;
        ptd_thread *other; /* if the bundle has it */
        const ptd_function *other_function;
} ptd_wait;

void ptd_wait_explain(const ptd_analysis *analysis, const ptd_thread *thread, const ptd_off_cpu *interval,
                      ptd_wait *ret);
/* The thread that ended a wait, or NULL, and where it did so. */
ptd_thread *ptd_waker_read(const ptd_analysis *analysis, const ptd_wait_record *record,
                           ptd_call_chain *ret_chain);
/* The innermost link that is the program's own, or NULL. */
const ptd_chain_link *ptd_chain_own_link(const ptd_call_chain *chain);
/* Whether its innermost functions are those of a lock, by their names. */
bool ptd_chain_takes_lock(const ptd_call_chain *chain);

/* These write names as they are, so the text must be escaped for a terminal. */

/* "waiting for a lock in cache_get" */
ptd_phrase ptd_wait_describe(const ptd_wait *wait);
/* "woken by thread 41 in reload_config", or "" if nothing is known. */
ptd_phrase ptd_wait_describe_end(const ptd_wait *wait);
/* What a list adds to "blocked" or "preempted": " in futex, woken by thread 41 in reload_config". */
ptd_phrase ptd_wait_remarks(const ptd_wait *wait);
/* "" for none. */
ptd_phrase ptd_system_call_phrase(int64_t number);

/* Adds members to the open object. */
void ptd_wait_json(const ptd_analysis *analysis, const ptd_wait *wait, ptd_json *json);
