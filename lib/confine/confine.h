/* Takes rights away from a process that is about to parse what it cannot trust. None of this can be undone,
 * and it holds for the calling thread and those that it starts later, so call it before there are others.
 *
 * Each function returns 1 if it took effect, 0 if the kernel or a container does not offer the means, or a
 * negative errno. In a systemd unit, SystemCallFilter must allow seccomp and the three landlock calls. */
#pragma once

#include "lib/base/error.h"

/* Lists of files and directories, each ended by NULL, or NULL if empty. Paths that do not exist are skipped.
 */
typedef struct ptd_file_rights {
        const char *const *readable;
        const char *const *writable; /* directories, in which it may also read, make and remove files */
        bool makes_hard_links; /* between directories. The first Landlock cannot allow it, and is not used.
                                */
} ptd_file_rights;

/* With Landlock: no other file can be opened, made or removed. Open descriptors stay as they are, and
 * stat() still works everywhere. Called again, it narrows the rights further. */
int ptd_confine_files(const ptd_file_rights *rights, ptd_error *err);

/* With seccomp: leaves memory, threads, time, files and the descriptors that are open. The process can make
 * no socket or process, run no program, and signal or trace no other. Such calls fail with ENOSYS. */
int ptd_confine_system_calls(ptd_error *err);
