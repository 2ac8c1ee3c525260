/* Making the daemon's two sockets. Both functions return a non-blocking descriptor. */
#pragma once

#include <sys/types.h>

#include "lib/base/error.h"

/* A socket's name in the file system. A zeroed one is empty. */
typedef struct ptd_socket_file {
        char *path;
        dev_t device;
        ino_t inode; /* 0 unless the daemon made the file */
} ptd_socket_file;

/* Takes the control socket from systemd if it passed one, and otherwise listens at path. */
int ptd_open_control_socket(const char *path, ptd_socket_file *ret, ptd_error *err);

/* The datagram socket for ptd_trigger(), beside the control socket. Anyone may write to it, and each message
 * names its sender. */
int ptd_open_trigger_socket(const ptd_socket_file *control, ptd_socket_file *ret, ptd_error *err);

/* Removes the file if the daemon made it, and no other daemon has since put its own there. Call it while the
 * socket is open, which keeps the inode's number from being used again. */
void ptd_socket_file_clear(ptd_socket_file *file);
