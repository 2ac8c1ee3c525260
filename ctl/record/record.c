#include <signal.h>
#include <sys/wait.h>

#include "ctl/control/command.h"
#include "ctl/control/recording.h"
#include "ctl/control/save.h"
#include "ctl/control/triggers.h"
#include "ctl/record/triggered.h"

static const char *output;
static bool compact;

static const ctl_option options[] = {
        { "output,o", CTL_STRING, &output, "DIR", "Where to save the bundle" },
        { "compact", CTL_FLAG, &compact, NULL, "Leave out what no thread used" },
        CTL_OPTIONS_FROM(ctl_trigger_options),
        CTL_OPTIONS_FROM(ctl_recording_options),
        { 0 },
};

static void describe_end(char *buffer, size_t size, const char *program, int wait_status) {
        if (WIFSIGNALED(wait_status))
                snprintf(buffer, size, "%s was killed by signal %d (%s)", program, WTERMSIG(wait_status),
                         strsignal(WTERMSIG(wait_status)));
        else
                snprintf(buffer, size, "%s exited with status %d", program, WEXITSTATUS(wait_status));
}

static int print_json(yajl_val bundle, int exit_status, ptd_error *err) {
        PTD_AUTO(ptd_json_freep) ptd_json *json = ptd_json_new(stdout, true);

        ptd_json_begin_object(json, NULL);
        ptd_json_value(json, "bundle", bundle);
        ptd_json_i64(json, "exitStatus", exit_status);
        ptd_json_end_object(json);
        return ctl_json_finish(json, err);
}

/* The run cannot be had again, even if its name in the store was taken meanwhile. */
static void rescue(ctl_session *session, const ctl_snapshot *snapshot) {
        PTD_AUTO(yajl_tree_freep) yajl_val reply = NULL;

        if (ptd_client_refused_with(session->client, "AlreadyExists") &&
            ctl_snapshot_save(session->client, snapshot, NULL, &reply, NULL) >= 0)
                ctl_warn("The bundle is in %s instead", ctl_text(ptd_json_get(reply, "bundle"), "path"));
}

static int save(ctl_session *session, const char *destination, const char *program, int wait_status,
                ptd_error *err) {
        PTD_AUTO(yajl_tree_freep) yajl_val reply = NULL, triggered = NULL;
        char reason[256];
        const ctl_snapshot snapshot = {
                .name = session->name,
                .trigger = PTD_TRIGGER_EXIT,
                .reason = reason,
                .pid = session->child,
                .signal = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0,
                .compact = compact,
        };
        /* In the store a trigger's bundle keeps its own name, and the destination must not stay empty. */
        bool end_comes_first =
                !ctl_triggers_given() && (wait_status == 0 || ctl_is_in_store(session->client, destination));
        int r;

        describe_end(reason, sizeof(reason), basename(program), wait_status);
        if (WIFSIGNALED(wait_status))
                ctl_warn("%s", reason);

        r = ctl_triggers_given() || session->on_crash
                    ? ctl_session_move_triggered(session, destination, end_comes_first ? 2 : 1, &triggered,
                                                 err)
                    : 0;
        if (r < 0)
                return r;
        if (triggered && !end_comes_first)
                return ctl_common.json ? print_json(triggered, ctl_command_exit_status(wait_status), err)
                                       : 0;

        r = ctl_snapshot_save(session->client, &snapshot, destination, &reply, err);
        if (r < 0) {
                rescue(session, &snapshot);
                session->daemon.keeps_bundle = true;
                return r;
        }
        if (ctl_common.json)
                return print_json(ptd_json_get(reply, "bundle"), ctl_command_exit_status(wait_status), err);

        /* stdout is the command's. */
        ctl_bundle_print(ptd_json_get(reply, "bundle"), stderr);
        return 0;
}

/* A trace leads up to a crash by itself. Samples do not, and the stack is gone once the command has ended.
 */
static int choose_default_trigger(ctl_session *session, ptd_error *err) {
        int r = ctl_triggers_given() ? 0 : ctl_would_sample(session->client, err);

        session->on_crash = session->crash_is_optional = r > 0;
        return r;
}

static int run(char **operands, ptd_error *err) {
        PTD_AUTO(ctl_session_close) ctl_session session = { 0 };
        PTD_AUTO(ctl_command_abandon) pid_t child = 0;
        PTD_AUTO(ptd_freep) char *destination = NULL;
        int r, wait_status;

        if (!output)
                return ctl_usage_error(err, "Say where to save the bundle with -o DIR");

        r = ctl_triggers_check(err);
        if (r >= 0)
                r = ctl_session_open(&session, err);
        if (r >= 0)
                r = ctl_check_destination(session.client, output, &destination, err);
        if (r >= 0)
                r = choose_default_trigger(&session, err);
        if (r >= 0)
                r = ctl_command_spawn(operands, &child, err);
        if (r >= 0)
                r = ctl_session_record(&session, child, err);
        if (r < 0)
                return r;

        ctl_warn_of_recording(ptd_json_get(session.started, "recording"));
        if (!session.cgroup.directory)
                ctl_warn("You may not make a cgroup here, so only the command's own process is recorded; "
                         "for its children too, put \"systemd-run --user --scope\" before ptctl");

        wait_status = ctl_command_finish(&child, err);
        if (wait_status < 0)
                return wait_status;

        r = save(&session, destination, operands[0], wait_status, err);
        return r < 0 ? r : ctl_command_exit_status(wait_status);
}

CTL_VERB(record) = {
        .name = "record",
        .group = CTL_GROUP_RECORD,
        .rank = 7,
        .operands = "COMMAND...",
        .summary = "Run a command and save its last moments",
        .description = "The command runs in a cgroup of its own and is recorded from its first instruction. "
                       "With --on, the bundle is of the first trigger that fires, if one does. "
                       "If no daemon runs, a private one is started. Once the bundle is saved, the exit "
                       "status is the command's.",
        .example = "ptctl record -o run1 -- gzip -k big.log",
        .options = options,
        .min_operands = 1,
        .takes_command = true,
        .run = run,
};
