#include "lib/convert/export/export.h"

int ptd_export_each_thread(const ptd_export *export, ptd_export_thread_fn fn, void *userdata,
                           ptd_error *err) {
        ptd_trace *trace = ptd_analysis_trace(export->analysis);
        int r = 0;

        if (export->thread)
                return fn(export->thread, userdata, err);
        for (size_t i = 0; r >= 0 && i < ptd_trace_thread_count(trace); i++)
                r = fn(ptd_trace_thread(trace, i), userdata, err);
        return r;
}

ptd_thread *ptd_export_find_thread(const ptd_export *export, int32_t pid, int32_t tid) {
        ptd_thread *thread = ptd_trace_lookup_thread(ptd_analysis_trace(export->analysis), pid, tid);

        return !export->thread || export->thread == thread ? thread : NULL;
}

const char *ptd_export_thread_name(const ptd_thread *thread) {
        return ptd_thread_name(thread) ?: ptd_thread_process(thread)->name ?: "thread";
}
