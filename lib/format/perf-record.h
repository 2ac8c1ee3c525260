/* The kernel's perf records, which linux/perf_event.h describes in comments only. Each struct is a record's
 * body: what follows its perf_event_header. */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* PERF_RECORD_COMM, where a name follows, PERF_RECORD_ITRACE_START and PERF_RECORD_SWITCH_CPU_WIDE. */
typedef struct ptd_perf_ids {
        int32_t pid, tid;
} ptd_perf_ids;

/* PERF_RECORD_MMAP2, where a path follows. PERF_RECORD_MMAP ends before the union. */
typedef struct ptd_perf_mmap {
        int32_t pid, tid;
        uint64_t start, length, offset;
        union {
                struct {
                        uint32_t major, minor;
                        uint64_t inode, generation;
                } file;
                /* With PERF_RECORD_MISC_MMAP_BUILD_ID. */
                struct {
                        uint8_t size, reserved[3], bytes[20];
                } build_id;
        };
        uint32_t protection, flags;
} ptd_perf_mmap;

#define PTD_PERF_MMAP_V1_BYTES offsetof(ptd_perf_mmap, file)

/* PERF_RECORD_FORK and PERF_RECORD_EXIT. */
typedef struct ptd_perf_task {
        int32_t pid, parent_pid, tid, parent_tid;
        uint64_t time_ns;
} ptd_perf_task;

/* PERF_RECORD_AUX. */
typedef struct ptd_perf_aux {
        uint64_t offset, size, flags;
} ptd_perf_aux;

/* PERF_RECORD_LOST. */
typedef struct ptd_perf_lost {
        uint64_t id, count;
} ptd_perf_lost;

/* The rest depends on an event's sample_type, and holds for ptd's own events, which ask for TID and TIME. */

/* The sample_id that ends each record but a sample. A sample without IP begins with it. */
typedef struct ptd_perf_sample_id {
        int32_t pid, tid;
        uint64_t time_ns;
} ptd_perf_sample_id;

/* PERF_RECORD_SAMPLE with IP and CALLCHAIN. */
typedef struct ptd_perf_sample {
        uint64_t address;
        int32_t pid, tid;
        uint64_t time_ns;
        uint64_t n_frames;
        uint64_t frames[];
} ptd_perf_sample;

/* These read an aligned record in place, and give NULL or false if it is too short. */

/* The body, which is to have at least size bytes. */
const void *ptd_perf_body(const struct perf_event_header *record, size_t size);
bool ptd_perf_read_sample_id(const struct perf_event_header *record, ptd_perf_sample_id *ret);
/* The body of a record that has size bytes before its sample_id. */
const void *ptd_perf_body_before_id(const struct perf_event_header *record, size_t size);
/* The path or name that lies between a body of size bytes and the sample_id. */
const char *ptd_perf_string(const struct perf_event_header *record, size_t size);
