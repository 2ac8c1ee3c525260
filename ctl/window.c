/* --since and --until. */
#include "ctl/offline.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

static const char *since, *until;

const ctl_option ctl_window_options[] = {
        { "since", CTL_STRING, &since, "TIME",
          "Start at -5ms (before the end), 2ms (after the start) or 81.000250 (as printed)" },
        { "until", CTL_STRING, &until, "TIME", "End there" },
        { 0 },
};

static int find_span(ptd_trace *trace, uint64_t *ret_first_ns, uint64_t *ret_last_ns, ptd_error *err) {
        int r = ptd_trace_extent(trace, ret_first_ns, ret_last_ns, err);

        if (r == 0 && *ret_last_ns == 0)
                return ptd_error_set(err, -ENODATA,
                                     "The trace has no times, so --since and --until cannot apply");
        return r;
}

static int parse_time(const char *option, const char *text, uint64_t first_ns, uint64_t last_ns,
                      uint64_t *ret, ptd_error *err) {
        PTD_AUTO(ptd_freep) char *seconds = NULL;
        uint64_t value = 0;

        if (!text) {
                *ret = 0;
                return 0;
        }

        if (ptd_parse_duration(text + (*text == '-' || *text == '+'), &value) == 0) {
                /* 0 would mean open-ended. */
                *ret = *text == '-' ? last_ns - PTD_MIN(value, last_ns - 1)
                                    : first_ns + PTD_MIN(value, ~first_ns);
                return 0;
        }

        /* Without a unit it is a reading of the clock: seconds as in text, or nanoseconds as in JSON. */
        seconds = ptd_format("%s%s", text, strchr(text, '.') ? "s" : "ns");
        if (!seconds)
                return ptd_error_oom(err);
        if (text[strspn(text, "0123456789.")] || ptd_parse_duration(seconds, ret) < 0)
                return ctl_usage_error(err, "--%s takes -5ms, 2ms or a time as printed, not \"%s\"", option,
                                       text);
        return 0;
}

int ctl_window(ptd_trace *trace, uint64_t *ret_since_ns, uint64_t *ret_until_ns, ptd_error *err) {
        uint64_t first_ns = 0, last_ns = 0;
        int r = since || until ? find_span(trace, &first_ns, &last_ns, err) : 0;

        r = r ?: parse_time("since", since, first_ns, last_ns, ret_since_ns, err);
        r = r ?: parse_time("until", until, first_ns, last_ns, ret_until_ns, err);
        if (r == 0 && until && *ret_since_ns > *ret_until_ns)
                return ctl_usage_error(err, "--since %s is later than --until %s", since, until);
        return r;
}
