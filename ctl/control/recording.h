/* The options that say how to record, and the thread ids that name what to. */
#pragma once

#include "ctl/control/request.h"

/* For CTL_OPTIONS_FROM. */
extern const ctl_option ctl_recording_options[];

/* Writes those that were given, as members of the protocol's Options. */
void ctl_write_recording_options(ptd_json *json);

/* Whether a recording with those options would have only samples. Returns 1 or 0. */
int ctl_would_sample(ptd_client *client, ptd_error *err);

/* Says on stderr what the user would not expect of a new recording, such as that it only samples. */
void ctl_warn_of_recording(yajl_val recording);

typedef struct ctl_tids {
        uint64_t *items;
        size_t count;
} ctl_tids;

/* Takes "--tid 1 --tid 2", "--tid 1,2" and "--tid 1 2", where the 2 arrives as an operand. */
int ctl_tids_parse(ctl_tids *tids, const ctl_strings *values, char **operands, ptd_error *err);
/* Writes the member "tids", if there are any. */
void ctl_tids_write(const ctl_tids *tids, ptd_json *json);
void ctl_tids_clear(ctl_tids *tids);
