#include "ctl/control/store.h"

#include "ctl/control/save.h"
#include "lib/control/paths.h"

/* The default store needs no daemon; another one is known only to its own. */
static int find_store(char **ret, ptd_error *err) {
        PTD_AUTO(yajl_tree_freep) yajl_val status = NULL;
        const char *directory = PTD_DEFAULT_STATE_DIR;
        int r;

        r = ctl_call("Status", NULL, NULL, &status, err);
        if (r >= 0)
                directory = ctl_text(status, "stateDirectory");
        else if (!ptd_streq(ctl_common.socket, PTD_DEFAULT_SOCKET))
                return r;

        return ptd_set_string(ret, directory) < 0 ? ptd_error_oom(err) : 0;
}

static int find_in_store(const char *name, char **ret, ptd_error *err) {
        PTD_AUTO(ptd_freep) char *store = NULL, *path = NULL;
        int r;

        r = find_store(&store, err);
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
