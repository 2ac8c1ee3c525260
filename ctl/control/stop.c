#include <limits.h>

#include "ctl/control/recording.h"

static ctl_strings tid_values;
static bool all;

static const ctl_option options[] = {
        CTL_OPTIONS_FROM(ctl_name_options),
        { "tid", CTL_STRINGS, &tid_values, "N", "Stop only these threads of a per-thread recording" },
        { "all", CTL_FLAG, &all, NULL, "Stop every recording" },
        { 0 },
};

static void print_stopped(yajl_val reply, size_t n_tids) {
        size_t count = 0;

        PTD_JSON_FOREACH(element, ptd_json_get(reply, "names")) {
                const char *name = PTD_ESCAPED(YAJL_GET_STRING(element) ?: "");

                if (n_tids > 0)
                        printf("Stopped %zu thread%s of \"%s\".\n", n_tids, n_tids == 1 ? "" : "s", name);
                else
                        printf("Stopped \"%s\".\n", name);
                count++;
        }
        if (count == 0)
                puts("Nothing was being recorded.");
}

static int run(char **operands, ptd_error *err) {
        PTD_AUTO(ptd_client_freep) ptd_client *client = NULL;
        PTD_AUTO(yajl_tree_freep) yajl_val reply = NULL;
        PTD_AUTO(ctl_tids_clear) ctl_tids tids = { 0 };
        ptd_json *json;
        int r;

        r = ctl_tids_parse(&tids, &tid_values, operands, err);
        if (r < 0)
                return r;
        if (all && (ctl_recording_name || tids.count > 0))
                return ctl_usage_error(err, "--all stops every recording; leave out --name and --tid");

        r = ptd_client_connect(ctl_common.socket, &client, err);
        if (r < 0)
                return r;

        json = ptd_client_begin(client, "Stop", false);
        ptd_json_string(json, "name", ctl_recording_name);
        ctl_tids_write(&tids, json);
        ptd_json_bool(json, "all", all);
        r = ptd_client_call(client, &reply, err);
        if (r < 0)
                return r;
        if (ctl_common.json)
                return ctl_print_reply(reply, err);

        print_stopped(reply, tids.count);
        return 0;
}

CTL_VERB(stop) = {
        .name = "stop",
        .group = CTL_GROUP_RECORD,
        .rank = 3,
        .operands = "[TID...]",
        .summary = "Stop a recording and free its rings",
        .description = "What the rings held is lost, so take a snapshot first. Operands are more thread ids "
                       "for --tid.",
        .example = "ptctl stop --name nginx",
        .options = options,
        .max_operands = INT_MAX,
        .run = run,
};
