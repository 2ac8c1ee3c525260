/* What why, calls and profile start from: the opened bundle, and the threads and times that were asked for.
 */
#pragma once

#include "ctl/offline.h"
#include "ctl/output.h"
#include "lib/analysis/history/time-zero.h"
#include "lib/analysis/stack/profile.h"
#include "lib/base/units.h"

/* For CTL_OPTIONS_FROM. */
extern const ctl_option ctl_analysis_options[];

typedef struct ctl_subject {
        ptd_trace *trace;
        ptd_analysis *analysis;
        ptd_thread *thread; /* NULL stands for all */
        ptd_window window;
        bool sampled;
        const char *unit, *unit_heading; /* of counts: "instructions", and ">INSTRUCTIONS" for a table */
        uint64_t resolution_ns;          /* 0 without a clock */
        uint64_t event_ns;               /* 0 if no trigger fired */
} ctl_subject;

int ctl_subject_open(ctl_subject *subject, const char *operand, ptd_error *err);
/* The same, once the caller has put the trace in. */
int ctl_subject_prepare(ctl_subject *subject, ptd_error *err);
void ctl_subject_clear(ctl_subject *subject);

/* The threads that were asked for. NULL past the last one. */
ptd_thread *ctl_subject_thread(const ctl_subject *subject, size_t index);

/* A line on how fine the durations are, and one if the window goes on after the event. */
void ctl_subject_print_clock(const ctl_subject *subject);
/* The same as members of the open object. */
void ctl_subject_json_clock(const ctl_subject *subject, ptd_json *json);

/* Adds members to the open object. */
void ctl_json_call(const ctl_subject *subject, ptd_json *json, const ptd_call *call);
void ctl_json_cost(const ctl_subject *subject, ptd_json *json, const char *key, const ptd_cost *cost);

/* A dash for 0. */
ptd_quantity ctl_duration_or_none(uint64_t ns);
void ctl_duration_cell(ctl_table *table, uint64_t ns);

/* calls --slowest */
int ctl_show_slowest(const ctl_subject *subject, const char *function, ptd_error *err);
#define ctl_no_such_call(err, function)                                                                     \
        ptd_error_set((err), -ENOENT, "No call of %s was recorded there; \"ptctl profile\" lists what ran", \
                      (function))
