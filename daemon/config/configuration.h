/* ptd.conf and ptd.conf.d. Parsing touches nothing but the ptd_config. */
#pragma once

#include "daemon/capture/perf/budget.h"
#include "daemon/config/spec.h"
#include "daemon/store/store.h"

#define PTD_DEFAULT_CONFIG "/etc/ptd/ptd.conf"
#define PTD_CONFIG_LIMIT_BYTES PTD_MIB
#define PTD_MAX_RECORDINGS 256

typedef struct ptd_standing {
        ptd_spec spec;
        char *origin; /* file:line */
} ptd_standing;

typedef struct ptd_config {
        uint64_t budget_bytes;
        char *socket, *state_dir, *log_level; /* or NULL */
        ptd_retention retention;
        ptd_standing *recordings;
        size_t n_recordings;
} ptd_config;

#define PTD_CONFIG_INIT                                                          \
        ((ptd_config){ .budget_bytes = ptd_host_budget_bytes(),                  \
                       .retention = { .max_size_bytes = 2 * PTD_GIB,             \
                                      .max_age_ns = PTD_NS_PER_SEC * 86400 * 14, \
                                      .keep_free_bytes = PTD_UNSET } })

void ptd_config_clear(ptd_config *config);

/* Adds one file's text to config, which is of no use after a failure. The message starts with path:line. */
int ptd_config_parse(ptd_config *config, const char *path, const char *text, size_t size, ptd_error *err);

/* Reads path, and then the .conf files in path.d in the order of their names. */
int ptd_config_load(const char *path, bool must_exist, ptd_config *ret, ptd_error *err);

/* As a file that means the same. */
void ptd_config_print(const ptd_config *config, FILE *file);
