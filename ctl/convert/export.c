#include "lib/convert/export/export.h"
#include "ctl/offline.h"
#include "ctl/output.h"
#include "ctl/sandbox/sandbox.h"
#include "lib/base/stage.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

#define DEFAULT_MAX_CALLS 3000000

/* In the order of --format's words. */
enum {
        FORMAT_HTML,
        FORMAT_PERFETTO,
        FORMAT_CHROME,
        FORMAT_FOLDED,
        FORMAT_PERF,
        FORMAT_LLDB,
};

enum {
        WEIGHT_COUNT,
        WEIGHT_TIME,
};

static const char *const next_steps[] = {
        [FORMAT_HTML] = "open it in a browser",
        [FORMAT_PERFETTO] = "open it in Perfetto",
        [FORMAT_CHROME] = "open it in Perfetto or chrome://tracing",
        [FORMAT_FOLDED] = "give it to flamegraph.pl or speedscope",
        [FORMAT_PERF] = "read it with \"perf script -i\"",
        [FORMAT_LLDB] = "give its trace.json to LLDB's \"trace load\"",
};

static const char *output;
static char *modules; /* the directory beside a perf file */
static bool with_source;
static ctl_number format, weight, max_calls = { .value = DEFAULT_MAX_CALLS };

static const ctl_option options[] = {
        { "format", CTL_CHOICE, &format, "html|perfetto|chrome|folded|perf|lldb", "What to write" },
        { "output,o", CTL_STRING, &output, "PATH",
          "The file to write, or - for stdout; for lldb, a new directory" },
        { "weight", CTL_CHOICE, &weight, "count|time",
          "For folded: instructions or samples (default), or nanoseconds" },
        { "max-calls", CTL_NUMBER, &max_calls, "N",
          "For html: keep at most the N longest calls (default: 3000000)" },
        { "with-source", CTL_FLAG, &with_source, NULL,
          "For html: quote the lines that ran from this machine's source files" },
        CTL_OPTIONS_FROM(ctl_thread_options),
        CTL_OPTIONS_FROM(ctl_window_options),
        CTL_OPTIONS_FROM(ctl_trace_options),
        { 0 },
};

static int check_options(ptd_error *err) {
        if (!format.given)
                return ctl_usage_error(err, "Choose --format html, perfetto, chrome, folded, perf or lldb");
        if (!output)
                return ctl_usage_error(err, "Name the output with -o PATH");
        if (weight.given && format.value != FORMAT_FOLDED)
                return ctl_usage_error(err, "--weight is only for --format folded");
        if (max_calls.given && format.value != FORMAT_HTML)
                return ctl_usage_error(err, "--max-calls is only for --format html");
        if (with_source && format.value != FORMAT_HTML)
                return ctl_usage_error(err, "--with-source is only for --format html");
        if (ptd_streq(output, "-") && (format.value == FORMAT_PERF || format.value == FORMAT_LLDB))
                return ctl_usage_error(err, "This format cannot go to stdout; name a path with -o");
        if (ptd_streq(output, "-") && format.value == FORMAT_PERFETTO && isatty(STDOUT_FILENO))
                return ctl_usage_error(err, "This format is not text; name a path with -o, or use a pipe");
        return 0;
}

static int claim_rights(ptd_error *err) {
        ctl_sandbox_allow_output(output);
        if (with_source)
                ctl_sandbox_allow_sources();
        if (format.value != FORMAT_PERF)
                return 0;
        modules = ptd_format("%s.modules", output);
        ctl_sandbox_allow_output(modules);
        return modules ? 0 : ptd_error_oom(err);
}

static int write_format(ptd_export *export, const char *title, ptd_error *err) {
        switch (format.value) {
        case FORMAT_HTML:
                return ptd_export_html(export, title, max_calls.value, stdout, err);
        case FORMAT_PERFETTO:
                return ptd_export_perfetto(export, stdout, err);
        case FORMAT_CHROME:
                return ptd_export_chrome(export, stdout, err);
        case FORMAT_FOLDED:
                return ptd_export_folded(export, weight.value == WEIGHT_TIME, stdout, err);
        default:
                return ptd_export_perf(export, modules, stdout, err);
        }
}

/* Gives stdout back afterwards, for the report. */
static int write_file(ptd_export *export, const char *title, ptd_error *err) {
        PTD_AUTO(ptd_closep) int original = dup(STDOUT_FILENO);
        int r = ctl_redirect(output, err) ?: write_format(export, title, err) ?: ctl_output_finish(true, err);

        if (r < 0)
                return r;
        return dup2(original, STDOUT_FILENO) < 0 ? ptd_errno() : 0;
}

static int report(const ptd_export *export, ptd_error *err) {
        PTD_AUTO(ptd_json_freep) ptd_json *json = NULL;

        if (export->deep_calls > 0)
                ctl_warn(
                        "%s call%s below level %d show as [deeper calls]; \"ptctl calls\" and --format html have them",
                        ptd_format_count(export->deep_calls).text, export->deep_calls == 1 ? "" : "s",
                        PTD_EXPORT_MAX_DEPTH);
        if (ptd_streq(output, "-"))
                return 0;
        if (!ctl_common.json) {
                printf("Wrote %s", PTD_ESCAPED(output));
                if (export->gaps > 0)
                        printf(", with %s gap%s", ptd_format_count(export->gaps).text,
                               export->gaps == 1 ? "" : "s");
                printf("; %s\n", next_steps[format.value]);
                return 0;
        }
        json = ptd_json_new(stdout, true);
        ptd_json_begin_object(json, NULL);
        ptd_json_string(json, "path", output);
        ptd_json_u64(json, "gaps", export->gaps);
        ptd_json_u64(json, "deepCalls", export->deep_calls);
        ptd_json_end_object(json);
        return ctl_json_finish(json, err);
}

static int run(char **operands, ptd_error *err) {
        PTD_AUTO(ptd_trace_freep) ptd_trace *trace = NULL;
        PTD_AUTO(ptd_analysis_freep) ptd_analysis *analysis = NULL;
        ptd_export export = { 0 };
        int r = check_options(err) ?: claim_rights(err);

        if (r >= 0)
                r = ctl_open_trace(operands[0], &trace, err);
        if (r >= 0)
                r = ctl_named_thread(trace, &export.thread, err);
        if (r >= 0)
                r = ctl_window(trace, &export.window.since_ns, &export.window.until_ns, err);
        if (r >= 0)
                r = ptd_analysis_new(trace, &analysis, err);
        if (r < 0)
                return r;

        if (with_source)
                ptd_symbols_quote_sources(ptd_analysis_symbols(analysis));
        export.analysis = analysis;
        err->code = 0;
        r = format.value == FORMAT_LLDB ? ptd_export_lldb(&export, output, err)
                                        : write_file(&export, operands[0], err);
        if (r < 0)
                return err->code != 0 ? r : ptd_stage_explain(output, r, err);
        return report(&export, err);
}

CTL_VERB(export) = {
        .name = "export",
        .group = CTL_GROUP_CONVERT,
        .rank = 10,
        .operands = "BUNDLE",
        .summary = "Write a bundle as a web page, or for Perfetto, perf, LLDB or a flame graph",
        .description =
                "html is one file that works offline, with the summary, a timeline of calls and a flame "
                "graph. All threads are written unless --tid names one.",
        .example = "ptctl export run1 --format html -o run1.html",
        .options = options,
        .min_operands = 1,
        .max_operands = 1,
        .run = run,
};
