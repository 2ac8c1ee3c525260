/* Runs work that waits, as for the disk, on a thread: one job at a time and in order. One worker's jobs
 * therefore need no locks among themselves. */
#pragma once

#include <sys/queue.h>
#include <systemd/sd-event.h>

#include "lib/base/error.h"

/* The first member of a larger struct. */
typedef struct ptd_job ptd_job;
struct ptd_job {
        void (*run)(ptd_job *job);    /* on the thread */
        void (*finish)(ptd_job *job); /* afterwards, on the loop; it frees the job */
        STAILQ_ENTRY(ptd_job) link;
};

typedef struct ptd_worker ptd_worker;

/* name is the thread's, and is borrowed. */
int ptd_worker_new(sd_event *event, const char *name, ptd_worker **ret);
/* Completes every job, also those that finishing ones submit. */
void ptd_worker_drain(ptd_worker *worker);
void ptd_worker_free(ptd_worker *worker);
PTD_DEFINE_CLEANUP(ptd_worker, ptd_worker_free)

void ptd_worker_submit(ptd_worker *worker, ptd_job *job);
/* Takes back a submitted job, unless it has begun. Neither of its functions is then called. */
bool ptd_worker_withdraw(ptd_worker *worker, ptd_job *job);
