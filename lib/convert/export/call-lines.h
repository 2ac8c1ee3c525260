/* The source lines that each of a thread's last calls ran, for the page. */
#pragma once

#include "lib/base/json.h"
#include "lib/convert/export/slices.h"

/* For a call that is not on the page. */
#define PTD_NO_SLICE UINT32_MAX

typedef struct ptd_call_lines ptd_call_lines;

/* NULL if memory is short. */
ptd_call_lines *ptd_call_lines_new(const ptd_export *export);
void ptd_call_lines_free(ptd_call_lines *lines);
PTD_DEFINE_CLEANUP(ptd_call_lines, ptd_call_lines_free)

/* Turns to a thread, and reads at most so many of its last instructions. Its calls then follow, in order. */
int ptd_call_lines_begin_thread(ptd_call_lines *lines, ptd_thread *thread, size_t max_instructions,
                                ptd_error *err);
/* If not, calls that end before this item need not be told. */
bool ptd_call_lines_wait_before(const ptd_call_lines *lines, uint64_t end_id);
int ptd_call_lines_enter(ptd_call_lines *lines, const ptd_call *call, uint32_t slice);
int ptd_call_lines_leave(ptd_call_lines *lines, const ptd_call *call);

/* The thread's pairs of a slice and a line, whose numbers start at 1. A slice's last pair has the line that
 * ran last, and a line of 0 says that the call began before the instructions that were read. */
size_t ptd_call_lines_pairs(const ptd_call_lines *lines, const uint64_t **ret);

/* Writes the members "lines" and "files", for all threads. A file's text is there only near the lines that
 * ran, and only if the symbols quote sources. */
void ptd_call_lines_describe(const ptd_call_lines *lines, ptd_json *json);
