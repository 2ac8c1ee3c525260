#include "daemon/varlink/methods.h"

#include "daemon/recording/snapshot.h"
#include "daemon/recording/yield.h"
#include "daemon/store/housekeeping.h"
#include "daemon/varlink/settle.h"
#include "daemon/varlink/status.h"

/* A method returns a failure, REPLIED after adding its parameters to reply, or LATER. */
enum {
        REPLIED,
        LATER
};

typedef struct call {
        ptd_manager *manager;
        ptd_connection *client; /* NULL if it left while systemd was asked */
        ptd_request *request;
        const ptd_unit *unit; /* if the request's target is one */
        ptd_json *reply;
        ptd_error *err;
} call;

/* A request whose target is a unit, while systemd is asked about that. */
struct ptd_inquiry {
        LIST_ENTRY(ptd_inquiry) link;
        ptd_manager *manager;
        ptd_connection *client;
        ptd_request request;
        ptd_lookup *lookup;
};

static const char service_description[] =
        "# What every Varlink service offers.\n"
        "interface " PTD_SERVICE_INTERFACE "\n"
        "\n"
        "method GetInfo() -> (vendor: string, product: string, version: string, url: string, interfaces: []string)\n"
        "method GetInterfaceDescription(interface: string) -> (description: string)\n"
        "\n"
        "error InterfaceNotFound (interface: string)\n"
        "error MethodNotFound (method: string)\n"
        "error MethodNotImplemented (method: string)\n"
        "error InvalidParameter (parameter: string)\n"
        "error ExpectedMore ()\n";

static int later_unless_failed(int result) {
        return result < 0 ? result : LATER;
}

static int get_info(const call *c) {
        ptd_json_string(c->reply, "vendor", PACKAGE_NAME);
        ptd_json_string(c->reply, "product", PACKAGE_NAME);
        ptd_json_string(c->reply, "version", PACKAGE_VERSION);
        ptd_json_string(c->reply, "url", "man:ptd(8)");
        ptd_json_begin_array(c->reply, "interfaces");
        ptd_json_string(c->reply, NULL, PTD_SERVICE_INTERFACE);
        ptd_json_string(c->reply, NULL, PTD_INTERFACE);
        ptd_json_end_array(c->reply);
        return REPLIED;
}

static int get_interface_description(const call *c) {
        bool ours = ptd_streq(c->request->interface, PTD_INTERFACE);

        ptd_json_string(c->reply, "description", ours ? ptd_interface_description : service_description);
        return REPLIED;
}

static int start(const call *c) {
        ptd_recording *recording;
        int r;

        r = ptd_recording_start(c->manager, &c->request->spec,
                                c->request->wait ? PTD_START_WAIT : PTD_START_NOW, c->unit, &recording,
                                c->err);
        if (r < 0)
                return r;

        if (c->request->transient) {
                recording->owner = c->client;
                c->client->holds = true;
        }
        ptd_write_recording(recording, c->reply, "recording");
        return REPLIED;
}

/* Returns how many threads are left. */
static int stop_threads(ptd_recording *recording, const ptd_target *threads, ptd_error *err) {
        int left = 0;

        if (!recording->spec.target.pid && recording->spec.target.n_tids == 0)
                return ptd_error_set(err, -EINVAL, "%s does not record single threads; leave out --tid",
                                     recording->spec.name);

        PTD_FOREACH(tid, threads->tids, threads->n_tids) {
                left = ptd_recorder_stop_thread(recording->recorder, *tid, err);
                if (left < 0)
                        break;
                ptd_target_drop_thread(&recording->spec.target, *tid);
                if (left == 0)
                        break;
        }
        return left;
}

static int stop(const call *c) {
        const ptd_target *threads = &c->request->spec.target;
        ptd_recording *chosen = NULL;
        int left = 0;

        if (!c->request->all)
                left = ptd_recording_find(c->manager, c->request->name, &chosen, c->err);
        if (chosen && threads->n_tids > 0)
                left = stop_threads(chosen, threads, c->err);
        if (left < 0)
                return left;

        ptd_json_begin_array(c->reply, "names");
        PTD_FOREACH_RECORDING(recording, c->manager) {
                if (chosen && recording != chosen)
                        continue;

                ptd_json_string(c->reply, NULL, recording->spec.name);
                if (left == 0)
                        ptd_recording_stop(recording);
        }
        ptd_json_end_array(c->reply);
        return REPLIED;
}

