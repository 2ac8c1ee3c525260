#include "lib/analysis/stack/profile.h"

#include "ctl/analysis/profile-table.h"
#include "ctl/output.h"
#include "lib/analysis/waits/delay.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

#define MAX_WAIT_ROWS 10

static ctl_number order, top;

static const ctl_option options[] = {
        { "sort", CTL_CHOICE, &order, "self|total|calls|instructions",
          "What to rank by (default: self time)" },
        { "top", CTL_NUMBER, &top, "N", "Show only the first N functions" },
        CTL_OPTIONS_FROM(ctl_analysis_options),
        { 0 },
};

static int print_json(const ctl_subject *subject, const ptd_profile *profile, const ptd_delay *waits,
                      ptd_error *err) {
        PTD_AUTO(ptd_json_freep) ptd_json *json = ptd_json_new(stdout, true);

        ptd_json_begin_object(json, NULL);
        ctl_subject_json_clock(subject, json);
        ctl_json_cost(subject, json, "total", &profile->all);
        ptd_json_u64(json, "gaps", profile->gaps);
        ptd_json_begin_array(json, "gapCauses");
        PTD_FOREACH(gap, profile->causes, profile->n_causes) {
                ptd_json_begin_object(json, NULL);
                ptd_json_string(json, "cause", gap->cause);
                ptd_json_u64(json, "count", gap->count);
                ptd_json_end_object(json);
        }
        ptd_json_end_array(json);

        ptd_delay_shares_json(subject->analysis, waits, json, "waits");

        ptd_json_begin_array(json, "functions");
        PTD_FOREACH(row, profile->rows, profile->n_rows) {
                ptd_json_begin_object(json, NULL);
                ptd_json_string(json, "function", row->function->name);
                ptd_json_string(json, "module", row->function->module);
                if (!subject->sampled)
                        ptd_json_u64(json, "calls", row->calls);
                ctl_json_cost(subject, json, "self", &row->self);
                ctl_json_cost(subject, json, "total", &row->total);
                ptd_json_end_object(json);
        }
        ptd_json_end_array(json);
        ptd_json_end_object(json);
        return ctl_json_finish(json, err);
}

static int print_waits(const ptd_delay *waits, ptd_error *err) {
        PTD_AUTO(ctl_table_freep)
        ctl_table *table = ctl_table_new(
                (const char *[]){ ">WAITED", ">TIMES", ">LONGEST", "WAIT", "THE LONGEST WAS", NULL });

        putchar('\n');
        PTD_FOREACH(share, waits->shares, PTD_MIN(waits->n_shares, MAX_WAIT_ROWS)) {
                ctl_duration_cell(table, share->time_ns);
                ctl_table_cell(table, "%s", ptd_format_count(share->n_waits).text);
                ctl_duration_cell(table, share->longest_ns);
                ctl_table_cell(table, "%s", ptd_wait_describe(&share->wait).text);
                ctl_table_cell(table, "%s", ptd_wait_describe_end(&share->wait).text);
        }
        return ctl_table_print(table, err);
}

static bool knows_a_cause(const ptd_delay *waits) {
        PTD_FOREACH(share, waits->shares, waits->n_shares)
                if (share->wait.kind > PTD_WAIT_FOR_CPU)
                        return true;
        return false;
}

static int print_text(const ctl_subject *subject, const ptd_profile *profile, const ptd_delay *waits,
                      ptd_error *err) {
        ctl_page();
        printf("%s %s", ptd_format_count(profile->all.count).text, subject->unit);
        if (profile->all.time_ns != 0)
                printf(" in %s of thread time", ptd_format_duration(profile->all.time_ns).text);
        if (profile->all.off_cpu_ns != 0)
                printf(", %s of it off the CPU", ptd_format_duration(profile->all.off_cpu_ns).text);
        puts(".");
        ctl_subject_print_clock(subject);
        if (profile->gaps > 0)
                printf("%sGaps, which no figure covers: %s%s\n", ctl_paint(CTL_YELLOW),
                       ptd_format_count(profile->gaps).text, ctl_paint(CTL_PLAIN));
        PTD_FOREACH(gap, profile->causes, profile->n_causes)
                printf("  %s x %s\n", ptd_format_count(gap->count).text, PTD_ESCAPED(gap->cause));
        if (profile->n_rows == 0)
                return 0;

        putchar('\n');
        return ctl_print_profile_table(subject, profile, err)
                       ?: knows_a_cause(waits) ? print_waits(waits, err)
                                               : 0;
}

static int run(char **operands, ptd_error *err) {
        PTD_AUTO(ctl_subject_clear) ctl_subject subject = { 0 };
        PTD_AUTO(ptd_profile_clear) ptd_profile profile = { 0 };
        PTD_AUTO(ptd_delay_clear) ptd_delay waits = { 0 };
        int r = ctl_subject_open(&subject, operands[0], err);
        ptd_thread *thread;

        for (size_t i = 0; r >= 0 && (thread = ctl_subject_thread(&subject, i)); i++)
                r = ptd_delay_add_waits(&waits, subject.analysis, thread, subject.window) < 0
                            ? ptd_error_oom(err)
                            : ptd_profile_add_thread(&profile, subject.analysis, thread, subject.window,
                                                     err);
        if (r < 0)
                return r;

        ptd_profile_sort(&profile, order.value);
        if (top.given)
                profile.n_rows = PTD_MIN(profile.n_rows, top.value);
        return ctl_common.json ? print_json(&subject, &profile, &waits, err)
                               : print_text(&subject, &profile, &waits, err);
}

CTL_VERB(profile) = {
        .name = "profile",
        .group = CTL_GROUP_READ,
        .rank = 40,
        .operands = "BUNDLE",
        .summary = "Count calls, instructions and time for each function",
        .description = "Sums up all threads, unless --tid names one.",
        .example = "ptctl profile last --sort total --top 20",
        .options = options,
        .min_operands = 1,
        .max_operands = 1,
        .run = run,
};
