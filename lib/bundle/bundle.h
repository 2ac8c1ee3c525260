/* A bundle in memory: what the daemon and the importers fill in, and what the decoder reads.
 * docs/reference/bundle.md has the format on disk.
 *
 * All fields may be left zero, which means unknown. Every string and array belongs to the bundle and is
 * passed to free(); arrays grow with PTD_APPEND. Times named _ns are on perf's clock. */
#pragma once

#include "lib/base/array.h"
#include "lib/base/stage.h"
#include "lib/bundle/state.h"
#include "lib/bundle/trigger-record.h"
#include "lib/format/stream.h"
#include "lib/format/tsc.h"

/* Version 2 adds lists of mappings. A bundle without any is written as version 1. */
#define PTD_BUNDLE_VERSION 2
#define PTD_BUNDLE_DESCRIPTION "trace.json"

typedef enum ptd_bundle_type {
        PTD_BUNDLE_INTEL_PT,
        PTD_BUNDLE_SAMPLE,
} ptd_bundle_type;

/* Something that was mapped as code: a binary, the vdso, or a place that a JIT wrote to. */
typedef struct ptd_file {
        char *system_path;             /* on the traced host; or a name such as [vdso] or //anon */
        char *build_id;                /* in lower-case hex */
        ptd_blob content;              /* absent if the code is not to be had */
        char *missing;                 /* why not, as a clause: "a JIT wrote it" */
        uint64_t modified_realtime_ns; /* the file's mtime on the traced host */
        bool damaged; /* the description names a copy, but that is gone or is another file */
} ptd_file;

/* One reason why a file is missing. */
#define PTD_FILE_CHANGED "the file was changed in place after it was mapped"

/* Executable memory from from_ns until just before until_ns. Where two overlap in both place and time,
 * the one with the later from_ns counts. */
typedef struct ptd_mapping {
        uint64_t start, end;
        uint64_t offset;            /* in the file */
        uint64_t file;              /* index into the bundle's files */
        uint64_t from_ns, until_ns; /* 0 is open-ended */
        uint64_t reach;             /* set by sorting: the highest end up to this one */
        bool listed;                /* the process has it from one of its lists, which was spelled out */
} ptd_mapping;

/* Mappings that several processes have, sorted by start and without overlap. See mapping-lists.h. */
typedef struct ptd_mapping_list {
        ptd_mapping *mappings;
        size_t n_mappings;
} ptd_mapping_list;

/* A process has a list's mappings, but none of them outside these times. */
typedef struct ptd_list_use {
        uint64_t list; /* index into the bundle's */
        uint64_t from_ns, until_ns;
        const ptd_mapping *mappings; /* the list's; none while they are spelled out in the process's own */
        size_t n_mappings;
} ptd_list_use;

static inline ptd_mapping ptd_list_use_apply(const ptd_list_use *use, const ptd_mapping *listed) {
        ptd_mapping mapping = *listed;

        mapping.from_ns = PTD_MAX(mapping.from_ns, use->from_ns);
        if (use->until_ns != 0 && (mapping.until_ns == 0 || use->until_ns < mapping.until_ns))
                mapping.until_ns = use->until_ns;
        return mapping;
}

/* LLDB's view of a mapped file. Only the reader and the writer deal in these. */
typedef struct ptd_listed_module {
        char *system_path, *file, *uuid;
        uint64_t load_address;
} ptd_listed_module;

/* A thread. */
typedef struct ptd_task {
        int64_t tid;
        char *name;
        uint64_t attached_ns; /* when a per-thread recording joined a thread that was already running */
        uint64_t start_ns;    /* 0 if it is older than the recording */
        uint64_t exit_ns;
        ptd_stream stream; /* in a per-thread bundle */
        ptd_task_state state;
} ptd_task;

/* The names that a JIT gave to a process's code. */
typedef struct ptd_perf_map {
        ptd_blob text; /* see format/perf-map.h */
        uint64_t modified_realtime_ns;
        bool truncated; /* the oldest lines were left out */
        char *missing;  /* why a file of that name was not read, as a clause */
} ptd_perf_map;

typedef struct ptd_process {
        int64_t pid;
        char *name;
        ptd_task *tasks;
        size_t n_tasks;
        /* Sorted by start, once opened. LLDB's module list is derived from these when writing, and these
         * from it when a bundle has none. */
        ptd_mapping *mappings;
        size_t n_mappings;
        ptd_list_use *lists; /* more mappings; in an opened bundle they are among those above */
        size_t n_lists;
        uint64_t *execs_ns; /* when the process began another program */
        size_t n_execs;
        ptd_perf_map perf_map;
        ptd_listed_module *modules;
        size_t n_modules;
} ptd_process;

static inline bool ptd_process_has_perf_map(const ptd_process *process) {
        return ptd_blob_present(&process->perf_map.text) || process->perf_map.missing;
}

