#include "ctl/bundle/info.h"

#include "ctl/offline.h"
#include "ctl/output.h"

static int run(char **operands, ptd_error *err) {
        PTD_AUTO(ptd_trace_freep) ptd_trace *trace = NULL;
        PTD_AUTO(ptd_counts_clear) ptd_counts info = { 0 };
        uint64_t since_ns = 0, until_ns = 0;
        ptd_thread *only = NULL;
        int r = ctl_open_trace(operands[0], &trace, err) ?: ctl_named_thread(trace, &only, err);

        r = r ?: ctl_window(trace, &since_ns, &until_ns, err);
        r = r ?: ptd_counts_gather(trace, only, since_ns, until_ns, &info, err);
        if (r < 0)
                return r;

        ctl_page();
        return ctl_common.json ? ctl_info_print_json(&info, err) : ctl_info_print_text(&info, err);
}

static const ctl_option options[] = {
        CTL_OPTIONS_FROM(ctl_thread_options),
        CTL_OPTIONS_FROM(ctl_window_options),
        CTL_OPTIONS_FROM(ctl_trace_options),
        { 0 },
};

CTL_VERB(info) = {
        .name = "info",
        .group = CTL_GROUP_READ,
        .rank = 15,
        .operands = "BUNDLE",
        .summary = "Decode everything, and count what each thread ran",
        .description = "HISTORY is how far back from the event a thread's trace reaches. RUNS counts its "
                       "time slices on a CPU, and GAPS the places where instructions may be missing.",
        .example = "ptctl info /var/lib/ptd/run1",
        .options = options,
        .min_operands = 1,
        .max_operands = 1,
        .run = run,
};
