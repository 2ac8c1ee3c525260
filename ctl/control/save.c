#include "ctl/control/save.h"

#include <fcntl.h>
#include <libgen.h>
#include <sys/stat.h>

/* Whether the daemon will write there itself, so that the caller needs no rights of their own. */
static bool is_store(ptd_client *client, const char *directory) {
        PTD_AUTO(yajl_tree_freep) yajl_val status = NULL;
        PTD_AUTO(ptd_freep) char *store = NULL;

        ptd_client_begin(client, "Status", false);
        if (ptd_client_call(client, &status, NULL) < 0)
                return false;

        store = realpath(ctl_text(status, "stateDirectory"), NULL);
        return store && ptd_streq(store, directory);
}

bool ctl_is_in_store(ptd_client *client, const char *destination) {
        PTD_AUTO(ptd_freep) char *copy = strdup(destination);

        return copy && is_store(client, dirname(copy));
}

int ctl_check_destination(ptd_client *client, const char *path, char **ret, ptd_error *err) {
        PTD_AUTO(ptd_freep) char *for_parent = strdup(path), *for_name = strdup(path);
        PTD_AUTO(ptd_freep) char *parent = NULL, *absolute = NULL;
        const char *given_parent;
        struct stat st;

        if (!for_parent || !for_name)
                return ptd_error_oom(err);
        if (!*path)
                return ctl_usage_error(err, "The destination is empty; name a directory to create");

        given_parent = dirname(for_parent);
        parent = realpath(given_parent, NULL);
        if (!parent && errno == ENOENT)
                return ptd_error_set(err, -ENOENT, "There is no directory %s; create it first",
                                     given_parent);
        if (!parent)
                return ptd_error_set(err, -errno, "Cannot write to %s: %m; choose another place",
                                     given_parent);

        absolute = ptd_format("%s/%s", ptd_streq(parent, "/") ? "" : parent, basename(for_name));
        if (!absolute)
                return ptd_error_oom(err);
        if (lstat(absolute, &st) == 0)
                return ptd_error_set(err, -EEXIST,
                                     "%s already exists; choose another name, or remove it first", path);

        if (errno != ENOENT || faccessat(AT_FDCWD, parent, W_OK | X_OK, AT_EACCESS) < 0) {
                int r = ptd_errno();

                if (!is_store(client, parent))
                        return ptd_error_set(err, r, "Cannot create %s: %m; choose another place", path);
        }

        *ret = PTD_STEAL(absolute);
        return 0;
}

static ptd_json *begin_snapshot(ptd_client *client, const ctl_snapshot *snapshot) {
        ptd_json *json = ptd_client_begin(client, "Snapshot", false);

        ptd_json_string(json, "name", snapshot->name);
        ptd_json_string(json, "trigger", ptd_trigger_kind_name(snapshot->trigger));
        ptd_json_string(json, "reason", snapshot->reason);
        if (snapshot->pid > 0)
                ptd_json_i64(json, "pid", snapshot->pid);
        if (snapshot->signal > 0)
                ptd_json_i64(json, "signal", snapshot->signal);
        ptd_json_bool(json, "compact", snapshot->compact);
        return json;
}

/* Writing takes as long as the disk needs. */
static int call_patiently(ptd_client *client, yajl_val *ret, ptd_error *err) {
        int r = ptd_client_set_timeout(client, 0, err);

        return r < 0 ? r : ptd_client_call(client, ret, err);
}

int ctl_snapshot_open(ptd_client *client, const ctl_snapshot *snapshot, ptd_bundle **ret,
                      yajl_val *ret_reply, ptd_error *err) {
        PTD_AUTO(yajl_tree_freep) yajl_val reply = NULL;
        int r;

        ptd_json_bool(begin_snapshot(client, snapshot), "temporary", true);
        r = call_patiently(client, &reply, err);
        if (r >= 0)
                r = ptd_bundle_open(ctl_text(ptd_json_get(reply, "bundle"), "path"), ret, err);
        if (r >= 0 && ret_reply)
                *ret_reply = PTD_STEAL(reply);
        return r;
}

static int replace_text(yajl_val object, const char *key, const char *text) {
        yajl_val member = ptd_json_get(object, key);

        return YAJL_IS_STRING(member) ? ptd_set_string(&member->u.string, text) : 0;
}

int ctl_copy_bundle(ptd_bundle *bundle, yajl_val entry, const char *destination, ptd_error *err) {
        int r = ptd_bundle_write(bundle, AT_FDCWD, destination, NULL, err);

        if (r >= 0 && (replace_text(entry, "path", destination) < 0 ||
                       replace_text(entry, "name", strrchr(destination, '/') + 1) < 0))
                return ptd_error_oom(err);
        return r;
}

/* The moment cannot be had again, so the store keeps what the destination would not take. */
static void keep_in_store(ptd_client *client, const char *temporary, ptd_error *err) {
        PTD_AUTO(yajl_tree_freep) yajl_val reply = NULL;

        ptd_json_string(ptd_client_begin(client, "Keep", false), "bundle", temporary);
        if (ptd_client_call(client, &reply, NULL) >= 0)
                ptd_error_format(err, err->code, "%s. The bundle is in %s instead", err->message,
                                 ctl_text(ptd_json_get(reply, "bundle"), "path"));
}

/* The daemon writes nowhere but in its store, so this copy is made with the caller's own rights. */
static int save_copy(ptd_client *client, const ctl_snapshot *snapshot, const char *destination,
                     yajl_val *ret, ptd_error *err) {
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *bundle = NULL;
        PTD_AUTO(yajl_tree_freep) yajl_val reply = NULL;
        yajl_val entry;
        int r;

        r = ctl_snapshot_open(client, snapshot, &bundle, &reply, err);
        if (r < 0)
                return r;

        entry = ptd_json_get(reply, "bundle");
        r = ctl_copy_bundle(bundle, entry, destination, err);
        if (r < 0) {
                keep_in_store(client, ctl_text(entry, "name"), err);
                return r;
        }

        *ret = PTD_STEAL(reply);
        return 0;
}

int ctl_snapshot_save(ptd_client *client, const ctl_snapshot *snapshot, const char *destination,
                      yajl_val *ret, ptd_error *err) {
        int r;

        ptd_json_string(begin_snapshot(client, snapshot), "bundle", destination);
        r = call_patiently(client, ret, err);
        if (r < 0 && destination && ptd_client_refused_with(client, "OutsideStore"))
                return save_copy(client, snapshot, destination, ret, err);
        return r;
}

void ctl_bundle_print(yajl_val bundle, FILE *file) {
        fprintf(file, "Saved %s (%s%s).\n", PTD_ESCAPED(ctl_text(bundle, "path")),
                ptd_streq(ctl_text(bundle, "source"), "sample") ? "samples, " : "",
                ctl_size(bundle, "sizeBytes").text);
}
