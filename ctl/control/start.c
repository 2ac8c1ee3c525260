#include <limits.h>
#include <strings.h>

#include "ctl/control/recording.h"
#include "ctl/control/triggers.h"

static const char *cgroup, *unit, *name;
static ctl_number pid, trigger_burst, trigger_interval;
static ctl_strings tid_values;
static bool all, per_cpu, no_cgroup_filter, wait_for_target;

static const ctl_option options[] = {
        { "cgroup", CTL_STRING, &cgroup, "PATH", "Record a cgroup and those below it" },
        { "unit", CTL_STRING, &unit, "NAME", "Record a systemd unit, through its restarts" },
        { "pid", CTL_NUMBER, &pid, "N", "Record a process and the threads that it starts" },
        { "tid", CTL_STRINGS, &tid_values, "N", "Record these threads" },
        { "all", CTL_FLAG, &all, NULL, "Record every process" },
        { "name", CTL_STRING, &name, "NAME", "What to call the recording; by default, after its target" },
        { "wait", CTL_FLAG, &wait_for_target, NULL, "Let the recording wait for a target that is not up" },
        { "per-cpu", CTL_FLAG, &per_cpu, NULL, "With --pid: a ring for each CPU, not each thread" },
        { "no-cgroup-filter", CTL_FLAG, &no_cgroup_filter, NULL, "With --per-cpu: trace whatever runs" },
        CTL_OPTIONS_FROM(ctl_trigger_options),
        { "trigger-burst", CTL_NUMBER, &trigger_burst, "N",
          "Snapshots that a trigger may take per interval" },
        { "trigger-interval", CTL_DURATION, &trigger_interval, "TIME", "The interval of --trigger-burst" },
        CTL_OPTIONS_FROM(ctl_recording_options),
        { 0 },
};

static int check_usage(const ctl_tids *tids, ptd_error *err) {
        if (!!cgroup + !!unit + pid.given + (tids->count > 0) + all != 1)
                return ctl_usage_error(
                        err,
                        "Say what to record with exactly one of --cgroup, --unit, --pid, --tid and --all");
        if (per_cpu && !pid.given)
                return ctl_usage_error(err, "--per-cpu goes with --pid; leave it out for other targets");
        if (no_cgroup_filter && !per_cpu)
                return ctl_usage_error(err, "--no-cgroup-filter goes with --pid and --per-cpu; add them");

        return ctl_triggers_check(err);
}

static void write_target(ptd_json *json, const ctl_tids *tids) {
        ptd_json_begin_object(json, "target");
        ptd_json_string(json, "cgroup", cgroup);
        ptd_json_string(json, "unit", unit);
        if (pid.given)
                ptd_json_u64(json, "pid", pid.value);
        ctl_tids_write(tids, json);
        if (all)
                ptd_json_bool(json, "all", true);
        ptd_json_end_object(json);
}

static void write_options(ptd_json *json) {
        ptd_json_begin_object(json, "options");
        ctl_write_recording_options(json);
        ptd_json_bool(json, "perCpu", per_cpu);
        ptd_json_bool(json, "noCgroupFilter", no_cgroup_filter);
        if (trigger_burst.given)
                ptd_json_u64(json, "triggerBurst", trigger_burst.value);
        if (trigger_interval.given)
                ptd_json_u64(json, "triggerIntervalNs", trigger_interval.value);
        ptd_json_end_object(json);
}

/* Asks for the target's processes if a function is to be looked for in them. One that is waited for may not
 * be there. */
static int resolve_target(ptd_client *client, const ctl_tids *tids, yajl_val *ret, ptd_error *err) {
        int r;

        if (!ctl_triggers_need_processes())
                return 0;
        write_target(ptd_client_begin(client, "Resolve", false), tids);
        r = ptd_client_call(client, ret, err);
        return wait_for_target && ptd_client_refused_with(client, "NoSuchTarget") ? 0 : r;
}

static int start(const ctl_tids *tids, yajl_val *ret, ptd_error *err) {
        PTD_AUTO(ptd_client_freep) ptd_client *client = NULL;
        PTD_AUTO(yajl_tree_freep) yajl_val resolved = NULL;
        ptd_json *json;
        int r;

        r = ptd_client_connect(ctl_common.socket, &client, err);
        if (r >= 0)
                r = resolve_target(client, tids, &resolved, err);
        if (r < 0)
                return r;

        json = ptd_client_begin(client, "Start", false);
        write_target(json, tids);
        write_options(json);
        ptd_json_string(json, "name", name);
        ptd_json_bool(json, "wait", wait_for_target);
        ptd_json_begin_array(json, "triggers");
        r = ctl_triggers_write(json, ptd_json_get(resolved, "pids"), wait_for_target, err);
        ptd_json_end_array(json);
        return r < 0 ? r : ptd_client_call(client, ret, err);
}

static void print_started(yajl_val recording) {
        printf("%s %s as \"%s\" ",
               ptd_streq(ctl_text(recording, "state"), "recording") ? "Recording" : "Waiting to record",
               PTD_ESCAPED(ctl_text(recording, "description")), PTD_ESCAPED(ctl_text(recording, "name")));
        printf("(%s, %s of rings).\n",
               ptd_streq(ctl_text(recording, "source"), "sample") ? "sampling" : "Intel PT",
               ctl_size(recording, "usedBytes").text);
}

static int run(char **operands, ptd_error *err) {
        PTD_AUTO(yajl_tree_freep) yajl_val reply = NULL;
        PTD_AUTO(ctl_tids_clear) ctl_tids tids = { 0 };
        int r;

        r = ctl_tids_parse(&tids, &tid_values, operands, err);
        if (r >= 0)
                r = check_usage(&tids, err);
        if (r >= 0)
                r = start(&tids, &reply, err);
        if (r < 0)
                return r;

        ctl_warn_of_recording(ptd_json_get(reply, "recording"));
        if (ctl_common.json)
                return ctl_print_reply(reply, err);

        print_started(ptd_json_get(reply, "recording"));
        return 0;
}

CTL_VERB(start) = {
        .name = "start",
        .group = CTL_GROUP_RECORD,
        .rank = 1,
        .operands = "[TID...]",
        .summary = "Start recording a cgroup, a unit, a process or threads",
        .description = "The recording keeps the last moments of the target in memory until it is stopped. "
                       "Operands are more thread ids for --tid.",
        .example = "ptctl start --unit nginx --on crash",
        .options = options,
        .max_operands = INT_MAX,
        .run = run,
};
