/* The Intel PT unit, as sysfs describes it. */
#pragma once

#include "daemon/capture/options.h"

#define PTD_PMU_PATH "/sys/bus/event_source/devices/intel_pt"

typedef struct ptd_pmu {
        bool present;
        uint32_t type;
        /* Masks in perf_event_attr.config; 0 for a field that the driver lacks. */
        struct {
                uint64_t pt, branch, tsc, mtc, cyc, noretcomp, mtc_period, psb_period;
        } format;
        bool needs_contiguous_ring;
        bool has_mtc;
        bool has_psb_cyc;                  /* CYC packets, and a choice of PSB period */
        uint64_t mtc_periods, psb_periods; /* bit n is set if period n is valid */
        uint64_t tsc_ctc_numerator, tsc_ctc_denominator;
        uint64_t nominal_ratio;
} ptd_pmu;

/* A missing directory is a unit that is not present. */
int ptd_pmu_read(const char *directory, ptd_pmu *ret);

/* Checks the options and fills in the default periods. has_mtc_period then says whether MTC is on. */
int ptd_pmu_resolve(const ptd_pmu *pmu, ptd_pt_options *options, ptd_error *err);
/* The PSB period that leaves a wrapped ring of this size enough places to start decoding at. */
uint64_t ptd_pmu_psb_period_for(const ptd_pmu *pmu, uint64_t ring_bytes);
/* For resolved options. */
uint64_t ptd_pmu_config(const ptd_pmu *pmu, const ptd_pt_options *options);
