#include "ctl/control/command.h"
#include "ctl/control/request.h"

static int print_json(yajl_val reply, int exit_status, ptd_error *err) {
        PTD_AUTO(ptd_json_freep) ptd_json *json = ptd_json_new(stdout, true);

        ptd_json_begin_object(json, NULL);
        ptd_json_value(json, "names", ptd_json_get(reply, "names"));
        ptd_json_i64(json, "exitStatus", exit_status);
        ptd_json_end_object(json);
        return ctl_json_finish(json, err);
}

static int run(char **operands, ptd_error *err) {
        /* The loan lasts as long as this connection, which the command does not inherit. */
        PTD_AUTO(ptd_client_freep) ptd_client *client = NULL;
        PTD_AUTO(yajl_tree_freep) yajl_val reply = NULL;
        PTD_AUTO(ctl_command_abandon) pid_t child = 0;
        int r, exit_status;

        /* The command comes first, so that a misspelt one costs no recording its history. */
        r = ptd_client_connect(ctl_common.socket, &client, err);
        if (r >= 0)
                r = ctl_command_spawn(operands, &child, err);
        if (r < 0)
                return r;

        ptd_client_begin(client, "Yield", false);
        r = ptd_client_call(client, &reply, err);
        if (r >= 0)
                r = ctl_command_finish(&child, err);
        if (r < 0)
                return r;

        exit_status = ctl_command_exit_status(r);
        r = ctl_common.json ? print_json(reply, exit_status, err) : 0;
        return r < 0 ? r : exit_status;
}

CTL_VERB(yield) = {
        .name = "yield",
        .group = CTL_GROUP_MANAGE,
        .rank = 5,
        .operands = "COMMAND...",
        .summary = "Lend the Intel PT unit to a command such as perf or gdb",
        .description = "Recordings go on when the command ends, or when ptctl is killed. The exit status is "
                       "the command's.",
        .example = "ptctl yield -- perf record -e intel_pt//u -a sleep 1",
        .min_operands = 1,
        .takes_command = true,
        .run = run,
};
