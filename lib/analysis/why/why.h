/* One screen that explains a snapshot: what fired, and what each thread was doing. */
#pragma once

#include "lib/analysis/stack/calls.h"
#include "lib/analysis/why/values.h"
#include "lib/base/json.h"

typedef struct ptd_why ptd_why;

/* thread is the one to explain in full. NULL picks the trigger's, or else the last one to run. The
 * analysis must outlive the result. */
int ptd_why_new(ptd_analysis *analysis, ptd_thread *thread, ptd_window window, ptd_why **ret,
                ptd_error *err);
void ptd_why_free(ptd_why *why);
PTD_DEFINE_CLEANUP(ptd_why, ptd_why_free)

/* Adds what a core dump shows. The values must outlive the summary. */
void ptd_why_set_values(ptd_why *why, const ptd_why_values *values);

/* Escape sequences to set parts of the text off. */
typedef struct ptd_why_style {
        const char *heading, *alert, *faint, *plain;
} ptd_why_style;

/* Valid UTF-8 in which all names are escaped, for a fixed-width font. The first line says what fired.
 * style may be NULL. */
void ptd_why_print(const ptd_why *why, const ptd_why_style *style, FILE *file);

/* The same as data: one object, which docs/reference/analysis.md describes. */
void ptd_why_json(const ptd_why *why, ptd_json *json, const char *key);
