/* Files and directories that must not outlive a process that a signal ends. */
#pragma once

#include "lib/base/macro.h"

/* Both arguments must last until the same path pointer is forgotten. Only the first few at a time count. */
void ptd_cleanup_path_remember(int dir_fd, const char *path);
void ptd_cleanup_path_forget(const char *path);

/* For the handler of such a signal. */
void ptd_cleanup_paths_remove(void);

/* Removes the tree at a malloc()ed path and frees the path, for PTD_AUTO. */
void ptd_remove_treep(char **path);

/* Makes a private directory in $TMPDIR. It is a cleanup path until it is passed to ptd_remove_treep(). */
int ptd_make_temporary_directory(char **ret);
