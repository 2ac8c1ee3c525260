/* Prometheus's text format. */
#include <inttypes.h>

#include "ctl/control/request.h"

/* Its name says the rest: _total is a counter, and _seconds comes from a member in nanoseconds. */
typedef struct metric {
        const char *name;
        const char *key; /* of the member that has the value */
        const char *help;
} metric;

static const metric budget_metrics[] = {
        { "budget_limit_bytes", "limitBytes", "The most memory that all rings may take." },
        { "budget_used_bytes", "usedBytes", "Memory that all rings take." },
        { 0 },
};

static const metric store_metrics[] = {
        { "store_bundles", "bundles", "Bundles in the store." },
        { "store_size_bytes", "sizeBytes", "Disk space that the store takes." },
        { "store_free_bytes", "freeBytes", "Free space on the store's file system." },
        { 0 },
};

static const metric counter_metrics[] = {
        { "snapshots_total", "snapshots", "Snapshots written." },
        { "failed_snapshots_total", "failedSnapshots", "Snapshots that could not be written." },
        { "pruned_snapshots_total", "prunedSnapshots", "Triggered snapshots removed for size or age." },
        { "suppressed_triggers_total", "suppressedTriggers", "Triggers that took no snapshot." },
        { "lost_records_total", "lostRecords", "Records about processes that the kernel dropped." },
        { "refused_clients_total", "refusedClients", "Connections turned away." },
        { "last_freeze_seconds", "lastFreezeNs", "How long the rings stood still in the latest snapshot." },
        { 0 },
};

static const metric recording_metrics[] = {
        { "recording_used_bytes", "usedBytes", "Memory that the recording's rings take." },
        { "recording_history_seconds", "historyNs",
          "An estimate of how far back the busiest ring reaches." },
        { "recording_snapshots_total", "snapshots", "Snapshots of the recording." },
        { "recording_lost_records_total", "lostRecords",
          "Records of the recording that the kernel dropped." },
        { 0 },
};

static const metric trigger_metrics[] = {
        { "trigger_armed", "armed", "1 if the trigger can fire now; ptctl status says why another cannot." },
        { "trigger_fired_total", "fired", "Snapshots that the trigger began." },
        { "trigger_suppressed_total", "suppressed",
          "Snapshots that the rate limit or a backlog prevented." },
        { 0 },
};

static bool has_suffix(const metric *m, const char *suffix) {
        return ptd_streq(strrchr(m->name, '_'), suffix);
}

static void print_header(const metric *m) {
        printf("# HELP ptd_%s %s\n", m->name, m->help);
        printf("# TYPE ptd_%s %s\n", m->name, has_suffix(m, "_total") ? "counter" : "gauge");
}

static void print_label(char before, const char *label, const char *value) {
        printf("%c%s=\"", before, label);
        for (const char *c = PTD_ESCAPED(value); *c; c++) {
                if (*c == '"' || *c == '\\')
                        putchar('\\');
                putchar(*c);
        }
        putchar('"');
}

static void print_value(const metric *m, yajl_val object) {
        uint64_t value = ptd_json_get_u64(object, m->key, ptd_json_get_bool(object, m->key));

        if (has_suffix(m, "_seconds"))
                printf(" %" PRIu64 ".%09" PRIu64 "\n", value / PTD_NS_PER_SEC, value % PTD_NS_PER_SEC);
        else
                printf(" %" PRIu64 "\n", value);
}

static void print_plain(const metric *metrics, yajl_val object) {
        for (const metric *m = metrics; m->name; m++) {
                print_header(m);
                printf("ptd_%s", m->name);
                print_value(m, object);
        }
}

/* Leaves the labels open, for more to follow. */
static void begin_series(const metric *m, yajl_val recording) {
        printf("ptd_%s", m->name);
        print_label('{', "recording", ctl_text(recording, "name"));
}

static void print_activity(yajl_val recordings) {
        static const metric active = {
                "recording_active", NULL,
                "1 while it records; 0 while it is paused, waiting, yielded or ended."
        };

        print_header(&active);
        PTD_JSON_FOREACH(recording, recordings) {
                begin_series(&active, recording);
                print_label(',', "source", ctl_text(recording, "source"));
                printf("} %d\n", ptd_streq(ctl_text(recording, "state"), "recording"));
        }
}

static void print_per_recording(const metric *m, yajl_val recordings) {
        print_header(m);
        PTD_JSON_FOREACH(recording, recordings)
                if (ptd_json_get(recording, m->key)) {
                        begin_series(m, recording);
                        putchar('}');
                        print_value(m, recording);
                }
}

static void print_per_trigger(const metric *m, yajl_val recordings) {
        print_header(m);
        PTD_JSON_FOREACH(recording, recordings)
                PTD_JSON_FOREACH(trigger, ptd_json_get(recording, "triggers")) {
                        begin_series(m, recording);
                        print_label(',', "kind", ctl_text(trigger, "kind"));
                        if (ptd_json_get(trigger, "function"))
                                print_label(',', "function", ctl_text(trigger, "function"));
                        putchar('}');
                        print_value(m, trigger);
                }
}

static int run(PTD_UNUSED char **operands, ptd_error *err) {
        PTD_AUTO(yajl_tree_freep) yajl_val reply = NULL;
        yajl_val recordings;
        int r;

        r = ctl_call("Metrics", NULL, NULL, &reply, err);
        if (r < 0)
                return r;
        if (ctl_common.json)
                return ctl_print_reply(reply, err);

        print_plain(budget_metrics, ptd_json_get(reply, "budget"));
        print_plain(store_metrics, ptd_json_get(reply, "store"));
        print_plain(counter_metrics, ptd_json_get(reply, "counters"));

        recordings = ptd_json_get(reply, "recordings");
        print_activity(recordings);
        for (const metric *m = recording_metrics; m->name; m++)
                print_per_recording(m, recordings);
        for (const metric *m = trigger_metrics; m->name; m++)
                print_per_trigger(m, recordings);
        return 0;
}

CTL_VERB(metrics) = {
        .name = "metrics",
        .group = CTL_GROUP_MANAGE,
        .rank = 4,
        .summary = "Print the daemon's figures for Prometheus",
        .example = "ptctl metrics | promtool check metrics",
        .run = run,
};
