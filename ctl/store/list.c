#include <time.h>

#include "ctl/control/request.h"

static void add_bundle(ctl_table *table, yajl_val bundle) {
        time_t seconds = (time_t) ptd_json_get_u64(bundle, "time", 0);
        char when[32] = "";
        struct tm local;

        if (localtime_r(&seconds, &local))
                strftime(when, sizeof(when), "%F %T", &local);

        ctl_table_cell(table, "%s", ctl_text(bundle, "name"));
        ctl_table_cell(table, "%s", when);
        ctl_table_cell(table, "%s", ctl_size(bundle, "sizeBytes").text);
        ctl_table_cell(table, "%s", ptd_json_get_bool(bundle, "keep") ? "yes" : "no");
        ctl_table_cell(table, "%s", ctl_text(bundle, "recording"));
        ctl_table_cell(table, "%s", ctl_text(bundle, "trigger"));
        ctl_table_cell(table, "%s", ctl_text(bundle, "reason"));
}

static int print_store(yajl_val reply, ptd_error *err) {
        static const char *const headings[] = { "NAME",      "TIME",    ">SIZE",  "KEPT",
                                                "RECORDING", "TRIGGER", "REASON", NULL };
        PTD_AUTO(ctl_table_freep) ctl_table *table = ctl_table_new(headings);
        yajl_val store = ptd_json_get(reply, "store");
        uint64_t count = ptd_json_get_u64(store, "bundles", 0);
        int r;

        if (count == 0) {
                puts("The store is empty. Take a snapshot with \"ptctl snapshot\".");
                return 0;
        }

        PTD_JSON_FOREACH(bundle, ptd_json_get(reply, "bundles"))
                add_bundle(table, bundle);
        ctl_page();
        r = ctl_table_print(table, err);
        if (r < 0)
                return r;

        printf("\n%s bundle%s in %s; %s free.\n", ptd_format_count(count).text, count == 1 ? "" : "s",
               ctl_size(store, "sizeBytes").text, ctl_size(store, "freeBytes").text);
        return 0;
}

static int run(PTD_UNUSED char **operands, ptd_error *err) {
        PTD_AUTO(yajl_tree_freep) yajl_val reply = NULL;
        int r;

        r = ctl_call("List", NULL, NULL, &reply, err);
        if (r < 0)
                return r;
        return ctl_common.json ? ctl_print_reply(reply, err) : print_store(reply, err);
}

CTL_VERB(list) = {
        .name = "list",
        .group = CTL_GROUP_MANAGE,
        .rank = 1,
        .summary = "List the bundles in the daemon's store",
        .description =
                "Oldest first. A name from the list, or \"last\", works wherever a verb takes a bundle.",
        .example = "ptctl list",
        .run = run,
};
