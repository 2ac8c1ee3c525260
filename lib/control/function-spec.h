/* The function that a trigger is about, as a user names it. ptctl and the daemon spell it alike. */
#pragma once

#include "lib/base/error.h"
#include "lib/bundle/trigger-kind.h"

/* Where it begins in one build of one file. Mappings are matched by build id, or else by path. */
typedef struct ptd_function_location {
        char *path;
        char *build_id; /* in lower-case hex, or NULL */
        uint64_t offset;
} ptd_function_location;

typedef struct ptd_function_spec {
        char *name;
        char *file;       /* or NULL, for whichever files have it */
        uint64_t slow_ns; /* how long a call must last; 0 if any call fires */
        /* What a client has looked up already. */
        ptd_function_location *locations;
        size_t n_locations;
} ptd_function_spec;

static inline ptd_trigger_kind ptd_function_spec_kind(const ptd_function_spec *spec) {
        return spec->slow_ns ? PTD_TRIGGER_SLOW : PTD_TRIGGER_FUNCTION;
}

/* Reads what follows "function:" or "slow:". */
int ptd_function_spec_parse(ptd_trigger_kind kind, const char *argument, ptd_function_spec *ret,
                            ptd_error *err);
/* The whole trigger, as it is parsed. */
void ptd_function_spec_print(const ptd_function_spec *spec, FILE *file);
/* Into a zeroed one, which must be cleared after a failure too. */
int ptd_function_spec_copy(ptd_function_spec *to, const ptd_function_spec *from);
/* Locations are not compared. */
bool ptd_function_spec_equal(const ptd_function_spec *a, const ptd_function_spec *b);
void ptd_function_spec_clear(ptd_function_spec *spec);
