#include "daemon/capture/host/pmu.h"

#include <inttypes.h>

#include "daemon/capture/host/system.h"
#include "lib/base/file.h"
#include "lib/base/text.h"

/* As perf chooses: a PSB every 16 KiB, and an MTC every 8 crystal ticks. */
#define PREFERRED_PERIOD 3
#define N_PERIODS 16
#define PSB_PERIOD_0_BYTES (2 * PTD_KIB)
#define PSBS_PER_RING 8

/* Reads "A", "A-B" or "A:B" after a prefix; second defaults to first. An absent file leaves both alone. */
static int read_pair(int dir_fd, const char *path, const char *prefix, int base, uint64_t *first,
                     uint64_t *second) {
        PTD_AUTO(ptd_freep) char *line = NULL;
        const char *text;
        char *end;
        int r;

        r = ptd_read_line(dir_fd, path, &line);
        if (r < 0)
                return r == -ENOENT ? 0 : r;
        text = ptd_skip_prefix(line, prefix);
        if (!text)
                return -EBADMSG;

        *first = *second = strtoull(text, &end, base);
        if (end != text && (*end == '-' || *end == ':'))
                *second = strtoull(end + 1, &end, base);
        return end == text || *end ? -EBADMSG : 1;
}

static int read_format(int dir_fd, ptd_pmu *pmu) {
        const struct {
                const char *path;
                uint64_t *mask;
        } fields[] = {
                { "format/pt", &pmu->format.pt },
                { "format/branch", &pmu->format.branch },
                { "format/tsc", &pmu->format.tsc },
                { "format/mtc", &pmu->format.mtc },
                { "format/cyc", &pmu->format.cyc },
                { "format/noretcomp", &pmu->format.noretcomp },
                { "format/mtc_period", &pmu->format.mtc_period },
                { "format/psb_period", &pmu->format.psb_period },
        };

        for (size_t i = 0; i < PTD_ELEMENTS(fields); i++) {
                uint64_t low = 0, high = 0;
                int r = read_pair(dir_fd, fields[i].path, "config:", 10, &low, &high);

                if (r < 0)
                        return r;
                if (low > high || high > 63)
                        return -EBADMSG;
                if (r > 0)
                        *fields[i].mask = (UINT64_MAX >> (63 - high)) & (UINT64_MAX << low);
        }
        return 0;
}

int ptd_pmu_read(const char *directory, ptd_pmu *ret) {
        PTD_AUTO(ptd_closep) int fd = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
        uint64_t type = 0, mtc = 0, psb_cyc = 0, scatters = 1, unused;
        ptd_pmu pmu = { 0 };
        const struct {
                const char *path;
                int base;
                uint64_t *first, *second;
        } values[] = {
                { "type", 10, &type, &unused },
                { "caps/mtc", 16, &mtc, &unused },
                { "caps/psb_cyc", 16, &psb_cyc, &unused },
                { "caps/topa_multiple_entries", 16, &scatters, &unused },
                { "caps/mtc_periods", 16, &pmu.mtc_periods, &unused },
                { "caps/psb_periods", 16, &pmu.psb_periods, &unused },
                { "max_nonturbo_ratio", 10, &pmu.nominal_ratio, &unused },
                { "tsc_art_ratio", 10, &pmu.tsc_ctc_numerator, &pmu.tsc_ctc_denominator },
        };
        int r;

        if (fd < 0 && errno != ENOENT)
                return ptd_errno();
        if (fd < 0) {
                *ret = pmu;
                return 0;
        }

        r = read_format(fd, &pmu);
        for (size_t i = 0; r >= 0 && i < PTD_ELEMENTS(values); i++)
                r = read_pair(fd, values[i].path, "", values[i].base, values[i].first, values[i].second);
        if (r < 0)
                return r;

        pmu.present = type != 0;
        pmu.type = type;
        pmu.needs_contiguous_ring = !scatters;
        pmu.has_psb_cyc = psb_cyc;
        /* Without the ratio an MTC packet says nothing about the time. */
        pmu.has_mtc = mtc && pmu.mtc_periods && pmu.tsc_ctc_numerator && pmu.tsc_ctc_denominator;
        /* The driver always takes period 0. */
        pmu.psb_periods = (psb_cyc ? pmu.psb_periods : 0) | 1;
        *ret = pmu;
        return 0;
}

static uint64_t default_period(uint64_t valid) {
        for (int period = PREFERRED_PERIOD; period >= 0; period--)
                if (valid >> period & 1)
                        return period;
        return __builtin_ctzll(valid);
}

uint64_t ptd_pmu_psb_period_for(const ptd_pmu *pmu, uint64_t ring_bytes) {
        uint64_t valid = pmu->psb_periods;

        for (int period = 1; period <= PREFERRED_PERIOD; period++)
                if (PSBS_PER_RING * PSB_PERIOD_0_BYTES << period > ring_bytes)
                        valid &= ~(UINT64_C(1) << period);
        return default_period(valid);
}

static int check_period(const char *packet, uint64_t period, uint64_t valid, ptd_error *err) {
        char list[N_PERIODS * 4 + 1] = "";
        size_t length = 0;

        if (period < N_PERIODS && valid >> period & 1)
                return 0;
        for (int i = 0; i < N_PERIODS; i++)
                if (valid >> i & 1)
                        length += snprintf(list + length, sizeof(list) - length, "%s%d", length ? ", " : "",
                                           i);
        return ptd_error_set(err, -EINVAL, "This CPU has no %s period %" PRIu64 "; valid values are %s",
                             packet, period, list);
}

int ptd_pmu_resolve(const ptd_pmu *pmu, ptd_pt_options *options, ptd_error *err) {
        ptd_pt_options o = *options;
        int r;

        if (o.cyc && !pmu->has_psb_cyc)
                return ptd_error_set(err, -EOPNOTSUPP,
                                     "This CPU cannot count cycles in a trace; leave out --cyc");
        if (o.has_mtc_period && !pmu->has_mtc)
                return ptd_error_set(err, -EOPNOTSUPP, "This CPU has no MTC clock; leave out --mtc-period");
        if (o.no_tsc && (o.has_mtc_period || o.cyc))
                return ptd_error_set(
                        err, -EINVAL,
                        "--mtc-period and --cyc refine the TSC; leave them out, or leave out --no-tsc");

        if (!o.has_psb_period)
                o.psb_period = default_period(pmu->psb_periods);
        o.has_psb_period = true;
        if (!o.has_mtc_period)
                o.mtc_period = pmu->has_mtc && !o.no_tsc ? default_period(pmu->mtc_periods) : 0;
        o.has_mtc_period = pmu->has_mtc && !o.no_tsc;

        r = check_period("PSB", o.psb_period, pmu->psb_periods, err);
        if (r >= 0 && o.has_mtc_period)
                r = check_period("MTC", o.mtc_period, pmu->mtc_periods, err);
        if (r < 0)
                return r;
        *options = o;
        return 0;
}

static uint64_t place(uint64_t mask, uint64_t value) {
        return mask ? (value << __builtin_ctzll(mask)) & mask : 0;
}

uint64_t ptd_pmu_config(const ptd_pmu *pmu, const ptd_pt_options *options) {
        return pmu->format.pt | pmu->format.branch | place(pmu->format.tsc, !options->no_tsc) |
               place(pmu->format.cyc, options->cyc) | place(pmu->format.mtc, options->has_mtc_period) |
               place(pmu->format.noretcomp, options->no_return_compression) |
               place(pmu->format.mtc_period, options->mtc_period) |
               place(pmu->format.psb_period, options->psb_period);
}
