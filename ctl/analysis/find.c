#include "lib/debug/history/find.h"

#include <inttypes.h>

#include "ctl/analysis/subject.h"
#include "lib/analysis/history/time-zero.h"
#include "lib/analysis/why/symbol-context.h"

static const char *function, *line;
static ctl_number address, last;

static const ctl_option options[] = {
        { "function", CTL_STRING, &function, "NAME", "Find the calls of this function" },
        { "line", CTL_STRING, &line, "FILE:LINE", "Find each time that a thread came to this source line" },
        { "address", CTL_NUMBER, &address, "ADDRESS", "Find each run of the instruction at this address" },
        { "last", CTL_NUMBER, &last, "N", "Keep only the newest N" },
        CTL_OPTIONS_FROM(ctl_analysis_options),
        { 0 },
};

static ptd_symbol_context context_at(const ctl_subject *subject, const ptd_occurrence *o, uint64_t at) {
        return ptd_symbol_context_at(subject->analysis->symbols, ptd_thread_process(o->thread), at,
                                     o->time_ns);
}

static void add_place(const ctl_subject *subject, ptd_json *json, const ptd_occurrence *o, uint64_t at,
                      const ptd_function *known) {
        ptd_symbol_context context = context_at(subject, o, at);

        if (at != 0) {
                ptd_context_json(&context, json);
                return;
        }
        ptd_json_string(json, "function", known->name);
        ptd_json_string(json, "module", known->module);
}

static int print_json(const ctl_subject *subject, const ptd_occurrence *found, size_t count,
                      ptd_error *err) {
        PTD_AUTO(ptd_json_freep) ptd_json *json = ptd_json_new(stdout, false);
        int r = 0;

        for (const ptd_occurrence *o = found; r == 0 && o < found + count; o++) {
                ptd_json_begin_object(json, NULL);
                ptd_json_i64(json, "pid", ptd_thread_pid(o->thread));
                ptd_json_i64(json, "tid", ptd_thread_tid(o->thread));
                if (o->time_ns != 0)
                        ptd_json_decimal(json, "timeNs", o->time_ns);
                if (o->id != 0)
                        ptd_json_decimal(json, "id", o->id);
                add_place(subject, json, o, o->address, o->function);
                if (o->call_site != 0 || o->caller) {
                        ptd_json_begin_object(json, "caller");
                        add_place(subject, json, o, o->call_site, o->caller);
                        ptd_json_end_object(json);
                }
                ptd_json_end_object(json);
                r = ctl_json_finish(json, err);
        }
        return r;
}

static void place_cell(const ctl_subject *subject, ctl_table *table, const ptd_occurrence *o, uint64_t at,
                       const ptd_function *known) {
        ptd_symbol_context context = context_at(subject, o, at);

        if (at == 0)
                ctl_table_cell(table, "%s", known ? known->name : "-");
        else
                ctl_table_cell(table, "%s at %s",
                               context.n_sources > 1 && context.sources->function
                                       ? context.sources->function
                                       : context.location.function->name,
                               ptd_context_phrase(&context).text);
}

static int print_text(const ctl_subject *subject, const ptd_occurrence *found, size_t count,
                      ptd_error *err) {
        PTD_AUTO(ctl_table_freep)
        ctl_table *table =
                ctl_table_new((const char *[]){ ">TIME", ">TID", "ID", "WHERE", "CALLED BY", NULL });
        uint64_t zero_ns = ptd_time_zero_ns(subject->trace) ?: found[count - 1].time_ns;

        PTD_FOREACH(o, found, count) {
                ctl_table_cell(table, "%s",
                               o->time_ns != 0 ? ptd_format_offset(o->time_ns, zero_ns).text : "-");
                ctl_table_cell(table, "%" PRId64, ptd_thread_tid(o->thread));
                if (o->id != 0)
                        ctl_table_cell(table, "%" PRIu64, o->id);
                else
                        ctl_table_cell(table, "-");
                place_cell(subject, table, o, o->address, o->function);
                place_cell(subject, table, o, o->call_site, o->caller);
        }
        ctl_page();
        return ctl_table_print(table, err);
}

static int run(char **operands, ptd_error *err) {
        PTD_AUTO(ctl_subject_clear) ctl_subject subject = { 0 };
        PTD_AUTO(ptd_freep) ptd_occurrence *found = NULL;
        PTD_AUTO(ptd_freep) char *file = NULL;
        ptd_find_query query = { .function = function, .address = address.value, .last = last.value };
        const char *colon = line ? strrchr(line, ':') : NULL;
        size_t count = 0;
        int r;

        if (!!function + !!line + address.given != 1)
                return ctl_usage_error(err, "Give one of --function, --line and --address");
        if (last.given && last.value == 0)
                return ctl_usage_error(err, "--last must be at least 1");
        if (line && (!colon || colon == line || ptd_parse_u64(colon + 1, &query.line) < 0))
                return ctl_usage_error(err, "--line cannot be '%s'; give a file and a line, as in shop.c:63",
                                       line);
        query.file = file = line ? strndup(line, colon - line) : NULL;
        if (line && !file)
                return ptd_error_oom(err);

        r = ctl_subject_open(&subject, operands[0], err);
        if (r < 0)
                return r;
        if (subject.sampled && !function)
                return ptd_error_set(
                        err, -EOPNOTSUPP,
                        "The bundle has samples and not every instruction, so only --function works");
        query.thread = subject.thread;
        query.window = subject.window;
        r = ptd_find(subject.analysis, &query, &found, &count, err);
        if (r < 0)
                return r;
        if (count == 0)
                return function ? ctl_no_such_call(err, function)
                                : ptd_error_set(err, -ENOENT, "No thread ran that in the recorded history");
        return ctl_common.json ? print_json(&subject, found, count, err)
                               : print_text(&subject, found, count, err);
}

CTL_VERB(find) = {
        .name = "find",
        .group = CTL_GROUP_READ,
        .rank = 20,
        .operands = "BUNDLE",
        .summary = "Find who ran a function, a line or an address, and when",
        .description =
                "Looks in all threads, and lists the oldest first. \"ptctl decode\" can start at each "
                "result, given its --tid and --from-id. --json prints one object per line.",
        .example = "ptctl find last --function free --last 5",
        .options = options,
        .min_operands = 1,
        .max_operands = 1,
        .run = run,
};
