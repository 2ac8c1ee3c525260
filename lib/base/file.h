/* Files and directories. All return a negative errno on failure; dir_fd may be AT_FDCWD. */
#pragma once

#include <dirent.h>
#include <fcntl.h>

#include "lib/base/macro.h"

/* Opens for reading. A FIFO or device is refused with -EBADFD without being opened, a directory with
 * -EISDIR. ret_size may be NULL. */
int ptd_open_regular(int dir_fd, const char *path, uint64_t *ret_size);

/* For a confined process: what ptd_open_regular() is denied by path, it then asks this function for. */
void ptd_open_set_proxy(int (*open_for_reading)(const char *path));

/* Reads a regular file, in /proc and /sys too, and appends a NUL. -EFBIG if it has more than limit_bytes.
 * ret_size may be NULL. */
int ptd_read_file(int dir_fd, const char *path, size_t limit_bytes, char **ret, size_t *ret_size);

/* Follows no symbolic link. Unlike the others, it returns NULL and sets errno on failure. */
DIR *ptd_open_directory(int dir_fd, const char *name);
PTD_DEFINE_CLEANUP(DIR, closedir)

int ptd_write_all(int fd, const void *data, size_t size);

/* Creates the directories that lead to path, but not path itself. */
int ptd_make_parents(int dir_fd, const char *path, mode_t mode);

/* Removes a file or a directory with all that is in it. Follows no symbolic link, and is safe in a
 * signal handler. */
int ptd_remove_tree(int dir_fd, const char *path);
