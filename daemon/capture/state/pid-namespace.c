#include "daemon/capture/state/pid-namespace.h"

#include "daemon/capture/host/system.h"

pid_t ptd_thread_own_id(pid_t pid, pid_t tid) {
        PTD_AUTO(ptd_freep) char *status = NULL;

        if (ptd_status_read(pid, tid, &status) < 0)
                return 0;
        return (pid_t) ptd_status_last_number(status, "\nNSpid:\t", tid);
}

pid_t ptd_process_find_thread(pid_t pid, pid_t own_tid) {
        PTD_AUTO(ptd_pids_clear) ptd_pids tids = { 0 };

        if (own_tid <= 0 || ptd_thread_own_id(pid, pid) == pid || ptd_list_threads(pid, &tids) < 0)
                return own_tid;
        PTD_FOREACH(tid, tids.items, tids.count)
                if (ptd_thread_own_id(pid, *tid) == own_tid)
                        return *tid;
        return own_tid;
}
