#include "ctl/control/request.h"

static int run(PTD_UNUSED char **operands, ptd_error *err) {
        PTD_AUTO(yajl_tree_freep) yajl_val reply = NULL;
        int r;

        r = ctl_call("Reload", NULL, NULL, &reply, err);
        if (r < 0)
                return r;
        if (ctl_common.json)
                return ctl_print_reply(reply, err);

        puts("Reloaded the configuration.");
        return 0;
}

CTL_VERB(reload) = {
        .name = "reload",
        .group = CTL_GROUP_MANAGE,
        .rank = 6,
        .summary = "Have the daemon read its configuration again",
        .description = "A bad file is named with its line, and changes nothing.",
        .example = "ptctl reload",
        .run = run,
};
