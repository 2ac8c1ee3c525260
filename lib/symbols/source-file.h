/* The reader's own copy of a source file that debug info names. */
#pragma once

#include "lib/symbols/function.h"

/* A bundle chooses the path, and what is shown of it may be passed on, so only what is named like source is
 * read. The path must have its links resolved. */
bool ptd_is_source_name(const char *path);

/* See ptd_symbols_source_text(). realtime_ns is the time of the snapshot, or 0. */
char *ptd_source_file_read_line(const ptd_source_line *source, uint64_t realtime_ns);
/* The same for a whole file. */
char *ptd_source_file_read(const ptd_source_line *source, uint64_t realtime_ns);
