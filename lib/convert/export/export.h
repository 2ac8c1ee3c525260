/* Writes a trace in other tools' formats, streaming. docs/guide/exporting.md describes each.
 *
 * A writer may miss a failure of its FILE, which the caller checks when it closes it. It returns such a
 * failure, or a lack of memory, without filling in err. */
#pragma once

#include "lib/analysis/stack/calls.h"

/* The most levels of calls that the formats for other viewers get. Perfetto shows 512, and the size of
 * folded stacks grows with the square of the depth. */
#define PTD_EXPORT_MAX_DEPTH 500

typedef struct ptd_export {
        ptd_analysis *analysis;
        ptd_thread *thread; /* NULL for all */
        ptd_window window;
        uint64_t gaps;       /* counts those that were written */
        uint64_t deep_calls; /* counts those that were left out for their depth */
} ptd_export;

/* Calls fn for each thread to export, and stops at its first failure. */
typedef int (*ptd_export_thread_fn)(ptd_thread *thread, void *userdata, ptd_error *err);
int ptd_export_each_thread(const ptd_export *export, ptd_export_thread_fn fn, void *userdata,
                           ptd_error *err);

/* NULL unless the thread is among those to export. */
ptd_thread *ptd_export_find_thread(const ptd_export *export, int32_t pid, int32_t tid);

static inline const ptd_bundle *ptd_export_bundle(const ptd_export *export) {
        return ptd_trace_bundle(ptd_analysis_trace(export->analysis));
}

/* The thread's name, or else its process's, or "thread". Raw bytes. */
const char *ptd_export_thread_name(const ptd_thread *thread);

/* 0, or the reason why the file has failed, so that a long export stops early. */
static inline int ptd_export_file_status(FILE *file) {
        return ferror_unlocked(file) ? ptd_errno() : 0;
}

int ptd_export_chrome(ptd_export *export, FILE *file, ptd_error *err);
int ptd_export_perfetto(ptd_export *export, FILE *file, ptd_error *err);

/* Stacks weigh their instructions or samples, or with by_time their nanoseconds. */
int ptd_export_folded(ptd_export *export, bool by_time, FILE *file, ptd_error *err);

/* Past max_calls, the shortest calls are left out, and the page says so. */
int ptd_export_html(ptd_export *export, const char *title, uint64_t max_calls, FILE *file, ptd_error *err);

/* file must be seekable. It names the binaries by path: in the bundle or, if that is packed, as copies in
 * the new directory module_directory. */
int ptd_export_perf(ptd_export *export, const char *module_directory, FILE *file, ptd_error *err);

/* Writes a per-thread bundle. */
int ptd_export_lldb(ptd_export *export, const char *path, ptd_error *err);