static int pause_or_resume(const call *c) {
        ptd_recording *recording;
        int r;

        r = ptd_recording_find(c->manager, c->request->name, &recording, c->err);
        if (r >= 0)
                r = ptd_recording_set_paused(recording, c->request->method == PTD_METHOD_PAUSE, c->err);
        if (r < 0)
                return r;

        ptd_json_string(c->reply, "name", recording->spec.name);
        return REPLIED;
}

static int status(const call *c) {
        ptd_write_status(c->manager, c->reply);
        return REPLIED;
}

static int snapshot(const call *c) {
        return later_unless_failed(ptd_snapshot_requested(c->manager, c->client, c->request, c->err));
}

static int resolve_cgroup(const call *c, const char *cgroup) {
        PTD_AUTO(ptd_freep) pid_t *pids = NULL;
        size_t n_pids;
        int r;

        r = ptd_capture_cgroup_processes(c->manager->capture, cgroup, &pids, &n_pids, c->err);
        if (r < 0)
                return r;

        ptd_json_string(c->reply, "cgroup", cgroup);
        ptd_json_begin_array(c->reply, "pids");
        PTD_FOREACH(pid, pids, n_pids)
                ptd_json_i64(c->reply, NULL, *pid);
        ptd_json_end_array(c->reply);
        return REPLIED;
}

static int resolve(const call *c) {
        const ptd_target *target = &c->request->spec.target;
        int r;

        if (target->cgroup || target->all)
                return resolve_cgroup(c, target->all ? "/" : target->cgroup);

        if (c->unit) {
                r = ptd_unit_require_running(c->unit, c->err);
                return r < 0 ? r : resolve_cgroup(c, c->unit->cgroup);
        }

        /* In /proc, a thread's id leads to its process's mappings too. */
        ptd_json_begin_array(c->reply, "pids");
        if (target->pid)
                ptd_json_u64(c->reply, NULL, target->pid);
        PTD_FOREACH(tid, target->tids, target->n_tids)
                ptd_json_i64(c->reply, NULL, *tid);
        ptd_json_end_array(c->reply);
        return REPLIED;
}

static int list_or_metrics(const call *c) {
        return later_unless_failed(ptd_list_requested(c->manager, c->client, c->request->method, c->err));
}

static int keep_bundle(const call *c) {
        return later_unless_failed(ptd_keep_requested(c->manager, c->client, c->request->bundle, c->err));
}

static int remove_bundle(const call *c) {
        return later_unless_failed(ptd_remove_requested(c->manager, c->client, c->request->bundle, c->err));
}

static int watch(const call *c) {
        c->client->watching = true;
        ptd_reply_send(c->client, ptd_reply_begin(true));
        return LATER;
}

static int yield(const call *c) {
        if (!c->client->yielding)
                ptd_yield_begin(c->manager);
        c->client->yielding = c->client->holds = true;

        ptd_json_begin_array(c->reply, "names");
        PTD_FOREACH_RECORDING(recording, c->manager)
                if (ptd_recording_uses_pt(recording))
                        ptd_json_string(c->reply, NULL, recording->spec.name);
        ptd_json_end_array(c->reply);
        return REPLIED;
}

static int probe(const call *c) {
        ptd_write_checks(c->manager, c->reply);
        return REPLIED;
}

static int reload(const call *c) {
        return ptd_manager_reload(c->manager, c->err);
}

