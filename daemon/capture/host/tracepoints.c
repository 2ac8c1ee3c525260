#include "daemon/capture/host/tracepoints.h"

#include <fcntl.h>
#include <linux/mount.h>
#include <sys/syscall.h>

#include "daemon/capture/host/system.h"

/* 0 if the label is missing. */
static uint64_t number_after(const char *text, const char *label) {
        const char *at = text ? strstr(text, label) : NULL;

        return at ? strtoull(at + strlen(label), NULL, 10) : 0;
}

ptd_tracepoint ptd_tracepoint_parse(const char *format, const char *declaration) {
        size_t offset = number_after(strstr(format, declaration), "offset:");

        return (ptd_tracepoint){ .id = offset ? number_after(format, "\nID:") : 0, .field_offset = offset };
}

static ptd_tracepoint read_format(int tracefs_fd, const char *path, const char *declaration) {
        PTD_AUTO(ptd_freep) char *format = NULL;

        if (ptd_read_line(tracefs_fd, path, &format) < 0)
                return (ptd_tracepoint){ 0 };
        return ptd_tracepoint_parse(format, declaration);
}

/* Closes the descriptor. */
static bool read_formats(int tracefs_fd, ptd_tracepoints *ret) {
        if (tracefs_fd < 0)
                return false;
        ret->signal_deliver = read_format(tracefs_fd, "events/signal/signal_deliver/format", "int sig;");
        ret->signal_code = read_format(tracefs_fd, "events/signal/signal_deliver/format", "int code;");
        ret->signal_generate = read_format(tracefs_fd, "events/signal/signal_generate/format", "int sig;");
        ret->exit_comes_early =
                read_format(tracefs_fd, "events/sched/sched_process_exit/format", "bool group_dead;").id;
        ret->oom_mark_victim = read_format(tracefs_fd, "events/oom/mark_victim/format", "int pid;");
        close(tracefs_fd);
        return ret->signal_deliver.id != 0;
}

/* It is attached to no directory, and goes with its descriptor. glibc has these calls only from 2.36 on. */
static int mount_detached(void) {
        PTD_AUTO(ptd_closep) int context = (int) syscall(SYS_fsopen, "tracefs", FSOPEN_CLOEXEC);

        if (context < 0 || syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
                return -1;
        return (int) syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, MOUNT_ATTR_RDONLY);
}

void ptd_tracepoints_find(ptd_tracepoints *ret) {
        *ret = (ptd_tracepoints){ 0 };
        if (!read_formats(open("/sys/kernel/tracing", O_PATH | O_DIRECTORY | O_CLOEXEC), ret))
                read_formats(mount_detached(), ret);
}
