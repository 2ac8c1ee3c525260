/* What the stages of an import share. */
#pragma once

#include "lib/bundle/bundle.h"
#include "lib/convert/import/options.h"
#include "lib/convert/import/perf-file.h"

/* A place in a CPU's stream up to which one of perf's snapshots reached. */
typedef struct ptd_import_seam {
        size_t cpu; /* index into the bundle's CPUs */
        uint64_t offset;
        uint64_t read_tsc; /* when perf read the ring */
} ptd_import_seam;

typedef struct ptd_importer {
        ptd_perf_file file;
        const struct perf_event_attr *event; /* the Intel PT one */
        const ptd_import_options *options;
        ptd_bundle *bundle;
        bool timed;        /* packets and records can be put in one order */
        ptd_map processes; /* from a pid to an index into the bundle's processes */
        ptd_map tasks;     /* from a pid and a tid to an index into that process's tasks */
        ptd_map pids;      /* from a tid to the pid that had it last */
        ptd_map cpus;      /* from an id to an index into the bundle's CPUs */
        ptd_map ran;       /* the tids that were on a traced CPU or have a stream */
        ptd_import_seam *seams;
        size_t n_seams;
} ptd_importer;

void ptd_import_warn(const ptd_import_options *options, const char *format, ...) PTD_PRINTF(2, 3);
/* Adds a pause of one CPU. */
int ptd_import_add_pause(ptd_bundle *bundle, ptd_pause pause, const char *cause);

/* The time of the TSC packet with which hardware begins when it starts again, at offset in packets. near_tsc
 * is a whole TSC within months of it. 0 if there is no such packet. */
uint64_t ptd_import_restart_ns(const ptd_bundle *bundle, ptd_bytes packets, uint64_t offset,
                               uint64_t near_tsc);

/* The stages, in order. */
int ptd_import_processes(ptd_importer *importer, ptd_error *err);
int ptd_import_streams(ptd_importer *importer, ptd_error *err);
int ptd_import_snapshots(ptd_importer *importer, ptd_error *err);
int ptd_import_pauses(ptd_importer *importer, ptd_error *err);
int ptd_import_switches(ptd_importer *importer, ptd_error *err);

/* Finds the thread or adds it, under pid or, if that is -1, under the process that it is known to have. NULL
 * if memory is short. */
ptd_task *ptd_import_task(ptd_importer *importer, int32_t pid, int32_t tid);
