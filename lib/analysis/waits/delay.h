/* What a slow call spent its time on. */
#pragma once

#include "lib/analysis/waits/hot-path.h"
#include "lib/analysis/waits/kernel-time.h"

typedef struct ptd_delay_share {
        bool running; /* or else it is all waits like this one, which is the longest */
        ptd_wait wait;
        uint64_t time_ns, longest_ns;
        size_t n_waits;
} ptd_delay_share;

/* A zeroed one is empty. */
typedef struct ptd_delay {
        ptd_delay_share *shares; /* the largest first */
        size_t n_shares;
        uint64_t unknown_ns; /* no record says whether the thread ran then */

        bool shared_thread;
        ptd_hot_path path; /* where it ran */
        bool unsampled;    /* most of that time has no samples, though none were lost */
        ptd_kernel_time kernel;
        /* If the largest share is a lock: who held it, and where that thread was meanwhile. */
        int64_t holder_tid;
        ptd_hot_path holder_path;
} ptd_delay;

typedef struct ptd_delayed_call {
        ptd_thread *thread;
        const ptd_function *function;
        uint64_t call_site; /* any address in the call instruction, or 0 */
        ptd_window window;
        /* As a goroutine does. The thread's time is then not the call's, so there are no shares. */
        bool shares_thread;
} ptd_delayed_call;

int ptd_delay_explain(ptd_analysis *analysis, const ptd_delayed_call *call, ptd_delay *ret, ptd_error *err);
/* Instead of that, sums up only the waits, of any number of threads. */
int ptd_delay_add_waits(ptd_delay *delay, const ptd_analysis *analysis, const ptd_thread *thread,
                        ptd_window window);
void ptd_delay_clear(ptd_delay *delay);

/* "909 ms of it waiting for a lock in cache_get, which thread 41 held while in reload_config". Names are raw
 * bytes. */
ptd_phrase ptd_delay_describe(const ptd_delay *delay);
/* "waiting for a lock in cache_get" or "running" */
ptd_phrase ptd_delay_share_describe(const ptd_delay_share *share);
void ptd_delay_shares_json(const ptd_analysis *analysis, const ptd_delay *delay, ptd_json *json,
                           const char *key);
/* Adds members to the open object. */
void ptd_delay_json(const ptd_analysis *analysis, const ptd_delay *delay, ptd_json *json);
