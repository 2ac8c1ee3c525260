#include <inttypes.h>

#include "ctl/control/request.h"

static bool show_buffers;

static const ctl_option options[] = {
        { "buffers", CTL_FLAG, &show_buffers, NULL, "List every ring too" },
        { 0 },
};

static void print_daemon(yajl_val status) {
        yajl_val cpu = ptd_json_get(status, "cpu"), budget = ptd_json_get(status, "budget");
        const char *unit = "no Intel PT (sampling only)";

        if (ptd_json_get_bool(cpu, "intelPt"))
                unit = ptd_json_get_bool(status, "yielded") ? "Intel PT (lent out by ptctl yield)"
                                                            : "Intel PT";

        printf("Daemon:  ptd %s, pid %" PRIu64 "\n", PTD_ESCAPED(ctl_text(status, "version")),
               ptd_json_get_u64(status, "pid", 0));
        printf("CPUs:    %" PRIu64 " %s, %s\n", ptd_json_get_u64(cpu, "count", 0),
               PTD_ESCAPED(ctl_text(cpu, "vendor")), unit);
        printf("Store:   %s\n", PTD_ESCAPED(ctl_text(status, "stateDirectory")));
        printf("Budget:  %s of %s used\n\n", ctl_size(budget, "usedBytes").text,
               ctl_size(budget, "limitBytes").text);
}

static void add_history(ctl_table *table, yajl_val object) {
        uint64_t history_ns = ptd_json_get_u64(object, "historyNs", 0);

        if (history_ns > 0)
                ctl_table_cell(table, "~%s", ptd_format_duration(history_ns).text);
        else
                ctl_table_cell(table, "-");
}

static void add_recording(ctl_table *table, yajl_val recording) {
        ctl_table_cell(table, "%s", ctl_text(recording, "name"));
        ctl_table_cell(table, "%s", ctl_text(recording, "description"));
        ctl_table_cell(table, "%s", ctl_text(recording, "source"));
        ctl_table_cell(table, "%s", ctl_text(recording, "state"));
        ctl_table_cell(table, "%s", ctl_size(recording, "usedBytes").text);
        add_history(table, recording);
        ctl_table_cell(table, "%" PRIu64, ptd_json_get_u64(recording, "snapshots", 0));
}

static void print_trigger(const char *name, yajl_val trigger) {
        uint64_t fired = ptd_json_get_u64(trigger, "fired", 0);
        uint64_t suppressed = ptd_json_get_u64(trigger, "suppressed", 0);
        uint64_t slow_ns = ptd_json_get_u64(trigger, "slowNs", 0);
        const char *kind = ctl_text(trigger, "kind"), *function = ctl_text(trigger, "function");

        /* Every recording has this one, so it is news only once a program has used it. */
        if (ptd_streq(kind, "program") && fired + suppressed == 0)
                return;

        printf("%s: on %s", name, PTD_ESCAPED(kind));
        if (slow_ns != 0)
                printf(":%s", ptd_format_duration(slow_ns).text);
        printf("%s%s: %" PRIu64 " fired, %" PRIu64 " suppressed", *function ? ":" : "",
               PTD_ESCAPED(function), fired, suppressed);
        if (*function && ptd_json_get(trigger, "problem"))
                printf("; not armed: %s", PTD_ESCAPED(ctl_text(trigger, "problem")));
        putchar('\n');
}

static void print_remarks(yajl_val recording) {
        const char *name = PTD_ESCAPED(ctl_text(recording, "name"));
        const char *note = ptd_json_get_string(recording, "note");
        uint64_t lost = ptd_json_get_u64(recording, "lostRecords", 0);
        uint64_t untraced = ptd_json_get_u64(recording, "untracedThreads", 0);

        if (note)
                printf("%s: %s\n", name, PTD_ESCAPED(note));
        if (ptd_json_get_bool(recording, "standing"))
                printf("%s: comes from the configuration\n", name);
        if (ptd_json_get_bool(recording, "shared"))
                printf("%s: its rings are shared, so other processes in cgroup %s can overwrite its history\n",
                       name, PTD_ESCAPED(ptd_json_get_string(recording, "tracedCgroup") ?: "/"));
        if (untraced > 0)
                printf("%s: %s threads have no ring; use a smaller --buffer-size, or --per-cpu\n", name,
                       ptd_format_count(untraced).text);
        if (lost > 0)
                printf("%s: %s records about its processes were lost\n", name, ptd_format_count(lost).text);
        PTD_JSON_FOREACH(trigger, ptd_json_get(recording, "triggers"))
                print_trigger(name, trigger);
}

static int print_recordings(yajl_val recordings, ptd_error *err) {
        static const char *const headings[] = { "NAME",    "TARGET",   "SOURCE",     "STATE",
                                                ">MEMORY", ">HISTORY", ">SNAPSHOTS", NULL };
        PTD_AUTO(ctl_table_freep) ctl_table *table = ctl_table_new(headings);
        int r;

        PTD_JSON_FOREACH(recording, recordings)
                add_recording(table, recording);
        r = ctl_table_print(table, err);
        if (r < 0)
                return r;

        PTD_JSON_FOREACH(recording, recordings)
                print_remarks(recording);
        return 0;
}

static void add_optional_number(ctl_table *table, yajl_val object, const char *key) {
        if (ptd_json_get(object, key))
                ctl_table_cell(table, "%" PRIu64, ptd_json_get_u64(object, key, 0));
        else
                ctl_table_cell(table, "-");
}

static int print_buffers(yajl_val recordings, ptd_error *err) {
        static const char *const headings[] = { "NAME",  "RING",     ">CPU",    ">TID",
                                                ">SIZE", ">HISTORY", "WRAPPED", NULL };
        PTD_AUTO(ctl_table_freep) ctl_table *table = ctl_table_new(headings);

        PTD_JSON_FOREACH(recording, recordings)
                PTD_JSON_FOREACH(buffer, ptd_json_get(recording, "buffers")) {
                        ctl_table_cell(table, "%s", ctl_text(recording, "name"));
                        ctl_table_cell(table, "%s", ctl_text(buffer, "kind"));
                        add_optional_number(table, buffer, "cpu");
                        add_optional_number(table, buffer, "tid");
                        ctl_table_cell(table, "%s", ctl_size(buffer, "sizeBytes").text);
                        add_history(table, buffer);
                        ctl_table_cell(table, "%s", ptd_json_get_bool(buffer, "wrapped") ? "yes" : "no");
                }

        putchar('\n');
        return ctl_table_print(table, err);
}

static int run(PTD_UNUSED char **operands, ptd_error *err) {
        PTD_AUTO(yajl_tree_freep) yajl_val status = NULL;
        yajl_val recordings;
        int r;

        r = ctl_call("Status", NULL, NULL, &status, err);
        if (r < 0)
                return r;
        if (ctl_common.json)
                return ctl_print_reply(status, err);

        print_daemon(status);
        recordings = ptd_json_get(status, "recordings");
        if (!YAJL_IS_ARRAY(recordings) || recordings->u.array.len == 0) {
                puts("Nothing is being recorded. Begin with \"ptctl start\".");
                return 0;
        }

        r = print_recordings(recordings, err);
        return r >= 0 && show_buffers ? print_buffers(recordings, err) : r;
}

CTL_VERB(status) = {
        .name = "status",
        .group = CTL_GROUP_RECORD,
        .rank = 6,
        .summary = "Show the recordings and the memory budget",
        .description = "HISTORY estimates how far back the busiest ring reaches.",
        .example = "ptctl status --buffers",
        .options = options,
        .run = run,
};
