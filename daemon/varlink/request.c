#include "daemon/varlink/request.h"

#include <limits.h>
#include <signal.h>

#include "daemon/base/errors.h"
#include "lib/base/text.h"

#define MAX_REASON_BYTES 1024

#define PARAMETER(member, type) \
        { #member, NULL, offsetof(ptd_request, member), PTD_FIELD_##type, false }
#define PARAMETERS(...) ((const ptd_field[]){ __VA_ARGS__, { 0 } })
#define NONE ((const ptd_field[]){ { 0 } })

static const struct {
        const char *name;
        const ptd_field *parameters;
        const char *required;
} methods[PTD_N_METHODS] = {
        [PTD_METHOD_GET_INFO] = { PTD_SERVICE_INTERFACE ".GetInfo", NONE, NULL },
        [PTD_METHOD_GET_INTERFACE_DESCRIPTION] = { PTD_SERVICE_INTERFACE ".GetInterfaceDescription",
                                                   PARAMETERS(PARAMETER(interface, STRING)), "interface" },
        [PTD_METHOD_START] = { PTD_INTERFACE ".Start",
                               PARAMETERS(PARAMETER(target, OBJECT), PARAMETER(name, STRING),
                                          PARAMETER(options, OBJECT), PARAMETER(triggers, ARRAY),
                                          PARAMETER(wait, BOOL), PARAMETER(transient, BOOL)),
                               "target" },
        [PTD_METHOD_STOP] = { PTD_INTERFACE ".Stop",
                              PARAMETERS(PARAMETER(name, STRING), PARAMETER(tids, ARRAY),
                                         PARAMETER(all, BOOL)),
                              NULL },
        [PTD_METHOD_PAUSE] = { PTD_INTERFACE ".Pause", PARAMETERS(PARAMETER(name, STRING)), NULL },
        [PTD_METHOD_RESUME] = { PTD_INTERFACE ".Resume", PARAMETERS(PARAMETER(name, STRING)), NULL },
        [PTD_METHOD_STATUS] = { PTD_INTERFACE ".Status", NONE, NULL },
        [PTD_METHOD_SNAPSHOT] = { PTD_INTERFACE ".Snapshot",
                                  PARAMETERS(PARAMETER(name, STRING), PARAMETER(bundle, STRING),
                                             PARAMETER(temporary, BOOL), PARAMETER(compact, BOOL),
                                             PARAMETER(trigger, STRING), PARAMETER(reason, STRING),
                                             PARAMETER(pid, NUMBER), PARAMETER(signal, NUMBER)),
                                  NULL },
        [PTD_METHOD_KEEP] = { PTD_INTERFACE ".Keep", PARAMETERS(PARAMETER(bundle, STRING)), "bundle" },
        [PTD_METHOD_RESOLVE] = { PTD_INTERFACE ".Resolve", PARAMETERS(PARAMETER(target, OBJECT)), "target" },
        [PTD_METHOD_LIST] = { PTD_INTERFACE ".List", NONE, NULL },
        [PTD_METHOD_REMOVE] = { PTD_INTERFACE ".Remove", PARAMETERS(PARAMETER(bundle, STRING)), "bundle" },
        [PTD_METHOD_WATCH] = { PTD_INTERFACE ".Watch", NONE, NULL },
        [PTD_METHOD_YIELD] = { PTD_INTERFACE ".Yield", NONE, NULL },
        [PTD_METHOD_METRICS] = { PTD_INTERFACE ".Metrics", NONE, NULL },
        [PTD_METHOD_PROBE] = { PTD_INTERFACE ".Probe", NONE, NULL },
        [PTD_METHOD_RELOAD] = { PTD_INTERFACE ".Reload", NONE, NULL },
};

const char *ptd_method_name(ptd_method method) {
        return methods[method].name;
}

void ptd_request_clear(ptd_request *request) {
        free(request->name);
        free(request->bundle);
        free(request->trigger);
        free(request->reason);
        free(request->interface);
        ptd_spec_clear(&request->spec);
        yajl_tree_free(request->given_triggers);
        *request = (ptd_request){ 0 };
}

static void name_subject(ptd_refusal *refusal, const char *name, const char *key, const char *value,
                         size_t length) {
        refusal->name = name;
        refusal->key = key;
        snprintf(refusal->value, sizeof(refusal->value), "%.*s", (int) length, value);
}

static int refuse_interface(ptd_refusal *refusal, const char *name, size_t length) {
        name_subject(refusal, PTD_SERVICE_INTERFACE ".InterfaceNotFound", "interface", name, length);
        return ptd_error_set(&refusal->error, -EINVAL, "ptd has no interface '%s'; use " PTD_INTERFACE,
                             refusal->value);
}

static int find_method(const char *name, ptd_method *ret, ptd_refusal *refusal) {
        const char *dot = strrchr(name, '.');

        for (ptd_method method = 0; method < PTD_N_METHODS; method++)
                if (ptd_streq(methods[method].name, name)) {
                        *ret = method;
                        return 0;
                }

        if (dot && !ptd_skip_prefix(name, PTD_INTERFACE ".") &&
            !ptd_skip_prefix(name, PTD_SERVICE_INTERFACE "."))
                return refuse_interface(refusal, name, dot - name);

        name_subject(refusal, PTD_SERVICE_INTERFACE ".MethodNotFound", "method", name, strlen(name));
        return ptd_error_set(&refusal->error, -EINVAL,
                             "ptd " PACKAGE_VERSION " has no method '%s'; see the interface description",
                             refusal->value);
}

static int check_snapshot(ptd_request *request, ptd_violation *violation) {
        if (request->temporary && request->bundle)
                return ptd_violation_set(violation, "bundle",
                                         "A temporary bundle has no name; leave out \"bundle\"");
        request->trigger_kind = ptd_trigger_kind_from_name(request->trigger) ?: PTD_TRIGGER_MANUAL;
        if (!ptd_trigger_classes[request->trigger_kind].requestable)
                return ptd_violation_set(violation, "trigger", "\"trigger\" must be manual or exit");
        if (request->pid > INT_MAX)
                return ptd_violation_set(violation, "pid", "\"pid\" must be a process id");
        if (request->signal >= NSIG)
                return ptd_violation_set(violation, "signal", "\"signal\" must be a signal's number");
        if (request->reason && strlen(request->reason) > MAX_REASON_BYTES)
                return ptd_violation_set(violation, "reason", "A reason may have at most %d bytes",
                                         MAX_REASON_BYTES);
        return 0;
}

static int read_spec(ptd_request *request, ptd_violation *violation) {
        ptd_spec *spec = &request->spec;
        int r;

        if (ptd_json_copy(request->triggers, &request->given_triggers) < 0)
                return ptd_error_oom(&violation->error);

        spec->name = PTD_STEAL(request->name);
        r = ptd_spec_read(spec, request->target, request->options, request->triggers, violation);
        if (r >= 0)
                r = ptd_spec_complete(spec, &violation->error);
        if (r >= 0 && request->wait && !spec->target.cgroup && !spec->target.unit)
                return ptd_violation_set(violation, "wait", "Only a cgroup or a unit can be waited for");
        return r;
}

static int read_parameters(ptd_request *request, yajl_val parameters, ptd_violation *violation) {
        const char *required = methods[request->method].required;
        int r;

        if (parameters && !YAJL_IS_OBJECT(parameters))
                return ptd_violation_set(violation, "parameters", "\"parameters\" must be an object");

        r = ptd_fields_read(methods[request->method].parameters, parameters, request, violation);
        if (r < 0)
                return r;
        if (required && !ptd_json_get(parameters, required))
                return ptd_violation_set(violation, required, "%s needs \"%s\"",
                                         methods[request->method].name, required);

        switch (request->method) {
        case PTD_METHOD_START:
        case PTD_METHOD_RESOLVE:
                return read_spec(request, violation);
        case PTD_METHOD_STOP:
                if (request->all && (request->name || request->tids))
                        return ptd_violation_set(violation, "all",
                                                 "\"all\" goes with neither \"name\" nor \"tids\"");
                return ptd_read_tids(request->tids, &request->spec.target, violation);
        case PTD_METHOD_SNAPSHOT:
                return check_snapshot(request, violation);
        default:
                return 0;
        }
}

static int refuse_violation(ptd_refusal *refusal, const ptd_violation *violation) {
        refusal->error = violation->error;
        if (violation->parameter)
                name_subject(refusal, PTD_SERVICE_INTERFACE ".InvalidParameter", "parameter",
                             violation->parameter, strlen(violation->parameter));
        else
                refusal->name = ptd_error_name(violation->error.code);
        return violation->error.code;
}

int ptd_request_parse(yajl_val message, ptd_request *ret, ptd_refusal *refusal) {
        const char *method = ptd_json_get_string(message, "method");
        ptd_violation violation = { 0 };
        int r;

        *ret = (ptd_request){ .spec = PTD_SPEC_INIT };
        *refusal = (ptd_refusal){ 0 };

        if (!method) {
                ptd_violation_set(&violation, "method",
                                  "A request needs a \"method\", such as " PTD_INTERFACE ".Status");
                return refuse_violation(refusal, &violation);
        }

        r = find_method(method, &ret->method, refusal);
        if (r < 0)
                return r;
        if (read_parameters(ret, ptd_json_get(message, "parameters"), &violation) < 0)
                return refuse_violation(refusal, &violation);

        if (ret->interface && !ptd_streq(ret->interface, PTD_INTERFACE) &&
            !ptd_streq(ret->interface, PTD_SERVICE_INTERFACE))
                return refuse_interface(refusal, ret->interface, strlen(ret->interface));

        if (ret->method == PTD_METHOD_WATCH && !ptd_json_get_bool(message, "more")) {
                refusal->name = PTD_SERVICE_INTERFACE ".ExpectedMore";
                return ptd_error_set(&refusal->error, -EINVAL, "Watch is a stream; set \"more\" to true");
        }
        return 0;
}
