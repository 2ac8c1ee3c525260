#include "ctl/control/save.h"

static ctl_snapshot snapshot;

static const ctl_option options[] = {
        CTL_OPTIONS_FROM(ctl_name_options),
        { "compact", CTL_FLAG, &snapshot.compact, NULL, "Leave out what no thread used" },
        { "reason", CTL_STRING, &snapshot.reason, "TEXT", "A note to keep in the bundle" },
        { 0 },
};

static int run(char **operands, ptd_error *err) {
        PTD_AUTO(ptd_client_freep) ptd_client *client = NULL;
        PTD_AUTO(yajl_tree_freep) yajl_val reply = NULL;
        PTD_AUTO(ptd_freep) char *destination = NULL;
        int r;

        snapshot.name = ctl_recording_name;
        r = ptd_client_connect(ctl_common.socket, &client, err);
        if (r >= 0 && operands[0])
                r = ctl_check_destination(client, operands[0], &destination, err);
        if (r >= 0)
                r = ctl_snapshot_save(client, &snapshot, destination, &reply, err);
        if (r < 0)
                return r;
        if (ctl_common.json)
                return ctl_print_reply(reply, err);

        ctl_bundle_print(ptd_json_get(reply, "bundle"), stdout);
        return 0;
}

CTL_VERB(snapshot) = {
        .name = "snapshot",
        .group = CTL_GROUP_RECORD,
        .rank = 2,
        .operands = "[DIR]",
        .summary = "Save what the rings hold as a bundle",
        .description = "DIR must not exist yet. Without it, the bundle gets a name in the daemon's store. "
                       "Recording goes on, and the target is never stopped.",
        .example = "ptctl snapshot /var/lib/ptd/run1",
        .options = options,
        .max_operands = 1,
        .run = run,
};
