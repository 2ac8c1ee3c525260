#include "daemon/capture/tracepoints.h"

#include <fcntl.h>
#include <sys/mount.h>

#include "daemon/capture/system.h"
#include "lib/base/units.h"

static uint64_t read_id(int tracefs_fd, const char *path) {
        PTD_AUTO(ptd_freep) char *text = NULL;
        uint64_t id;

        return ptd_read_line(tracefs_fd, path, &text) >= 0 && ptd_parse_u64(text, &id) >= 0 ? id : 0;
}

/* Closes the descriptor. */
static bool read_ids(int tracefs_fd, ptd_tracepoints *ret) {
        if (tracefs_fd < 0)
                return false;
        ret->signal_deliver = read_id(tracefs_fd, "events/signal/signal_deliver/id");
        ret->oom_mark_victim = read_id(tracefs_fd, "events/oom/mark_victim/id");
        close(tracefs_fd);
        return ret->signal_deliver != 0;
}

/* It is attached to no directory, and goes with its descriptor. */
static int mount_detached(void) {
        PTD_AUTO(ptd_closep) int context = fsopen("tracefs", FSOPEN_CLOEXEC);

        if (context < 0 || fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
                return -1;
        return fsmount(context, FSMOUNT_CLOEXEC, MOUNT_ATTR_RDONLY);
}

void ptd_tracepoints_find(ptd_tracepoints *ret) {
        *ret = (ptd_tracepoints){ 0 };
        if (!read_ids(open("/sys/kernel/tracing", O_PATH | O_DIRECTORY | O_CLOEXEC), ret))
                read_ids(mount_detached(), ret);
}