typedef struct ptd_cpu {
        uint64_t id;
        ptd_stream stream;
        ptd_blob samples;      /* in a sampled bundle: see records.h */
        ptd_blob waits;        /* of the threads that were woken or throttled here: see records.h */
        ptd_blob switches;     /* see records.h */
        bool switches_wrapped; /* older switch records were overwritten */
        /* Who was on the CPU at the end. A pinned thread may have no switch record. */
        int64_t running_pid, running_tid;
} ptd_cpu;

/* A time in which nothing was recorded, or in which records about processes were lost. */
typedef struct ptd_pause {
        uint64_t from_ns, until_ns;
        char *cause; /* a clause: "a snapshot was taken" */
        bool one_cpu;
        uint64_t cpu;
        bool switches_stopped; /* so it is unknown who ran meanwhile */
} ptd_pause;

typedef struct ptd_checksum {
        char *path;
        uint64_t size;
        uint64_t crc32;
} ptd_checksum;

typedef struct ptd_bundle {
        ptd_bundle_type type;
        struct {
                char *vendor;
                uint64_t family, model, stepping;
        } cpu_info;
        ptd_tsc_conversion conversion;
        struct {
                uint64_t mtc_period;
                uint64_t tsc_ctc_numerator, tsc_ctc_denominator; /* 0 without MTC */
                uint64_t nominal_ratio;
                uint64_t reference_tsc; /* a whole TSC near the end, since packets hold only 56 bits */
        } timing;
        struct {
                char *name, *target; /* as in "web", "unit nginx.service" */
                bool no_return_compression;
                bool shared; /* the rings also hold processes that the bundle does not name */
                uint64_t sample_period_ns;
                uint64_t lost_records;
                uint64_t start_ns, end_ns;
                uint64_t end_realtime_ns; /* end_ns, since 1970 */
        } recording;
        struct {
                char *name, *kernel;
        } host;
        ptd_trigger_record trigger;
        ptd_blob stacks; /* of all threads: see state.h */

        ptd_file *files;
        size_t n_files;
        ptd_mapping_list *mapping_lists;
        size_t n_mapping_lists;
        ptd_process *processes;
        size_t n_processes;
        ptd_cpu *cpus; /* none in a per-thread bundle */
        size_t n_cpus;
        ptd_pause *pauses;
        size_t n_pauses;
        ptd_checksum *checksums; /* as the description states them; the writer makes its own */
        size_t n_checksums;

        /* LLDB's kernel bundle. It opens as process 0, which maps the kernel and has a task for each CPU,
         * whose tid is the CPU's id. */
        bool kernel;
        ptd_listed_module kernel_image;

        ptd_blob description; /* the text that an opened bundle was read from */
        char *directory;      /* where it lies; NULL if it was packed */
} ptd_bundle;

/* NULL if memory is short. */
ptd_bundle *ptd_bundle_new(void);
void ptd_bundle_free(ptd_bundle *bundle);
PTD_DEFINE_CLEANUP(ptd_bundle, ptd_bundle_free)

void ptd_file_clear(ptd_file *file);
/* Drops the content, and says why. */
int ptd_file_set_missing(ptd_file *file, const char *cause);
/* Whether it is memory into which the program wrote code. */
bool ptd_file_is_jit(const ptd_file *file);
void ptd_listed_module_clear(ptd_listed_module *module);
void ptd_perf_map_clear(ptd_perf_map *map);
void ptd_process_clear(ptd_process *process);

/* Calls fn for each blob of packets, samples, switches, stacks or JIT names that is present or has a path,
 * until it fails. */
typedef int (*ptd_blob_visitor)(ptd_blob *blob, void *userdata);
int ptd_bundle_each_trace(ptd_bundle *bundle, ptd_blob_visitor fn, void *userdata);
/* The same, and then for each module. */
int ptd_bundle_each_blob(ptd_bundle *bundle, ptd_blob_visitor fn, void *userdata);

/* path is a directory, a JSON description or a packed bundle. All blobs come mapped. A module that cannot
 * be read, or whose build id differs, is a file with `missing` set. Threads of the listed processes that
 * only the switch records or samples name are added. */
int ptd_bundle_open(const char *path, ptd_bundle **ret, ptd_error *err);

/* What was mapped at an address then, or NULL. With time_ns 0, what was mapped last. The mappings must be
 * sorted. One from a list has the list's times. */
const ptd_mapping *ptd_process_find_mapping(const ptd_process *process, uint64_t address, uint64_t time_ns);
void ptd_process_sort_mappings(ptd_process *process);

typedef struct ptd_write_options {
        struct ptd_module_pool *module_pool; /* or NULL */
        bool group_readable;                 /* otherwise only the owner may read the bundle */
        /* One more file for the top directory, named by its path, that the description does not list. */
        const ptd_blob *extra;
} ptd_write_options;

/* Writes the directory path under dir_fd, whole or not at all; -EEXIST rather than replace anything.
 * Files that no mapping uses are dropped from the bundle. A module whose descriptor turns out short is
 * marked missing. Blobs are given their paths. options may be NULL. */
int ptd_bundle_write(ptd_bundle *bundle, int dir_fd, const char *path, const ptd_write_options *options,
                     ptd_error *err);
