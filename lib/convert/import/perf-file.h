/* A perf.data file taken apart. Its bytes are untrusted, and all that is here points into them, or into
 * what they decompress to. */
#pragma once

#include "lib/base/blob.h"
#include "lib/base/error.h"
#include "lib/base/map.h"
#include "lib/convert/import/bytes.h"
#include "lib/format/perf-data.h"

/* One of the kernel's records about tasks, mappings or losses. */
typedef struct ptd_perf_record {
        ptd_bytes body;        /* without the header and the sample_id */
        uint64_t time_ns;      /* 0 if unknown */
        int32_t pid, tid, cpu; /* -1 if unknown */
        uint16_t type, misc;
        size_t number; /* in the order of reading */
} ptd_perf_record;

typedef struct ptd_perf_chunk {
        ptd_perf_auxtrace header;
        ptd_bytes packets;
} ptd_perf_chunk;

typedef struct ptd_perf_binary {
        const char *path;
        const uint8_t *build_id;
        size_t build_id_size;
} ptd_perf_binary;

typedef struct ptd_perf_file {
        struct perf_event_attr *events;
        size_t n_events;
        ptd_map event_by_id; /* to an index into events */
        ptd_perf_pt_info info;
        ptd_perf_record *records; /* by time */
        size_t n_records;
        ptd_perf_chunk *chunks; /* as in the file */
        size_t n_chunks;
        ptd_perf_binary *binaries;
        size_t n_binaries;
        const char *host, *kernel, *cpuid; /* NULL if the file does not say */
        bool controlled;       /* perf ran with --control, and so could be told to disable its events */
        ptd_bytes *compressed; /* the contents of the compressed records */
        size_t n_compressed;
        ptd_blob decompressed;
        size_t damage_offset; /* where reading had to stop; 0 if the file is whole */
} ptd_perf_file;

/* file starts zeroed, and needs clearing after a failure too. */
int ptd_perf_file_parse(ptd_perf_file *file, ptd_bytes bytes, ptd_error *err);
void ptd_perf_file_clear(ptd_perf_file *file);
