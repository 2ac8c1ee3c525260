/* Making the daemon's two sockets. Both functions return a non-blocking descriptor. */
#pragma once

#include "lib/base/error.h"

/* Takes the control socket from systemd if it passed one, and otherwise listens at path. ret_path is where
 * clients find it, for the caller to free; ret_owned says whether the daemon made that file. */
int ptd_open_control_socket(const char *path, char **ret_path, bool *ret_owned, ptd_error *err);

/* The datagram socket for ptd_trigger(). Anyone may write to it, and each message names its sender. */
int ptd_open_trigger_socket(const char *path, ptd_error *err);
