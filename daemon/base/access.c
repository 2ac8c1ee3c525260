#include "daemon/base/access.h"

#include <grp.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <sys/capability.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "daemon/base/log.h"

void ptd_access_init(ptd_access *access) {
        const struct group *group = getgrnam(PTD_GROUP);

        *access =
                (ptd_access){ .own_uid = geteuid(), .has_group = group, .group = group ? group->gr_gid : 0 };

        /* Root, running ptd by hand, shares its socket and bundles just as the service does. */
        if (group && access->own_uid == 0 && setgid(access->group) < 0)
                ptd_log(LOG_WARNING, "Cannot join the " PTD_GROUP " group: %m");

        umask(group && getegid() == access->group ? 0027 : 0077);
}

static bool peer_has_group(int fd, gid_t group) {
        PTD_AUTO(ptd_freep) gid_t *groups = NULL;
        socklen_t size = 0;

        /* Asking with no room yields the size, unless the list is empty. */
        if (getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, NULL, &size) == 0 || errno != ERANGE)
                return false;

        groups = malloc(size);
        if (!groups || getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, groups, &size) < 0)
                return false;

        for (size_t i = 0; i < size / sizeof(*groups); i++)
                if (groups[i] == group)
                        return true;
        return false;
}

bool ptd_access_allows(const ptd_access *access, int fd) {
        struct ucred peer;
        socklen_t size = sizeof(peer);

        if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
                return false;
        if (peer.uid == 0 || peer.uid == access->own_uid)
                return true;
        return access->has_group && (peer.gid == access->group || peer_has_group(fd, access->group));
}

/* Distributions patch the rules for perf events, so trying is more reliable than reading the sysctl. */
static bool cpu_events_are_allowed(void) {
        struct perf_event_attr attr = {
                .size = sizeof(attr),
                .type = PERF_TYPE_SOFTWARE,
                .config = PERF_COUNT_SW_DUMMY,
                .disabled = true,
        };
        PTD_AUTO(ptd_closep) int fd = (int) syscall(SYS_perf_event_open, &attr, -1, sched_getcpu(), -1, 0);

        return fd >= 0;
}

PTD_DEFINE_CLEANUP(struct _cap_struct, cap_free)

static bool is_effective(cap_t sets, cap_value_t capability) {
        cap_flag_value_t value;

        return cap_get_flag(sets, capability, CAP_EFFECTIVE, &value) == 0 && value == CAP_SET;
}

static void set_admin(cap_t sets, cap_flag_t set, cap_flag_value_t value) {
        cap_set_flag(sets, set, 1, (const cap_value_t[]){ CAP_SYS_ADMIN }, value);
}

int ptd_drop_privileges(ptd_error *err) {
        PTD_AUTO(cap_freep) cap_t sets = cap_get_proc();

        if (!sets)
                return ptd_error_set(err, -errno, "Cannot read the daemon's capabilities: %m");

        /* Without CAP_CHECKPOINT_RESTORE, only CAP_SYS_ADMIN opens /proc/PID/map_files. */
        if (!is_effective(sets, CAP_SYS_ADMIN) || !is_effective(sets, CAP_CHECKPOINT_RESTORE))
                return 0;

        set_admin(sets, CAP_EFFECTIVE, CAP_CLEAR);
        if (cap_set_proc(sets) < 0)
                return ptd_error_set(err, -errno,
                                     "Cannot drop CAP_SYS_ADMIN: %m; allow the capset system call");

        if (cpu_events_are_allowed()) {
                set_admin(sets, CAP_PERMITTED, CAP_CLEAR);
                set_admin(sets, CAP_INHERITABLE, CAP_CLEAR);
        } else {
                ptd_log(LOG_INFO, "Keeping CAP_SYS_ADMIN, since this kernel refuses perf events without it");
                set_admin(sets, CAP_EFFECTIVE, CAP_SET);
        }

        return cap_set_proc(sets) < 0
                       ? ptd_error_set(err, -errno, "Cannot set the daemon's capabilities: %m")
                       : 0;
}

/* The ambient set goes with the permitted one. */
int ptd_thread_drop_all_privileges(void) {
        PTD_AUTO(cap_freep) cap_t none = cap_init();

        return !none || prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) < 0 || cap_set_proc(none) < 0
                       ? ptd_errno()
                       : 0;
}
