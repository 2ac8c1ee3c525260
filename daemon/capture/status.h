/* What a recorder reports of itself. */
#pragma once

#include "daemon/capture/options.h"

typedef struct ptd_buffer_status {
        const char *kind; /* "trace", "samples", "switches", "sideband", "triggers" or "history" */
        int cpu;          /* -1 for a thread's */
        pid_t tid;        /* 0 for a CPU's */
        uint64_t size_bytes;
        uint64_t charged_bytes; /* with its header page */
        bool wrapped;
        uint64_t history_ns; /* an estimate, for "trace" and "samples" */
} ptd_buffer_status;

typedef struct ptd_recorder_status {
        ptd_source_kind source; /* never AUTO */
        bool per_cpu;
        bool paused, yielded;
        bool target_gone;          /* the cgroup is removed, or the process or all threads have exited */
        const char *cgroup;        /* as /proc/PID/cgroup has it, or NULL */
        bool shared;               /* the rings also hold the trace of other processes */
        const char *traced_cgroup; /* the filter on per-CPU rings, or NULL */
        ptd_pt_options pt;         /* as in force */
        uint64_t sample_period_ns;
        uint64_t buffer_bytes;
        uint64_t charged_bytes; /* the sum over buffers; shared ones count for each recording */
        uint64_t history_ns;    /* the shortest over the trace or sample rings */
        uint64_t lost_records;
        size_t n_processes;        /* alive */
        size_t n_untraced_threads; /* alive, but without a ring for lack of memory or descriptors */
        size_t n_breakpoints;      /* addresses at which function triggers are set */
        uint64_t standstill_ns;    /* how long the rings last stood still for a snapshot */
        ptd_buffer_status *buffers;
        size_t n_buffers;
} ptd_recorder_status;
