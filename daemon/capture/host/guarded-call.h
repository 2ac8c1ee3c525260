/* Calls that a traced program can make hang: those on its files, whose server may never answer, and those in
 * /proc that wait for its locks. Nothing can interrupt them, so they run on a helper thread, which the
 * caller leaves behind if it takes too long. Any thread may run guarded calls. */
#pragma once

#include "lib/base/macro.h"

#define PTD_GUARDED_CALL_MAX_BYTES (6 * PTD_KIB)

typedef struct ptd_guarded_call {
        /* Both get a copy of the caller's data, which must point to nothing that the caller owns. */
        int (*run)(void *data);
        void (*discard)(void *data); /* frees what run made, if the caller has left; may be NULL */
        size_t size;
        bool patient; /* for long reads, away from the event loop */
} ptd_guarded_call;

/* Returns what run does, and copies its data back. -ETIMEDOUT, with the data as it was, if it hangs. */
int ptd_guarded_call_run(const ptd_guarded_call *call, void *data);

typedef enum ptd_hazard {
        PTD_HAZARD_PROCESS = 1, /* by pid */
        PTD_HAZARD_DEVICE,
        PTD_HAZARD_DIRECTORY, /* by a hash of its path */
        PTD_HAZARD_CLOSING,
} ptd_hazard;

/* For run, to say what it is about to wait for. False while another guarded call hangs on the same thing, so
 * that one bad mount costs one wait and one thread. */
bool ptd_guarded_call_enter(ptd_hazard hazard, uint64_t id);
/* The same for the file system of a descriptor, which may be an O_PATH one. -ETIMEDOUT if that hangs. */
int ptd_guarded_call_enter_device(int fd);

/* close() waits for a FUSE server too. This closes the descriptor now, or once no earlier close hangs. */
void ptd_guarded_close(int fd);
