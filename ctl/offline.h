/* What the verbs that read a bundle share. */
#pragma once

#include "ctl/verb.h"
#include "lib/analysis/history/extent.h"

/* For CTL_OPTIONS_FROM. */
extern const ctl_option ctl_trace_options[];  /* --jobs, --engine and the loop guards */
extern const ctl_option ctl_thread_options[]; /* --tid */
extern const ctl_option ctl_window_options[]; /* --since, --until */

/* Opens a BUNDLE operand, which may also name one in the daemon's store. */
int ctl_open_bundle(const char *operand, ptd_bundle **ret, ptd_error *err);
/* The same, inside the sandbox. Only a verb that has yet to start a program opens one outside. */
int ctl_open_bundle_confined(const char *operand, ptd_bundle **ret, ptd_error *err);
/* The same for decoding, inside the narrowed sandbox. Prints the trace's warnings. */
int ctl_open_trace(const char *operand, ptd_trace **ret, ptd_error *err);
/* The same for a bundle that is open already. Takes it over, on failure too. */
int ctl_trace_of(ptd_bundle *bundle, ptd_trace **ret, ptd_error *err);

/* The thread that --tid names, or NULL without that option. */
int ctl_named_thread(ptd_trace *trace, ptd_thread **ret, ptd_error *err);
/* That one, or else the obvious one: the trigger's, or the only one that ran. NULL if none is obvious. */
int ctl_obvious_thread(ptd_trace *trace, ptd_thread **ret, ptd_error *err);
/* The same, but asks for --tid if none is obvious. */
int ctl_pick_thread(ptd_trace *trace, ptd_thread **ret, ptd_error *err);

/* --since and --until on the bundle's clock; 0 is open-ended. */
int ctl_window(ptd_trace *trace, uint64_t *ret_since_ns, uint64_t *ret_until_ns, ptd_error *err);
