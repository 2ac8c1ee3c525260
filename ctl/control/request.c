#include "ctl/control/request.h"

const char *ctl_recording_name;

const ctl_option ctl_name_options[] = {
        { "name", CTL_STRING, &ctl_recording_name, "NAME", "The recording, if there are several" },
        { 0 },
};

int ctl_call(const char *method, const char *key, const char *value, yajl_val *ret, ptd_error *err) {
        PTD_AUTO(ptd_client_freep) ptd_client *client = NULL;
        ptd_json *parameters;
        int r;

        r = ptd_client_connect(ctl_common.socket, &client, err);
        if (r < 0)
                return r;

        parameters = ptd_client_begin(client, method, false);
        if (value)
                ptd_json_string(parameters, key, value);
        return ptd_client_call(client, ret, err);
}

int ctl_print_reply(yajl_val reply, ptd_error *err) {
        PTD_AUTO(ptd_json_freep) ptd_json *json = ptd_json_new(stdout, true);

        ptd_json_value(json, NULL, reply);
        return ctl_json_finish(json, err);
}

const char *ctl_text(yajl_val object, const char *key) {
        return ptd_json_get_string(object, key) ?: "";
}

ptd_quantity ctl_size(yajl_val object, const char *key) {
        return ptd_format_size(ptd_json_get_u64(object, key, 0));
}
