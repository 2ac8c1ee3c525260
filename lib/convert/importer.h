/* What the stages of an import share. */
#pragma once

#include "lib/convert/import.h"
#include "lib/convert/perf-file.h"
#include "lib/decode/packet.h"

#define PTD_PSB_BYTES "\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82"

/* No kernel supports more. */
#define PTD_IMPORT_MAX_CPUS 8192

typedef struct ptd_importer {
        ptd_perf_file file;
        const struct perf_event_attr *event; /* the Intel PT one */
        const ptd_import_options *options;
        ptd_bundle *bundle;
        bool timed;        /* packets and records can be put in one order */
        ptd_map processes; /* from a pid to an index into the bundle's processes */
        ptd_map tasks;     /* from a tid to such an index, times 2^32, plus the task's index */
        ptd_map cpus;      /* from an id to an index into the bundle's CPUs */
        ptd_map ran;       /* the tids that were on a traced CPU or have a stream */
} ptd_importer;

void ptd_import_warn(const ptd_import_options *options, const char *format, ...) PTD_PRINTF(2, 3);

/* The stages, in order. */
int ptd_import_processes(ptd_importer *importer, ptd_error *err);
int ptd_import_streams(ptd_importer *importer, ptd_error *err);
int ptd_import_switches(ptd_importer *importer, ptd_error *err);

/* Finds the thread or adds it, under pid or, if that is -1, under the process that it is known to have. NULL
 * if memory is short. */
ptd_task *ptd_import_task(ptd_importer *importer, int32_t pid, int32_t tid);
