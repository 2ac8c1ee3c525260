#include "ctl/control/store.h"

#include <limits.h>

#include "ctl/control/save.h"
#include "lib/control/paths.h"

/* systemd holds the control socket, and starts ptd for whoever connects. The trigger socket is ptd's own. */
static bool daemon_is_running(void) {
        char path[PATH_MAX];

        snprintf(path, sizeof(path), "%s" PTD_TRIGGER_SOCKET_SUFFIX, ctl_common.socket);
        return access(path, F_OK) == 0;
}

/* The default store needs no daemon; another one is known only to its own. */
int ctl_find_store(bool may_start_daemon, char **ret, ptd_error *err) {
        PTD_AUTO(yajl_tree_freep) yajl_val status = NULL;
        const char *directory = PTD_DEFAULT_STATE_DIR;
        int r;

        if (may_start_daemon || daemon_is_running())
                r = ctl_call("Status", NULL, NULL, &status, err);
        else
                r = ptd_error_set(err, -ECONNREFUSED, "ptd is not running at %s", ctl_common.socket);
        if (r >= 0)
                directory = ctl_text(status, "stateDirectory");
        else if (!ptd_streq(ctl_common.socket, PTD_DEFAULT_SOCKET))
                return r;

        return ptd_set_string(ret, directory) < 0 ? ptd_error_oom(err) : 0;
}

static int find_in_store(const char *name, char **ret, ptd_error *err) {
        PTD_AUTO(ptd_freep) char *store = NULL, *path = NULL;
        int r;

        /* Any name but "last" may be a mistyped path, which is no reason to start the daemon. */
        r = ctl_find_store(ptd_streq(name, PTD_STORE_LAST), &store, err);
        if (r < 0)
                return r;

        path = ptd_format("%s/%s", store, name);
        if (!path)
                return ptd_error_oom(err);

        /* Resolved once, so that a newer snapshot cannot take the link over halfway through. */
        *ret = realpath(path, NULL);
        if (*ret)
                return 0;
        if (errno == ENOENT)
                return ptd_error_set(err, -ENOENT,
                                     "%s holds no snapshot yet; take one with \"ptctl snapshot\"", store);
        return ptd_error_set(err, -errno, "Cannot look into %s: %m; run as root, or join the ptd group",
                             store);
}

int ctl_resolve_bundle(const char *operand, char **ret_path, ptd_error *err) {
        if (*operand && !strchr(operand, '/') && access(operand, F_OK) < 0) {
                int r = find_in_store(operand, ret_path, err);

                if (r >= 0 || ptd_streq(operand, PTD_STORE_LAST))
                        return r;
        }

        *ret_path = strdup(operand);
        return *ret_path ? 0 : ptd_error_oom(err);
}

/* The live bundle's files go when this closes, so it stays open until ptctl exits. */
static ptd_client *live_client;

int ctl_live_bundle(const char *name, ptd_bundle **ret, ptd_error *err) {
        int r = live_client ? 0 : ptd_client_connect(ctl_common.socket, &live_client, err);

        return r < 0 ? r : ctl_snapshot_open(live_client, &(ctl_snapshot){ .name = name }, ret, NULL, err);
}
