/* An opened bundle and its threads. A trace and its cursors are for one thread at a time. */
#pragma once

#include <ptd/error.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ptd_trace ptd_trace;
typedef struct ptd_thread ptd_thread; /* owned by its trace */

typedef enum ptd_engine {
        PTD_ENGINE_FAST,
        PTD_ENGINE_LIBIPT,
} ptd_engine;

/* Zero means the default in every field. Set size to sizeof(ptd_trace_options). */
typedef struct ptd_trace_options {
        size_t size;
        ptd_engine engine;
        unsigned jobs;           /* threads that decode; the default is one per CPU */
        uint64_t loop_threshold; /* instructions without a packet before looking for an endless loop */
        uint64_t run_limit;      /* instructions without a packet before giving the run up */
        /* Called now and then during long work, by one thread at a time. */
        void (*progress)(uint64_t done, uint64_t total, void *userdata);
        void *userdata;
} ptd_trace_options;

/* path is a bundle's directory, its JSON description or a packed bundle. options may be NULL. */
PTD_PUBLIC int ptd_trace_open(const char *path, const ptd_trace_options *options, ptd_trace **ret,
                              ptd_error *err);
PTD_PUBLIC void ptd_trace_free(ptd_trace *trace);

/* What is odd about the trace but does not stop decoding. NULL past the last one. */
PTD_PUBLIC const char *ptd_trace_warning(const ptd_trace *trace, size_t index);

PTD_PUBLIC size_t ptd_trace_thread_count(const ptd_trace *trace);
PTD_PUBLIC ptd_thread *ptd_trace_thread(ptd_trace *trace, size_t index);
/* NULL if there is no such thread. */
PTD_PUBLIC ptd_thread *ptd_trace_find_thread(ptd_trace *trace, int64_t tid);

PTD_PUBLIC int64_t ptd_thread_pid(const ptd_thread *thread);
PTD_PUBLIC int64_t ptd_thread_tid(const ptd_thread *thread);
/* NULL if the bundle does not say. The traced program chose these bytes: escape them before printing. */
PTD_PUBLIC const char *ptd_thread_name(const ptd_thread *thread);

#ifdef __cplusplus
}
#endif
