/* Presenting results: on stdout, as suits a terminal, a pipe or --json. */
#pragma once

#include "lib/base/json.h"

typedef enum ctl_colour {
        CTL_PLAIN,
        CTL_BOLD,
        CTL_DIM,
        CTL_RED,
        CTL_GREEN,
        CTL_YELLOW,
        CTL_CYAN,
} ctl_colour;

/* The escape sequence, or "" where colour is unwanted. */
const char *ctl_paint(ctl_colour colour);

/* Sends stdout through $PAGER if it is a terminal, unless --json or --no-pager was given. */
void ctl_page(void);

/* Sends stdout to a file, for -o. It appears only if the verb succeeds. NULL and "-" leave stdout alone. */
int ctl_redirect(const char *path, ptd_error *err);

/* Flushes stdout and waits for the pager. main() calls it. */
int ctl_output_finish(bool succeeded, ptd_error *err);

/* One line on stderr, escaped. */
void ctl_warn(const char *format, ...) PTD_PRINTF(1, 2);

/* Shows progress on stderr if that is a terminal and the work is slow. Fits ptd_trace_options. */
void ctl_progress(uint64_t done, uint64_t total, void *userdata);

/* ptd_json_finish(), with a message. */
int ctl_json_finish(ptd_json *json, ptd_error *err);

/* A table on stdout. A heading that starts with '>' is that of a right-aligned column. Like a JSON writer,
 * a table may be NULL and remembers failures until it is printed. */
typedef struct ctl_table ctl_table;

ctl_table *ctl_table_new(const char *const headings[]); /* ended by NULL */
/* Fills the next cell, row by row. The text is escaped. */
void ctl_table_cell(ctl_table *table, const char *format, ...) PTD_PRINTF(2, 3);
int ctl_table_print(ctl_table *table, ptd_error *err);
void ctl_table_free(ctl_table *table);
PTD_DEFINE_CLEANUP(ctl_table, ctl_table_free)
