#include "ctl/control/request.h"

static ctl_number count;

static const ctl_option options[] = {
        { "count", CTL_NUMBER, &count, "N", "Exit after N snapshots" },
        { 0 },
};

static int print_next(ptd_client *client, ptd_error *err) {
        PTD_AUTO(ptd_json_freep) ptd_json *json = ptd_json_new(stdout, false);
        PTD_AUTO(yajl_tree_freep) yajl_val reply = NULL;
        int r;

        r = ptd_client_next(client, &reply, err);
        if (r == 0)
                return ptd_error_set(err, -ECONNRESET, "ptd ended the stream; run \"ptctl watch\" again");
        if (r < 0)
                return r;

        ptd_json_value(json, NULL, ptd_json_get(reply, "bundle"));
        r = ctl_json_finish(json, err);
        if (r >= 0 && fflush(stdout) != 0)
                return ptd_error_set(err, -errno, "Cannot write the output: %m");
        return r;
}

static int run(PTD_UNUSED char **operands, ptd_error *err) {
        PTD_AUTO(ptd_client_freep) ptd_client *client = NULL;
        int r;

        r = ptd_client_connect(ctl_common.socket, &client, err);
        if (r < 0)
                return r;

        ptd_client_begin(client, "Watch", true);
        r = ptd_client_call(client, NULL, err);
        if (r >= 0)
                r = ptd_client_set_timeout(client, 0, err);
        if (r < 0)
                return r;

        fputs("Watching for snapshots.\n", stderr);
        for (uint64_t seen = 0; r >= 0 && (!count.given || seen < count.value); seen++)
                r = print_next(client, err);
        return r;
}

CTL_VERB(watch) = {
        .name = "watch",
        .group = CTL_GROUP_MANAGE,
        .rank = 3,
        .summary = "Print a line of JSON for each new bundle in the store",
        .description = "A bundle is whole by the time its line appears. The verb fails if the daemon stops.",
        .example = "ptctl watch | jq --unbuffered -r .path",
        .options = options,
        .run = run,
};
