/* A trace as timeline viewers draw it: nested, named stretches of time on a lane for each thread. */
#pragma once

#include "lib/analysis/stack/call-block.h"
#include "lib/base/map.h"
#include "lib/convert/export/export.h"

typedef enum ptd_slice_kind {
        PTD_SLICE_CALL,
        PTD_SLICE_GAP,
        PTD_SLICE_OFF_CPU,
} ptd_slice_kind;

typedef struct ptd_slice_name {
        ptd_slice_kind kind;
        char *text, *module; /* escaped; module is "" for what is no call */
} ptd_slice_name;

/* Times are nanoseconds on the bundle's clock or, without one, positions among a thread's instructions. */
typedef struct ptd_slice {
        ptd_thread *thread;
        bool opens_lane; /* it is the thread's first */
        uint64_t start, end;
        uint64_t position; /* instructions or samples before its start, or at the end before its end */
        uint32_t depth;
        uint32_t name;        /* index into the slicer's names; they are numbered as they first appear */
        const ptd_call *call; /* NULL unless it is a call */
        const ptd_off_cpu *interval; /* NULL unless it is off the CPU; the slice may be only a part of it */
} ptd_slice;

typedef struct ptd_slicer {
        ptd_export *export;
        bool clocked;
        uint32_t max_depth; /* one slice stands for a call at this depth and all below it */
        ptd_slice_name *names;
        size_t n_names;
        ptd_map name_by_source;
        uint32_t *name_by_function; /* by its id: the index plus 1, or 0 */
        size_t n_functions;
        uint64_t first, last; /* the times that the slices so far span */
} ptd_slicer;

ptd_slicer ptd_slicer_make(ptd_export *export);
void ptd_slicer_clear(ptd_slicer *slicer);

/* For a function that has had a slice, or is in a block that a sink is given. */
static inline uint32_t ptd_slicer_name(const ptd_slicer *slicer, uint32_t function) {
        return slicer->name_by_function[function] - 1;
}

#define PTD_BLOCK_DECLINED 1

/* Each may be NULL. They return 0 or a negative errno. At the end of a slice, its start is not given. */
typedef struct ptd_slice_sink {
        int (*begin)(const ptd_slice *slice, void *userdata);
        int (*end)(const ptd_slice *slice, void *userdata);
        void *userdata;
        /* Is offered many slices at once, if the trace has a clock. Declined ones go to the other two. */
        int (*block)(const ptd_call_block *block, void *userdata);
} ptd_slice_sink;

int ptd_slicer_run(ptd_slicer *slicer, ptd_thread *thread, const ptd_slice_sink *sink, ptd_error *err);
/* The same for each thread to export. */
int ptd_slicer_run_all(ptd_slicer *slicer, const ptd_slice_sink *sink, ptd_error *err);

/* Runs through every thread ahead of the export proper, to learn first and last. */
int ptd_slicer_measure(ptd_slicer *slicer, const ptd_slice_sink *sink, ptd_error *err);

/* What to tell a reader of a call whose start or end is not a plain one. */
typedef enum ptd_remark {
        PTD_REMARK_NONE,
        PTD_REMARK_NO_START,
        PTD_REMARK_NO_END,
        PTD_REMARK_NO_START_OR_END,
        PTD_REMARK_UNWOUND,
        PTD_REMARK_SIGNAL,
        PTD_REMARK_COUNT,
} ptd_remark;

ptd_remark ptd_slice_remark(const ptd_call *call);
/* NULL for none. */
const char *ptd_remark_text(ptd_remark remark);

/* A time slice of an exported thread on a CPU. */
typedef struct ptd_cpu_slice {
        uint64_t cpu, start, end;
        ptd_thread *thread;
        bool opens_lane; /* it is the CPU's first */
} ptd_cpu_slice;

/* CPU by CPU and oldest first, within the time that the slices span. */
typedef int (*ptd_cpu_slice_fn)(const ptd_cpu_slice *slice, void *userdata);
int ptd_slicer_each_cpu_slice(const ptd_slicer *slicer, ptd_cpu_slice_fn fn, void *userdata);

typedef struct ptd_label {
        char text[128];
} ptd_label;

/* "worker 4711", escaped. */
ptd_label ptd_cpu_slice_label(const ptd_cpu_slice *slice);
/* "CPU 3". */
ptd_label ptd_cpu_lane_label(const ptd_cpu_slice *slice);
