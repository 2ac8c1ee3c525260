/* --since and --until. */
#include "ctl/offline.h"
#include "lib/analysis/history/time-zero.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

static const char *since, *until;

const ctl_option ctl_window_options[] = {
        { "since", CTL_STRING, &since, "TIME",
          "Start at -5ms or +1ms (from the event), 2ms (after the start) or a time as printed" },
        { "until", CTL_STRING, &until, "TIME", "End there" },
        { 0 },
};

/* What times count from. */
typedef struct time_origins {
        uint64_t first_ns, last_ns;
        uint64_t event_ns; /* 0 if no trigger fired */
} time_origins;

static int find_origins(ptd_trace *trace, time_origins *ret, ptd_error *err) {
        int r = ptd_trace_extent(trace, &ret->first_ns, &ret->last_ns, err);

        ret->event_ns = ptd_triggered_ns(trace);
        if (r == 0 && ret->last_ns == 0)
                return ptd_error_set(err, -ENODATA,
                                     "The trace has no times, so --since and --until cannot apply");
        return r;
}

static uint64_t move_from(const time_origins *origins, char sign, uint64_t distance_ns) {
        uint64_t from_ns = origins->first_ns;

        if (sign == '-') {
                from_ns = origins->event_ns ?: origins->last_ns;
                /* 0 would mean open-ended. */
                return from_ns - PTD_MIN(distance_ns, from_ns - 1);
        }
        if (sign == '+' && origins->event_ns != 0)
                from_ns = origins->event_ns;
        return from_ns + PTD_MIN(distance_ns, ~from_ns);
}

static int refuse_time(const char *option, const char *text, ptd_error *err) {
        return ctl_usage_error(err, "--%s takes -5ms, 2ms or a time as printed, not \"%s\"", option, text);
}

static int parse_time(const char *option, const char *text, const time_origins *origins, uint64_t *ret,
                      ptd_error *err) {
        PTD_AUTO(ptd_freep) char *with_unit = NULL;
        const char *number;
        uint64_t value = 0;

        if (!text) {
                *ret = 0;
                return 0;
        }

        number = text + (*text == '-' || *text == '+');
        if (number[strspn(number, "0123456789.")] || ptd_streq(number, "0")) {
                if (ptd_parse_duration(number, &value) < 0)
                        return refuse_time(option, text, err);
                *ret = move_from(origins, *text, value);
                return 0;
        }

        /* Without a unit it is as printed: seconds as in text, or nanoseconds as in JSON. */
        with_unit = ptd_format("%s%s", number, strchr(number, '.') ? "s" : "ns");
        if (!with_unit)
                return ptd_error_oom(err);
        if (ptd_parse_duration(with_unit, &value) < 0 || (number != text && origins->event_ns == 0))
                return refuse_time(option, text, err);

        /* The event itself is printed without a sign. */
        if (number != text || (value == 0 && origins->event_ns != 0))
                value = move_from(origins, *text == '-' ? '-' : '+', value);
        *ret = value;
        return 0;
}

int ctl_window(ptd_trace *trace, uint64_t *ret_since_ns, uint64_t *ret_until_ns, ptd_error *err) {
        time_origins origins = { 0 };
        int r = since || until ? find_origins(trace, &origins, err) : 0;

        r = r ?: parse_time("since", since, &origins, ret_since_ns, err);
        r = r ?: parse_time("until", until, &origins, ret_until_ns, err);
        if (r == 0 && until && *ret_since_ns > *ret_until_ns)
                return ctl_usage_error(err, "--since %s is later than --until %s", since, until);
        return r;
}
