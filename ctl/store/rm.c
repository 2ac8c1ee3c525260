#include <limits.h>

#include "ctl/control/request.h"

static int remove_bundle(ptd_client *client, const char *operand, ptd_json *json, ptd_error *err) {
        PTD_AUTO(yajl_tree_freep) yajl_val reply = NULL;
        PTD_AUTO(ptd_freep) char *path = strchr(operand, '/') ? realpath(operand, NULL) : NULL;
        int r;

        ptd_json_string(ptd_client_begin(client, "Remove", false), "bundle", path ?: operand);
        r = ptd_client_call(client, &reply, err);
        if (r < 0)
                return r;

        if (ctl_common.json)
                ptd_json_string(json, NULL, ctl_text(reply, "name"));
        else
                printf("Removed %s.\n", PTD_ESCAPED(ctl_text(reply, "name")));
        return 0;
}

static int run(char **operands, ptd_error *err) {
        PTD_AUTO(ptd_client_freep) ptd_client *client = NULL;
        PTD_AUTO(ptd_json_freep) ptd_json *json = NULL;
        int r, status = EXIT_SUCCESS;

        r = ptd_client_connect(ctl_common.socket, &client, err);
        if (r < 0)
                return r;

        json = ctl_common.json ? ptd_json_new(stdout, true) : NULL;
        ptd_json_begin_object(json, NULL);
        ptd_json_begin_array(json, "names");
        /* As rm does, it goes on after a refusal; but not once the daemon is gone. */
        for (; *operands && (r >= 0 || r == -EREMOTEIO); operands++) {
                r = remove_bundle(client, *operands, json, err);
                if (r < 0) {
                        ctl_warn("%s", err->message);
                        status = EXIT_FAILURE;
                }
        }
        ptd_json_end_array(json);
        ptd_json_end_object(json);

        r = ctl_common.json ? ctl_json_finish(json, err) : 0;
        return r < 0 ? r : status;
}

CTL_VERB(rm) = {
        .name = "rm",
        .group = CTL_GROUP_MANAGE,
        .rank = 2,
        .operands = "BUNDLE...",
        .summary = "Remove bundles from the daemon's store",
        .description = "BUNDLE is a name from \"ptctl list\", its path, or \"last\".",
        .example = "ptctl rm run1",
        .min_operands = 1,
        .max_operands = INT_MAX,
        .run = run,
};
