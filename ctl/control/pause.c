/* pause, and resume, which undoes it. */
#include "ctl/control/request.h"

static int change_state(const char *method, const char *done, ptd_error *err) {
        PTD_AUTO(yajl_tree_freep) yajl_val reply = NULL;
        int r;

        r = ctl_call(method, "name", ctl_recording_name, &reply, err);
        if (r < 0)
                return r;
        if (ctl_common.json)
                return ctl_print_reply(reply, err);

        printf("%s \"%s\".\n", done, PTD_ESCAPED(ctl_text(reply, "name")));
        return 0;
}

static int run_pause(PTD_UNUSED char **operands, ptd_error *err) {
        return change_state("Pause", "Paused", err);
}

static int run_resume(PTD_UNUSED char **operands, ptd_error *err) {
        return change_state("Resume", "Resumed", err);
}

CTL_VERB(pause) = {
        .name = "pause",
        .group = CTL_GROUP_RECORD,
        .rank = 4,
        .summary = "Pause a recording, keeping what its rings hold",
        .description = "The target keeps running. A paused recording can still be snapshotted.",
        .example = "ptctl pause --name nginx",
        .options = ctl_name_options,
        .run = run_pause,
};

CTL_VERB(resume) = {
        .name = "resume",
        .group = CTL_GROUP_RECORD,
        .rank = 5,
        .summary = "Resume a paused recording",
        .example = "ptctl resume --name nginx",
        .options = ctl_name_options,
        .run = run_resume,
};
