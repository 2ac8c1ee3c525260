/* Recordings that clients started go on when the daemon comes back. A file beside the socket lists them. It
 * is in memory under /run, so writing it waits for no disk, and it lasts until the host reboots. */
#pragma once

#include "daemon/recording/registry.h"

#define PTD_RESUME_SUFFIX ".recordings"

typedef struct ptd_resumable {
        char *name;
        yajl_val triggers;      /* as the client gave them, or NULL */
        uint64_t since_boot_ns; /* a process that is younger only has the same id as the target */
} ptd_resumable;

/* Zeroed is empty. */
typedef struct ptd_resume {
        char *path, *boot_id;
        ptd_resumable *items;
        size_t n_items;
} ptd_resume;

/* Starts again what the previous daemon left. What cannot go on is named in the log. */
int ptd_resume_init(ptd_resume *resume, const char *socket_path, ptd_registry *registry);
void ptd_resume_clear(ptd_resume *resume);

/* For a new recording. Takes the triggers over. */
void ptd_resume_add(ptd_resume *resume, const char *name, yajl_val triggers);
/* Call it after each change to the recordings. */
void ptd_resume_save(ptd_resume *resume, const ptd_registry *registry);
