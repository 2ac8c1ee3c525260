/* What a recording should be, whether a client or the configuration asks for it. */
#pragma once

#include <sys/types.h>

#include "daemon/config/fields.h"
#include "lib/control/function-spec.h"

#define PTD_NAME_MAX 128
#define PTD_DEFAULT_TRIGGER_BURST 5
#define PTD_DEFAULT_TRIGGER_INTERVAL_NS (60 * PTD_NS_PER_SEC)

typedef struct ptd_target_spec {
        char *cgroup;
        char *unit;
        uint64_t pid;
        pid_t *tids;
        size_t n_tids;
        bool all;
        yajl_val tids_json; /* only while reading */
} ptd_target_spec;

/* See Options in the interface. */
typedef struct ptd_options {
        char *source;
        uint64_t buffer_bytes, limit_bytes;
        bool per_cpu, no_cgroup_filter;
        uint64_t psb_period, mtc_period; /* or PTD_UNSET */
        bool no_tsc, cyc, no_return_compression;
        uint64_t sample_period_ns;
        uint64_t trigger_burst, trigger_interval_ns;
} ptd_options;

typedef struct ptd_spec {
        char *name;
        char *description; /* of the target, as in "unit nginx.service" */
        ptd_target_spec target;
        ptd_options options;
        bool on_crash, on_exit, on_program;
        ptd_function_spec *functions; /* of function and slow triggers */
        size_t n_functions;
} ptd_spec;

#define PTD_SPEC_INIT                                                         \
        ((ptd_spec){ .options = { .psb_period = PTD_UNSET,                    \
                                  .mtc_period = PTD_UNSET,                    \
                                  .trigger_burst = PTD_DEFAULT_TRIGGER_BURST, \
                                  .trigger_interval_ns = PTD_DEFAULT_TRIGGER_INTERVAL_NS } })

extern const ptd_field ptd_target_fields[], ptd_option_fields[];

void ptd_spec_clear(ptd_spec *spec);
/* For a kind that has no function. */
void ptd_spec_arm(ptd_spec *spec, ptd_trigger_kind kind);
/* Takes the function over. One that is there already changes nothing. */
int ptd_spec_add_function(ptd_spec *spec, ptd_function_spec *function, ptd_error *err);

/* Reads the interface's Target, Options and []Trigger. Each may be NULL. */
int ptd_spec_read(ptd_spec *spec, yajl_val target, yajl_val options, yajl_val triggers,
                  ptd_violation *violation);
int ptd_read_tids(yajl_val list, ptd_target_spec *target, ptd_violation *violation);
/* Checks each value that is set by itself, and spells it one way. */
int ptd_spec_check_values(ptd_spec *spec, ptd_error *err);
/* Does that, checks the spec as a whole, and fills in the description and a missing name. */
int ptd_spec_complete(ptd_spec *spec, ptd_error *err);

void ptd_target_drop_thread(ptd_target_spec *target, pid_t tid);
void ptd_target_write(const ptd_target_spec *target, ptd_json *json);
/* As the body of a configuration section. */
void ptd_spec_print(const ptd_spec *spec, FILE *file);
/* For specs from the configuration, which have no threads. */
bool ptd_spec_equal(const ptd_spec *a, const ptd_spec *b);
