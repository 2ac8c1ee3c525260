/* A thread in a container has one id for the daemon and another for itself. */
#pragma once

#include <sys/types.h>

/* The id that a thread knows itself by. 0 if there is no such thread. */
pid_t ptd_thread_own_id(pid_t pid, pid_t tid);
/* The daemon's id for the thread of a process that knows itself by own_tid, or else own_tid. */
pid_t ptd_process_find_thread(pid_t pid, pid_t own_tid);
