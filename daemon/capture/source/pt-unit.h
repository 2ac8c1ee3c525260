/* The machine's Intel PT unit: who uses it, and what both of its drivers do alike. */
#pragma once

#include "daemon/capture/host/pmu.h"
#include "daemon/capture/source/source.h"

struct ptd_pt_unit {
        ptd_pmu pmu;
        LIST_HEAD(, ptd_source) users;    /* newest first */
        TAILQ_HEAD(, ptd_tracer) tracers; /* of those with rings for each CPU; oldest first */
        bool finding_leavers;
        bool yielded;
};

#define PTD_NO_PT \
        "This machine has no Intel PT, as it is not an Intel CPU or is a virtual machine that hides the unit; record with --source sample"
#define PTD_NO_TSC \
        "The kernel does not relate the TSC to its clock, which per-CPU Intel PT needs to tell threads apart; boot with a stable TSC, or record with --pid or --source sample"

/* The oldest source that uses the unit in that way, or NULL. */
const ptd_source *ptd_pt_unit_holder(const ptd_pt_unit *unit, bool per_cpu);
void ptd_pt_unit_yield(ptd_pt_unit *unit);
int ptd_pt_unit_take_back(ptd_pt_unit *unit, ptd_error *err);

/* Resolves a source's PT options, reads its clock and checks that it can have the unit. */
int ptd_pt_configure(ptd_source *source, const ptd_recorder_options *options, ptd_error *err);
/* Tells a bundle, which has its end, how to turn the time stamps of its packets into times. */
void ptd_pt_describe(const ptd_source *source, ptd_bundle *bundle);
