/* A file or directory that is filled under a hidden name, and then appears whole or not at all. */
#pragma once

#include <sys/stat.h>

#include "lib/base/error.h"

/* Starts the hidden name. What a crash leaves under such a name may be removed. */
#define PTD_STAGE_PREFIX ".ptd-partial-"

typedef struct ptd_stage ptd_stage;

/* mode is the permissions, with S_IFDIR for a directory. Unless replace is set, a path that exists, now or
 * at the commit, is refused with -EEXIST. */
int ptd_stage_new(int dir_fd, const char *path, mode_t mode, bool replace, ptd_stage **ret, ptd_error *err);
/* To write to, or to create files under. It belongs to the stage. */
int ptd_stage_fd(const ptd_stage *stage);
/* Syncs and renames. The caller has synced what is inside a directory. */
int ptd_stage_commit(ptd_stage *stage, ptd_error *err);
/* Removes what was not committed. */
void ptd_stage_free(ptd_stage *stage);
PTD_DEFINE_CLEANUP(ptd_stage, ptd_stage_free)

/* For a confined process, which makes its files elsewhere and has another put them in place. */
typedef struct ptd_stage_proxy {
        bool (*covers)(const char *path);
        int (*open_scratch)(const char *path); /* a directory on path's file system, or a negative errno */
        int (*publish)(const char *hidden, const char *path, bool replace);
} ptd_stage_proxy;

/* Holds for later stages whose paths start from the working directory. */
void ptd_stage_set_proxy(const ptd_stage_proxy *proxy);
/* The other process's part: renames hidden, in the scratch directory, to path. */
int ptd_stage_publish(int scratch_fd, const char *hidden, const char *path, bool replace);

/* Says why path could not be written, with the remedy, and returns code. */
int ptd_stage_explain(const char *path, int code, ptd_error *err);