static int (*const methods[PTD_N_METHODS])(const call *c) = {
        [PTD_METHOD_GET_INFO] = get_info,
        [PTD_METHOD_GET_INTERFACE_DESCRIPTION] = get_interface_description,
        [PTD_METHOD_START] = start,
        [PTD_METHOD_STOP] = stop,
        [PTD_METHOD_PAUSE] = pause_or_resume,
        [PTD_METHOD_RESUME] = pause_or_resume,
        [PTD_METHOD_STATUS] = status,
        [PTD_METHOD_SNAPSHOT] = snapshot,
        [PTD_METHOD_KEEP] = keep_bundle,
        [PTD_METHOD_RESOLVE] = resolve,
        [PTD_METHOD_LIST] = list_or_metrics,
        [PTD_METHOD_REMOVE] = remove_bundle,
        [PTD_METHOD_WATCH] = watch,
        [PTD_METHOD_YIELD] = yield,
        [PTD_METHOD_METRICS] = list_or_metrics,
        [PTD_METHOD_PROBE] = probe,
        [PTD_METHOD_RELOAD] = reload,
};

static void carry_out(ptd_manager *manager, ptd_connection *client, ptd_request *request,
                      const ptd_unit *unit) {
        PTD_AUTO(ptd_json_freep) ptd_json *reply = ptd_reply_begin(false);
        size_t changes_before = manager->n_changes;
        ptd_error err;
        const call c = {
                .manager = manager,
                .client = client,
                .request = request,
                .unit = unit,
                .reply = reply,
                .err = &err,
        };
        int r = reply ? methods[request->method](&c) : ptd_error_oom(&err);

        if (r < 0)
                ptd_reply_error(client, &err);
        else if (r == REPLIED && client && manager->n_changes > changes_before)
                ptd_reply_when_settled(client, PTD_STEAL(reply));
        else if (r == REPLIED)
                ptd_reply_send(client, PTD_STEAL(reply));
}

static void inquiry_free(ptd_inquiry *inquiry) {
        LIST_REMOVE(inquiry, link);
        ptd_lookup_cancel(inquiry->lookup);
        ptd_request_clear(&inquiry->request);
        free(inquiry);
}

static void on_unit_found(const ptd_unit *unit, const ptd_error *failure, void *userdata) {
        ptd_inquiry *inquiry = userdata;

        inquiry->lookup = NULL;
        if (unit)
                carry_out(inquiry->manager, inquiry->client, &inquiry->request, unit);
        else
                ptd_reply_error(inquiry->client, failure);
        inquiry_free(inquiry);
}

/* Takes the request's content. */
static int inquire(ptd_manager *manager, ptd_connection *client, ptd_request *request, ptd_error *err) {
        ptd_inquiry *inquiry = malloc(sizeof(*inquiry));
        int r;

        if (!inquiry)
                return ptd_error_oom(err);

        *inquiry = (ptd_inquiry){
                .manager = manager,
                .client = client,
                .request = PTD_EXCHANGE(*request, (ptd_request){ 0 }),
        };
        LIST_INSERT_HEAD(&manager->inquiries, inquiry, link);

        r = ptd_lookup_start(&manager->units, inquiry->request.spec.target.unit, on_unit_found, inquiry,
                             &inquiry->lookup, err);
        if (r < 0)
                inquiry_free(inquiry);
        return r;
}

void ptd_dispatch(ptd_connection *client, ptd_request *request, void *userdata) {
        ptd_error err;

        if (!request->spec.target.unit)
                carry_out(userdata, client, request, NULL);
        else if (inquire(userdata, client, request, &err) < 0)
                ptd_reply_error(client, &err);
}

void ptd_inquiries_forget_client(ptd_manager *manager, const ptd_connection *client) {
        ptd_inquiry *inquiry;

        LIST_FOREACH(inquiry, &manager->inquiries, link)
                if (inquiry->client == client)
                        break;
        if (!inquiry)
                return;

        if (inquiry->request.method == PTD_METHOD_START && !inquiry->request.transient)
                inquiry->client = NULL;
        else
                inquiry_free(inquiry);
}

void ptd_inquiries_cancel(ptd_manager *manager) {
        for (ptd_inquiry *next = LIST_FIRST(&manager->inquiries); next;)
                inquiry_free(PTD_EXCHANGE(next, LIST_NEXT(next, link)));
}
