#include "lib/analysis/why/why.h"

#include "ctl/analysis/subject.h"
#include "ctl/output.h"
#include "ctl/sandbox/sandbox.h"

static int run(char **operands, ptd_error *err) {
        PTD_AUTO(ctl_subject_clear) ctl_subject subject = { 0 };
        PTD_AUTO(ptd_why_freep) ptd_why *why = NULL;
        int r;

        ctl_sandbox_allow_sources();
        r = ctl_subject_open(&subject, operands[0], err);
        if (r < 0)
                return r;
        ptd_symbols_quote_sources(ptd_analysis_symbols(subject.analysis));
        r = ptd_why_new(subject.analysis, subject.thread, subject.window, &why, err);
        if (r < 0)
                return r;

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
                "source lines; and what the other threads were doing.",
        .example = "ptctl why last",
        .options = ctl_analysis_options,
        .min_operands = 1,
        .max_operands = 1,
        .run = run,
};
