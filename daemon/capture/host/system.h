/* Small facts about the host, from /proc and /sys. */
#pragma once

#include <sys/types.h>

#include "lib/base/array.h"

#define PTD_ANY_CPU (-1)

static inline uint64_t ptd_round_to_pages(uint64_t bytes) {
        return (bytes + PTD_PAGE_BYTES - 1) & ~(PTD_PAGE_BYTES - 1);
}

/* The text of a small file, without the newline at its end. */
int ptd_read_line(int dir_fd, const char *path, char **ret);

typedef struct ptd_cpus {
        bool *online; /* by id */
        size_t n_possible, n_online;
} ptd_cpus;

/* Takes the kernel's lists, such as "0-3,8". The caller frees ret->online. */
int ptd_cpus_parse(const char *possible, const char *online, ptd_cpus *ret);
/* Marks the ids in such a list that are below n_marks. Returns one more than the highest. */
int ptd_cpu_list_parse(const char *list, bool *marks, size_t n_marks);
/* Replaces *cpus on success. n_possible is the same on every call. */
int ptd_cpus_read(ptd_cpus *cpus);

typedef struct ptd_pids {
        pid_t *items;
        size_t count;
} ptd_pids;

/* For PTD_AUTO too. */
void ptd_pids_clear(ptd_pids *pids);
int ptd_pids_add(ptd_pids *pids, pid_t pid);
bool ptd_pids_contain(const ptd_pids *pids, pid_t pid);
void ptd_pids_remove(ptd_pids *pids, pid_t pid);

/* Both append. -ESRCH if the process is gone. */
int ptd_list_processes(ptd_pids *pids);
int ptd_list_threads(pid_t pid, ptd_pids *tids);

/* The text of a thread's status file, which its list of groups can make long. -ESRCH if it is gone. */
int ptd_status_read(pid_t pid, pid_t tid, char **ret);
/* Of the line with a label like "\nUid:\t": such as the innermost pid, or the uid that owns new files. */
unsigned long ptd_status_last_number(const char *status, const char *label, unsigned long fallback);

/* The process that a thread belongs to, or -ESRCH. */
pid_t ptd_process_of(pid_t tid);
/* In seconds since 1970, rounded down; 0 if it is unknown. */
time_t ptd_process_start_time(pid_t pid);
/* Whether its first thread has begun to exit. That can take long, as for the init of a pid namespace. */
bool ptd_process_is_exiting(pid_t pid);
/* Returns the letter that ps shows for its state, or -ESRCH if the thread is gone or a zombie. */
int ptd_thread_state(pid_t pid, pid_t tid, char ret_name[16]);

/* A descriptor's use decides how close to RLIMIT_NOFILE it may come, so that what a traced program does can
 * never take the descriptors that a snapshot needs. */
typedef enum ptd_descriptor_use {
        PTD_FD_MAPPED_FILE,
        PTD_FD_EVENT,
        PTD_FD_SNAPSHOT,
} ptd_descriptor_use;

/* Passes on a new descriptor or a negative errno; or closes the descriptor and returns -EMFILE. */
int ptd_descriptor_admit(int fd, ptd_descriptor_use use);
