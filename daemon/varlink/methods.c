#include "daemon/varlink/methods.h"

#include "daemon/varlink/bundles.h"
#include "daemon/varlink/status.h"

/* A method returns a failure, REPLIED after adding its parameters to reply, or LATER. */
enum {
        REPLIED,
        LATER
};

typedef struct call {
        ptd_service *service;
        ptd_connection *client; /* NULL if it left while systemd was asked */
        ptd_request *request;
        const ptd_unit *unit; /* if the request's target is one */
        ptd_json *reply;
        ptd_error *err;
} call;

/* A request whose target is a unit, while systemd is asked about that. */
typedef struct ptd_unit_request {
        LIST_ENTRY(ptd_unit_request) link;
        ptd_service *service;
        ptd_connection *client;
        ptd_request request;
        ptd_lookup *lookup;
} ptd_unit_request;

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

        r = ptd_recording_start(c->service->registry, &c->request->spec,
                                c->request->wait ? PTD_START_WAIT : PTD_START_NOW, c->unit, &recording,
                                c->err);
        if (r < 0)
                return r;

        if (c->request->transient) {
                recording->owner = c->client;
                c->client->holds = true;
        } else {
                ptd_resume_add(&c->service->resume, recording->spec.name,
                               PTD_STEAL(c->request->given_triggers));
                ptd_resume_save(&c->service->resume, c->service->registry);
        }
        ptd_write_recording(recording, c->reply, "recording");
        return REPLIED;
}

/* Returns how many threads are left. */
static int stop_threads(ptd_recording *recording, const ptd_target_spec *threads, ptd_error *err) {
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
        const ptd_target_spec *threads = &c->request->spec.target;
        ptd_recording *chosen = NULL;
        int left = 0;

        if (!c->request->all)
                left = ptd_recording_find(c->service->registry, c->request->name, &chosen, c->err);
        if (chosen && threads->n_tids > 0)
                left = stop_threads(chosen, threads, c->err);
        if (left < 0)
                return left;

        ptd_json_begin_array(c->reply, "names");
        PTD_FOREACH_RECORDING(recording, c->service->registry) {
                if (chosen && recording != chosen)
                        continue;

                ptd_json_string(c->reply, NULL, recording->spec.name);
                if (left == 0)
                        ptd_recording_stop(c->service->registry, recording);
        }
        ptd_json_end_array(c->reply);
        ptd_resume_save(&c->service->resume, c->service->registry);
        return REPLIED;
}

static int pause_or_resume(const call *c) {
        ptd_recording *recording;
        int r;

        r = ptd_recording_find(c->service->registry, c->request->name, &recording, c->err);
        if (r >= 0)
                r = ptd_recording_set_paused(recording, c->request->method == PTD_METHOD_PAUSE, c->err);
        if (r < 0)
                return r;

        ptd_resume_save(&c->service->resume, c->service->registry);
        ptd_json_string(c->reply, "name", recording->spec.name);
        return REPLIED;
}

static int status(const call *c) {
        ptd_write_status(c->service, c->reply);
        return REPLIED;
}

static int snapshot(const call *c) {
        return later_unless_failed(ptd_bundles_snapshot(c->service, c->client, c->request, c->err));
}

static int resolve_cgroup(const call *c, const char *cgroup) {
        PTD_AUTO(ptd_freep) pid_t *pids = NULL;
        size_t n_pids;
        int r;

        r = ptd_capture_cgroup_processes(c->service->registry->context.capture, cgroup, &pids, &n_pids,
                                         c->err);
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
        const ptd_target_spec *target = &c->request->spec.target;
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
        return later_unless_failed(ptd_bundles_list(c->service, c->client, c->request->method, c->err));
}

static int keep_bundle(const call *c) {
        return later_unless_failed(ptd_bundles_keep(c->service, c->client, c->request->bundle, c->err));
}

static int remove_bundle(const call *c) {
        return later_unless_failed(ptd_bundles_remove(c->service, c->client, c->request->bundle, c->err));
}

static int watch(const call *c) {
        c->client->watching = true;
        ptd_reply_send(c->client, ptd_reply_begin(true));
        return LATER;
}

static int yield(const call *c) {
        if (!c->client->yielding)
                ptd_yield_begin(&c->service->yield);
        c->client->yielding = c->client->holds = true;

        ptd_json_begin_array(c->reply, "names");
        PTD_FOREACH_RECORDING(recording, c->service->registry)
                if (ptd_recording_uses_pt(recording))
                        ptd_json_string(c->reply, NULL, recording->spec.name);
        ptd_json_end_array(c->reply);
        return REPLIED;
}

static int probe(const call *c) {
        return later_unless_failed(ptd_bundles_probe(c->service, c->client, c->err));
}

