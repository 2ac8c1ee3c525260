/* What a recorder is asked to record, and whom it tells of what happens. capture.h has its functions. */
#pragma once

#include <sys/types.h>

#include "daemon/base/helper.h"
#include "lib/bundle/bundle.h"
#include "lib/control/function-spec.h"

/* One recording's rings, processes and triggers. */
typedef struct ptd_recorder ptd_recorder;
/* A copy of a recorder's state at one moment. It shares nothing with the recorder. */
typedef struct ptd_frozen ptd_frozen;

typedef enum ptd_target_kind {
        PTD_TARGET_CGROUP, /* with its descendants; a unit is its cgroup */
        PTD_TARGET_PROCESS,
        PTD_TARGET_THREADS,
        PTD_TARGET_ALL,
} ptd_target_kind;

typedef enum ptd_source_kind {
        PTD_SOURCE_AUTO,
        PTD_SOURCE_INTEL_PT,
        PTD_SOURCE_SAMPLE,
} ptd_source_kind;

typedef struct ptd_pt_options {
        bool has_psb_period, has_mtc_period;
        uint64_t psb_period, mtc_period; /* the hardware's exponents, as perf and LLDB take them */
        bool no_tsc;
        bool cyc;
        bool no_return_compression;
} ptd_pt_options;

/* Whether rings with these are alike. has_psb_period is not compared: it only tells who chose the period. */
static inline bool ptd_pt_options_equal(const ptd_pt_options *a, const ptd_pt_options *b) {
        return a->has_mtc_period == b->has_mtc_period && a->mtc_period == b->mtc_period &&
               a->psb_period == b->psb_period && a->no_tsc == b->no_tsc && a->cyc == b->cyc &&
               a->no_return_compression == b->no_return_compression;
}

/* A trigger has fired, and the rings are already held (see ptd_recorder_hold). Call ptd_recorder_freeze() at
 * once if a snapshot is wanted, since only then it has the history and the states from the event, and then
 * ptd_recorder_release(). trigger lasts for the call. The handler must not free the
 * recorder. */
typedef void (*ptd_trigger_handler)(ptd_recorder *recorder, const ptd_trigger_record *trigger,
                                    void *userdata);
/* Something for the journal, such as lost records or a CPU that could not be reopened. */
typedef void (*ptd_notice_handler)(ptd_recorder *recorder, const char *message, void *userdata);

/* Zero is the default for each field. The recorder copies what it needs. */
typedef struct ptd_recorder_options {
        const char *name;        /* for the bundle, and for refusals that name a holder */
        const char *description; /* of the target, as in "unit nginx.service" */

        ptd_target_kind target;
        const char *cgroup; /* as the user typed it */
        pid_t pid;
        const pid_t *tids;
        size_t n_tids;
        bool per_cpu; /* for a process; otherwise each thread has a PT ring */
        bool no_cgroup_filter;

        ptd_source_kind source;
        uint64_t buffer_bytes; /* for each CPU or thread; 0 takes a fair share */
        uint64_t limit_bytes;  /* for all rings of this recording */
        ptd_pt_options pt;
        uint64_t sample_period_ns;

        bool on_crash, on_exit;
        const ptd_function_spec *functions;
        size_t n_functions;
        ptd_helper *helper; /* that reads symbols for them */
        /* Breakpoints are off for this long after a hit, so that a hot function costs nothing. At least
         * 100 ms. */
        uint64_t function_holdoff_ns;

        ptd_trigger_handler on_trigger;
        ptd_notice_handler on_notice;
        void *userdata;
} ptd_recorder_options;
