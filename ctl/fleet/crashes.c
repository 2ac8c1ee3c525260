#include <limits.h>
#include <time.h>

#include "ctl/control/request.h"
#include "ctl/control/store.h"
#include "ctl/fleet/collect.h"
#include "ctl/sandbox/sandbox.h"
#include "ctl/store/summary.h"
#include "lib/analysis/stack/phrase.h"

#define DEFAULT_DEPTH 3
#define NAMES_SHOWN 4

static ctl_number depth;

static const struct {
        const char *key, *heading;
        int shown_bytes;
} traits[CTL_N_TRAITS] = {
        [CTL_TRAIT_SERVICE] = { "services", "Services", INT_MAX },
        [CTL_TRAIT_PROGRAM] = { "programs", "Programs", INT_MAX },
        [CTL_TRAIT_HOST] = { "hosts", "Hosts", INT_MAX },
        [CTL_TRAIT_BUILD] = { "builds", "Builds", 12 },
        [CTL_TRAIT_SIGNATURE] = { "signatures" },
};

static ptd_quantity format_time(uint64_t time_ns, bool for_people) {
        time_t seconds = (time_t) (time_ns / PTD_NS_PER_SEC);
        ptd_quantity result = { "" };
        struct tm tm;

        if (for_people ? localtime_r(&seconds, &tm) : gmtime_r(&seconds, &tm))
                strftime(result.text, sizeof(result.text), for_people ? "%F %T" : "%FT%TZ", &tm);
        return result;
}

/* Every line has every key, so that a table's columns do not depend on its first rows. */
static void put_column(ptd_json *json, const char *key, const char *value) {
        if (value)
                ptd_json_string(json, key, value);
        else
                ptd_json_null(json, key);
}

static int print_line(const ctl_crash_group *group, size_t n_frames, ptd_error *err) {
        PTD_AUTO(ptd_json_freep) ptd_json *json = ptd_json_new(stdout, false);
        yajl_val summary = group->example.summary;

        ptd_json_begin_object(json, NULL);
        ptd_json_u64(json, "count", group->count);
        ptd_json_u64(json, "bundles", group->n_bundles);
        put_column(json, "firstSeen", group->first_ns ? format_time(group->first_ns, false).text : NULL);
        put_column(json, "lastSeen", group->last_ns ? format_time(group->last_ns, false).text : NULL);
        put_column(json, "trigger", group->trigger);
        put_column(json, "signal", group->signal ? ptd_signal_phrase(group->signal).text : NULL);
        put_column(json, "function", ctl_summary_frame(summary, 0));
        ptd_json_begin_array(json, "stack");
        for (size_t i = 0; i < n_frames && ctl_summary_frame(summary, i); i++)
                ptd_json_string(json, NULL, ctl_summary_frame(summary, i));
        ptd_json_end_array(json);
        for (size_t i = 0; i < CTL_N_TRAITS; i++) {
                ptd_json_begin_array(json, traits[i].key);
                PTD_FOREACH(name, group->traits[i].names, group->traits[i].count)
                        ptd_json_string(json, NULL, *name);
                ptd_json_end_array(json);
        }
        put_column(json, "example", group->example.path);
        put_column(json, "finding", ptd_json_get_string(summary, "finding"));
        put_column(json, "explanation", ptd_json_get_string(summary, "explanation"));
        ptd_json_end_object(json);
        return ctl_json_finish(json, err);
}

static void begin_row(const char *heading) {
        printf("\n    %s%-10s%s", ctl_paint(CTL_DIM), heading, ctl_paint(CTL_PLAIN));
}

static void print_names(const ctl_name_set *set, int shown_bytes) {
        for (size_t i = 0; i < PTD_MIN(set->count, NAMES_SHOWN); i++)
                printf("%s%.*s", i > 0 ? ", " : "", shown_bytes, PTD_ESCAPED(set->names[i]));
        if (set->count > NAMES_SHOWN)
                printf(" and %s more", ptd_format_count(set->count - NAMES_SHOWN).text);
}

