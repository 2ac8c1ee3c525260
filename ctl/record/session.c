#include "ctl/record/session.h"

#include "ctl/control/recording.h"
#include "ctl/control/triggers.h"

int ctl_session_open(ctl_session *session, ptd_error *err) {
        int r = ptd_client_connect(ctl_common.socket, &session->client, err);

        return r == -ECONNREFUSED ? ctl_private_daemon_start(&session->daemon, &session->client, err) : r;
}

static void write_start(ptd_json *json, const ctl_session *session, pid_t child) {
        const ctl_cgroup *cgroup = &session->cgroup;
        char name[32];

        snprintf(name, sizeof(name), "record-%d", child);
        ptd_json_string(json, "name", name);
        ptd_json_bool(json, "transient", true);

        ptd_json_begin_object(json, "target");
        if (cgroup->directory)
                ptd_json_string(json, "cgroup", cgroup->path);
        else
                ptd_json_i64(json, "pid", child);
        ptd_json_end_object(json);

        ptd_json_begin_object(json, "options");
        ctl_write_recording_options(json);
        if (session->buffer_size_bytes != 0)
                ptd_json_u64(json, "bufferSizeBytes", session->buffer_size_bytes);
        ptd_json_end_object(json);
}

static int write_triggers(ptd_json *json, const ctl_session *session, yajl_val pids, ptd_error *err) {
        int r;

        ptd_json_begin_array(json, "triggers");
        if (session->on_crash) {
                ptd_json_begin_object(json, NULL);
                ptd_json_string(json, "kind", "crash");
                ptd_json_end_object(json);
        }
        r = ctl_triggers_write(json, pids, false, err);
        ptd_json_end_array(json);
        return r;
}

static int start(ctl_session *session, pid_t child, ptd_error *err) {
        PTD_AUTO(yajl_tree_freep) yajl_val pids = NULL;
        ptd_json *json = ptd_client_begin(session->client, "Start", false);
        char text[32];
        int r;

        write_start(json, session, child);
        snprintf(text, sizeof(text), "[%d]", child);
        r = ptd_json_parse(text, &pids, err) ?: write_triggers(json, session, pids, err);
        return r < 0 ? r : ptd_client_call(session->client, &session->started, err);
}

int ctl_session_record(ctl_session *session, pid_t child, ptd_error *err) {
        int r = ctl_cgroup_create(&session->cgroup, child, err);

        if (r < 0 && r != -EACCES && r != -EROFS)
                return r;

        r = start(session, child, err);
        if (r < 0 && session->on_crash && session->crash_is_optional) {
                session->on_crash = false;
                r = start(session, child, err);
        }
        if (r < 0)
                return r;

        session->child = child;
        session->name = ctl_text(ptd_json_get(session->started, "recording"), "name");
        return 0;
}

void ctl_session_stop(ctl_session *session) {
        /* Hanging up would do, but this way the budget is back by the time that ptctl exits. */
        if (session->name) {
                ptd_json_string(ptd_client_begin(session->client, "Stop", false), "name", session->name);
                (void) ptd_client_call(session->client, NULL, NULL);
        }
        session->name = NULL;
        yajl_tree_free(PTD_STEAL(session->started));
        ctl_cgroup_remove(&session->cgroup);
}

void ctl_session_close(ctl_session *session) {
        ctl_session_stop(session);
        ptd_client_free(PTD_STEAL(session->client));
        ctl_private_daemon_stop(&session->daemon);
}