static int reload(const call *c) {
        return c->service->reload(c->service->userdata, c->err);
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

static void carry_out(ptd_service *service, ptd_connection *client, ptd_request *request,
                      const ptd_unit *unit) {
        PTD_AUTO(ptd_json_freep) ptd_json *reply = ptd_reply_begin(false);
        size_t pending_before = service->registry->context.pending.count;
        ptd_error err;
        const call c = {
                .service = service,
                .client = client,
                .request = request,
                .unit = unit,
                .reply = reply,
                .err = &err,
        };
        int r = reply ? methods[request->method](&c) : ptd_error_oom(&err);

        if (r < 0)
                ptd_reply_error(client, &err);
        else if (r == REPLIED && client && service->registry->context.pending.count > pending_before)
                client->deferred = PTD_STEAL(reply);
        else if (r == REPLIED)
                ptd_reply_send(client, PTD_STEAL(reply));
}

static void unit_request_free(ptd_unit_request *waiting) {
        LIST_REMOVE(waiting, link);
        ptd_lookup_cancel(waiting->lookup);
        ptd_request_clear(&waiting->request);
        free(waiting);
}

static void on_unit_found(const ptd_unit *unit, const ptd_error *failure, void *userdata) {
        ptd_unit_request *waiting = userdata;

        waiting->lookup = NULL;
        if (unit)
                carry_out(waiting->service, waiting->client, &waiting->request, unit);
        else
                ptd_reply_error(waiting->client, failure);
        unit_request_free(waiting);
}

/* Takes the request's content. */
static int ask_systemd(ptd_service *service, ptd_connection *client, ptd_request *request, ptd_error *err) {
        ptd_unit_request *waiting = malloc(sizeof(*waiting));
        int r;

        if (!waiting)
                return ptd_error_oom(err);

        *waiting = (ptd_unit_request){
                .service = service,
                .client = client,
                .request = PTD_EXCHANGE(*request, (ptd_request){ 0 }),
        };
        LIST_INSERT_HEAD(&service->unit_requests, waiting, link);

        r = ptd_lookup_start(&service->registry->context.units, waiting->request.spec.target.unit,
                             on_unit_found, waiting, &waiting->lookup, err);
        if (r < 0)
                unit_request_free(waiting);
        return r;
}

static void on_request(ptd_connection *client, ptd_request *request, void *userdata) {
        ptd_error err;

        ptd_log(LOG_DEBUG, "A client calls %s", ptd_method_name(request->method));
        if (!request->spec.target.unit)
                carry_out(userdata, client, request, NULL);
        else if (ask_systemd(userdata, client, request, &err) < 0)
                ptd_reply_error(client, &err);
}

/* A request about a unit is carried out once systemd has answered, unless it was only for its client. */
static void forget_unit_request(ptd_service *service, const ptd_connection *client) {
        ptd_unit_request *waiting;

        LIST_FOREACH(waiting, &service->unit_requests, link)
                if (waiting->client == client)
                        break;
        if (!waiting)
                return;

        if (waiting->request.method == PTD_METHOD_START && !waiting->request.transient)
                waiting->client = NULL;
        else
                unit_request_free(waiting);
}

static void on_close(ptd_connection *client, void *userdata) {
        ptd_service *service = userdata;

        forget_unit_request(service, client);
        ptd_bundles_forget_client(service, client);
        if (client->yielding)
                ptd_yield_end(&service->yield);

        PTD_FOREACH_RECORDING(recording, service->registry)
                if (recording->owner == client)
                        ptd_recording_stop(service->registry, recording);
}

void ptd_service_send_deferred(ptd_service *service) {
        ptd_connection *client;

        TAILQ_FOREACH(client, &service->server.connections, link)
                if (client->deferred)
                        ptd_reply_send(client, PTD_STEAL(client->deferred));
}

int ptd_service_start(ptd_service *service, int fd) {
        int r;

        service->registry->snapshots.on_done = ptd_bundles_on_snapshot;
        service->registry->snapshots.userdata = service;
        service->server.stall_usec = PTD_STALL_USEC;
        service->server.on_request = on_request;
        service->server.on_close = on_close;
        service->server.userdata = service;

        r = ptd_server_start(&service->server, service->registry->context.event, fd);
        return r < 0 ? r : ptd_yield_init(&service->yield, service->registry);
}

void ptd_service_stop(ptd_service *service) {
        ptd_yield_clear(&service->yield);
        ptd_server_stop(&service->server);
        for (ptd_unit_request *next = LIST_FIRST(&service->unit_requests); next;)
                unit_request_free(PTD_EXCHANGE(next, LIST_NEXT(next, link)));
        free(PTD_STEAL(service->temporaries));
        ptd_resume_clear(&service->resume);
}
