/* The protocol's named errors. Inside the daemon each is an errno, so that it travels in a ptd_error. */
#pragma once

#include <errno.h>

/* Those that no errno describes borrow one that the daemon has no other use for. */
enum {
        PTD_NO_SUCH_RECORDING = -ENONET,
        PTD_NO_SUCH_BUNDLE = -ENOMEDIUM,
        PTD_OUTSIDE_STORE = -EREMOTE,
        PTD_LIMIT_EXCEEDED = -EUSERS,
};

/* As in "io.ptd.Control.Busy". */
const char *ptd_error_name(int code);
