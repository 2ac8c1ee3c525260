#include "ctl/record/triggered.h"

#include "ctl/control/save.h"
#include "lib/base/text.h"

static int has_fired(const ctl_session *session, ptd_error *err) {
        PTD_AUTO(yajl_tree_freep) yajl_val status = NULL;
        int r;

        ptd_client_begin(session->client, "Status", false);
        r = ptd_client_call(session->client, &status, err);
        PTD_JSON_FOREACH(recording, ptd_json_get(status, "recordings")) {
                if (!ptd_streq(ctl_text(recording, "name"), session->name))
                        continue;
                PTD_JSON_FOREACH(trigger, ptd_json_get(recording, "triggers"))
                        if (ptd_json_get_u64(trigger, "fired", 0) > 0)
                                return true;
        }
        return r;
}

/* The daemon writes snapshots in their order, so the triggered ones are there once a later one is. */
static int list_when_written(const ctl_session *session, yajl_val *ret, ptd_error *err) {
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *later = NULL;
        int r = ctl_snapshot_open(session->client, &(ctl_snapshot){ .name = session->name }, &later, NULL,
                                  err);

        if (r < 0)
                return r;
        ptd_client_begin(session->client, "List", false);
        return ptd_client_call(session->client, ret, err);
}

static int move(ctl_session *session, yajl_val entry, const char *first, unsigned number, ptd_error *err) {
        PTD_AUTO(ptd_freep)
        char *destination = number == 1 ? strdup(first) : ptd_format("%s-%u", first, number);
        PTD_AUTO(ptd_freep) char *name = strdup(ctl_text(entry, "name"));
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *bundle = NULL;
        int r;

        if (!destination || !name)
                return ptd_error_oom(err);
        if (ctl_is_in_store(session->client, destination))
                return 0;
        r = ptd_bundle_open(ctl_text(entry, "path"), &bundle, err);
        if (r >= 0)
                r = ctl_copy_bundle(bundle, entry, destination, err);
        if (r < 0) {
                session->daemon.keeps_bundle = true;
                return ptd_error_set(err, r, "%s. The bundle is in %s instead", err->message,
                                     ctl_text(entry, "path"));
        }
        ptd_json_string(ptd_client_begin(session->client, "Remove", false), "bundle", name);
        (void) ptd_client_call(session->client, NULL, NULL);
        return 0;
}

/* An earlier command may have had the same pid, and so the same recording's name. */
static bool is_own(const ctl_session *session, yajl_val entry) {
        return ptd_streq(ctl_text(entry, "recording"), session->name) && !ptd_json_get_bool(entry, "keep") &&
               ptd_json_get_u64(entry, "time", 0) >=
                       ptd_json_get_u64(ptd_json_get(session->started, "recording"), "startTime", 0);
}

int ctl_session_move_triggered(ctl_session *session, const char *destination, unsigned first_number,
                               yajl_val *ret, ptd_error *err) {
        PTD_AUTO(yajl_tree_freep) yajl_val list = NULL;
        int r = has_fired(session, err);
        yajl_val first = NULL;
        unsigned number = first_number;

        if (r > 0)
                r = list_when_written(session, &list, err);
        PTD_JSON_FOREACH(entry, ptd_json_get(list, "bundles")) {
                if (!is_own(session, entry))
                        continue;
                r = move(session, entry, destination, number++, err);
                if (r < 0)
                        return r;
                first = first ?: entry;
                if (!ctl_common.json)
                        ctl_bundle_print(entry, stderr);
        }
        *ret = NULL;
        return r < 0 || !first ? r : ptd_json_copy(first, ret) < 0 ? ptd_error_oom(err) : 0;
}