static void print_group(const ctl_crash_group *group, size_t n_frames) {
        yajl_val summary = group->example.summary;

        printf("%s%s x %s", ctl_paint(CTL_BOLD), ptd_format_count(group->count).text,
               group->signal ? ptd_signal_phrase(group->signal).text
                             : PTD_ESCAPED(group->trigger ?: "unknown"));
        for (size_t i = 0; i < n_frames && ctl_summary_frame(summary, i); i++)
                printf(" %s %s", i == 0 ? "in" : "<",
                       PTD_ESCAPED(ptd_short_name(ctl_summary_frame(summary, i)).text));
        printf("%s%s", ctl_summary_frame(summary, 0) ? "" : ", with no stack", ctl_paint(CTL_PLAIN));
        if (ptd_json_get_string(summary, "explanation")) {
                fputs("\n    ", stdout);
                ptd_fputs_escaped(ctl_text(summary, "explanation"), stdout);
        }

        if (group->last_ns != 0) {
                begin_row("Seen");
                fputs(format_time(group->first_ns, true).text, stdout);
                if (group->first_ns / PTD_NS_PER_SEC != group->last_ns / PTD_NS_PER_SEC)
                        printf(" to %s", format_time(group->last_ns, true).text);
        }
        for (size_t i = 0; i < CTL_N_TRAITS; i++)
                if (traits[i].heading && group->traits[i].count > 0) {
                        begin_row(traits[i].heading);
                        print_names(&group->traits[i], traits[i].shown_bytes);
                }
        begin_row("Example");
        ptd_fputs_escaped(group->example.path, stdout);
        fputs("\n\n", stdout);
}

static void print_text(const ctl_crash_groups *groups) {
        if (groups->n_groups == 0) {
                puts("There is no bundle that a trigger saved.");
                return;
        }

        ctl_page();
        PTD_FOREACH(group, groups->groups, groups->n_groups)
                print_group(*group, groups->depth);
        printf("%s event%s in %s group%s, from %s bundle%s", ptd_format_count(groups->n_crashes).text,
               groups->n_crashes == 1 ? "" : "s", ptd_format_count(groups->n_groups).text,
               groups->n_groups == 1 ? "" : "s", ptd_format_count(groups->n_tallies).text,
               groups->n_tallies == 1 ? "" : "s");
        if (groups->n_copies > 0)
                printf(", of which %s only cop%s another", ptd_format_count(groups->n_copies).text,
                       groups->n_copies == 1 ? "ies" : "y");
        puts(".");
}

static int run(char **operands, ptd_error *err) {
        PTD_AUTO(ctl_crash_groups_clear)
        ctl_crash_groups groups = { .depth = depth.given ? depth.value : DEFAULT_DEPTH };
        PTD_AUTO(ptd_freep) char *store = NULL;
        uint64_t n_unreadable = 0;
        int r;

        if (groups.depth < 1 || groups.depth > CTL_SUMMARY_FRAMES)
                return ctl_usage_error(err, "--depth takes 1 to %d", CTL_SUMMARY_FRAMES);

        r = operands[0] ? 0 : ctl_find_store(false, &store, err);
        if (r >= 0)
                r = ctl_sandbox_enter(err);
        if (r >= 0)
                r = ctl_collect_crashes(store ? (char *[]){ store, NULL } : operands, &groups, &n_unreadable,
                                        err);
        if (r < 0)
                return r;

        ctl_crash_groups_finish(&groups);
        if (!ctl_common.json)
                print_text(&groups);
        for (size_t i = 0; ctl_common.json && r >= 0 && i < groups.n_groups; i++)
                r = print_line(groups.groups[i], groups.depth, err);
        return r < 0 ? r : n_unreadable > 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

static const ctl_option options[] = {
        { "depth", CTL_NUMBER, &depth, "N", "Group by the top N frames (default: 3)" },
        { 0 },
};

CTL_VERB(crashes) = {
        .name = "crashes",
        .group = CTL_GROUP_MANAGE,
        .rank = 1,
        .operands = "[DIR...]",
        .summary = "Group the bundles that triggers saved by the top of the stack",
        .description =
                "It reads the daemon's store, or else all bundles in and below each DIR, packed or not. "
                "The most frequent group comes first. With --json, each is one line.",
        .example = "ptctl crashes /srv/bundles",
        .options = options,
        .max_operands = INT_MAX,
        .run = run,
};
