#include "lib/analysis/why/why.h"

#include "ctl/analysis/subject.h"
#include "ctl/debug/process.h"
#include "ctl/output.h"
#include "ctl/sandbox/sandbox.h"
#include "lib/debug/origin/origin.h"

static const char *core;

static const ctl_option options[] = {
        { "core", CTL_STRING, &core, "FILE",
          "Follow the bad value back, with this core dump; \"auto\" is the one that the bundle points to" },
        CTL_OPTIONS_FROM(ctl_analysis_options),
        { 0 },
};

static int run(char **operands, ptd_error *err) {
        PTD_AUTO(ctl_subject_clear) ctl_subject subject = { 0 };
        PTD_AUTO(ctl_process_clear) ctl_process process = { 0 };
        PTD_AUTO(ptd_why_values_clear) ptd_why_values values = { 0 };
        PTD_AUTO(ptd_why_freep) ptd_why *why = NULL;
        int r;

        ctl_sandbox_allow_sources();
        r = ctl_open_trace_and_core(&process, operands[0], core, true, &subject.trace, err)
                    ?: ctl_subject_prepare(&subject, err);
        if (r < 0)
                return r;
        ptd_symbols_quote_sources(ptd_analysis_symbols(subject.analysis));
        r = ptd_why_new(subject.analysis, subject.thread, subject.window, &why, err);
        if (r >= 0 && core)
                r = ctl_process_join(&process, subject.analysis, subject.thread, true, err)
                            ?: ptd_explain_values(process.dump, &values, err);
        if (r < 0)
                return r;
        ptd_why_set_values(why, core ? &values : NULL);

        if (ctl_common.json) {
                PTD_AUTO(ptd_json_freep) ptd_json *json = ptd_json_new(stdout, true);

                ptd_why_json(why, json, NULL);
                return ctl_json_finish(json, err);
        }
        ptd_why_print(why,
                      &(ptd_why_style){ ctl_paint(CTL_BOLD), ctl_paint(CTL_RED), ctl_paint(CTL_DIM),
                                        ctl_paint(CTL_PLAIN) },
                      stdout);
        return 0;
}

CTL_VERB(why) = {
        .name = "why",
        .group = CTL_GROUP_READ,
        .rank = 0,
        .operands = "BUNDLE",
        .summary = "Explain a snapshot on one screen",
        .description =
                "Shows what fired; the thread's call stack, rebuilt from the trace; its last calls and "
                "source lines; and what the other threads were doing. With a core dump it also shows arguments, and where the bad value came from.",
        .example = "ptctl why last",
        .options = options,
        .min_operands = 1,
        .max_operands = 1,
        .run = run,
};
