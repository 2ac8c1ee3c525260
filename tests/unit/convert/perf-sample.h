/* Makes small perf.data files, in the pipe format. */
#pragma once

#include "lib/convert/import/import.h"
#include "lib/format/perf-data.h"

typedef struct perf_sample {
        _Alignas(8) uint8_t bytes[16384];
        size_t size;
        bool timed;
        uint64_t time_ns; /* of the last record; each takes 10 */
        int32_t pid, cpu; /* for the records that follow */
        char warnings[4096];
        ptd_error err;
} perf_sample;

/* Of info, it uses kind, per_cpu, switches and snapshot. Times and the TSC are the same. */
void perf_sample_start(perf_sample *sample, ptd_perf_pt_info info, bool timed);
void perf_sample_record(perf_sample *sample, uint32_t type, uint16_t misc, const void *body, size_t size,
                        const char *name);
void perf_sample_comm(perf_sample *sample, const char *name, bool exec);
/* build_id has 20 bytes, or is NULL. */
void perf_sample_mmap(perf_sample *sample, uint64_t start, uint64_t end, const char *path,
                      const void *build_id);
void perf_sample_chunk(perf_sample *sample, uint64_t offset, const void *packets, size_t size);

/* Options that collect the warnings in the sample. */
ptd_import_options perf_sample_options(perf_sample *sample);
/* NULL on failure. */
ptd_bundle *perf_sample_import(perf_sample *sample);
