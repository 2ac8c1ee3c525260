/* The processes of one recording, with their threads and code, kept up to date from the kernel's records and
 * from /proc. A pid that is used again continues the same entry, as if the process had called exec. */
#pragma once

#include <sys/queue.h>

#include "daemon/capture/host/system.h"
#include "daemon/capture/process/perf-map.h"
#include "lib/base/map.h"

/* An idle CPU's ring never wraps, so nothing else tells when an exited process is no longer needed. */
#define PTD_MAX_EXITED_PROCESSES 2048
#define PTD_MAX_EXITED_THREADS 4096
#define PTD_MAX_EXITED_AGE_NS (3600 * PTD_NS_PER_SEC)
#define PTD_MAX_EXECS 256

typedef struct ptd_known_process ptd_known_process;

typedef enum ptd_inheritance {
        PTD_NOT_INHERITED,
        PTD_LIKELY_INHERITED, /* its creator got the events only just before the fork was over */
        PTD_INHERITED,
} ptd_inheritance;

typedef struct ptd_known_thread {
        pid_t tid;
        uint64_t key; /* in by_tid: the tid, or with its pid once another process has taken that */
        char name[16];
        uint64_t start_ns; /* 0 if it is older than the recording */
        uint64_t exit_ns;
        /* For a source whose events are inherited. It sets the times, from which the rest follows for new
         * threads. */
        uint64_t traced_ns;   /* since when it has had the events; or 0 */
        uint64_t attached_ns; /* it had none until then; or 0 */
        ptd_inheritance inheritance;
        ptd_known_process *process;
        TAILQ_ENTRY(ptd_known_thread) siblings, exited;
} ptd_known_thread;

struct ptd_known_process {
        pid_t pid, parent;
        char name[16];
        ptd_address_space space;
        ptd_perf_map_watch perf_map;
        uint64_t *execs_ns;
        size_t n_execs;
        TAILQ_HEAD(, ptd_known_thread) threads;
        size_t n_live_threads;
        uint64_t born_ns;    /* if its fork was seen */
        uint64_t scanned_ns; /* of the scan that it, or the ancestor it has its code from, was found by */
        uint64_t exit_ns;    /* or when it was found to have left the target */
        /* Its scan hung, so the code that it has had since that time is still to be read. */
        bool unread;
        uint64_t unread_from_ns;
        TAILQ_ENTRY(ptd_known_process) exited;
};

typedef struct ptd_processes {
        ptd_code_cache *cache;
        /* Called when a thread appears, and with exit_ns set when it has exited. May be NULL. */
        void (*on_thread)(ptd_known_thread *thread, void *userdata);
        void *userdata;

        ptd_map by_pid, by_tid;
        TAILQ_HEAD(, ptd_known_process) exited_processes;
        TAILQ_HEAD(, ptd_known_thread) exited_threads;
        size_t n_exited_processes, n_exited_threads;
        uint64_t jit_ns; /* when a process first had a JIT's code; or 0 */
} ptd_processes;

/* Its code, or none if it has exited. */
static inline const ptd_address_space *ptd_live_space(const ptd_known_process *process) {
        static const ptd_address_space none;

        return process->exit_ns ? &none : &process->space;
}

void ptd_processes_init(ptd_processes *table, ptd_code_cache *cache);
void ptd_processes_clear(ptd_processes *table);

/* NULL if it is unknown or has exited. */
ptd_known_process *ptd_processes_find_live(const ptd_processes *table, pid_t pid);

/* Adds a process without threads or code, in place of any earlier one. NULL if memory is short. */
ptd_known_process *ptd_processes_begin(ptd_processes *table, pid_t pid, uint64_t time_ns);
void ptd_processes_end(ptd_processes *table, ptd_known_process *process, uint64_t time_ns);
int ptd_processes_exec(ptd_processes *table, ptd_known_process *process, uint64_t time_ns);

/* Adds a thread or renames it. name may be NULL. */
int ptd_processes_set_thread(ptd_processes *table, ptd_known_process *process, pid_t tid, const char *name);
/* Adds a thread that another has started. creator may be NULL. */
int ptd_processes_start_thread(ptd_processes *table, ptd_known_process *process, pid_t tid, const char *name,
                               const ptd_known_thread *creator, uint64_t time_ns);
/* The process ends with its last thread. */
void ptd_processes_end_thread(ptd_processes *table, pid_t tid, uint64_t time_ns);

/* Forgets what has exited, down to the limits above. */
void ptd_processes_prune(ptd_processes *table, uint64_t now_ns);

/* Adds every process with its mappings and files, and with its threads if asked. Those that the bundle has
 * already are filled in. */
int ptd_processes_export(const ptd_processes *table, bool with_threads, ptd_bundle *bundle);
