/* The records that "perf record -z" compressed. */
#pragma once

#include "lib/base/blob.h"
#include "lib/convert/import/bytes.h"

/* parts make one Zstandard stream, in which a record may begin in one part and end in the next. Damage ends
 * the output early, and *ret_damaged is then the part that has it, or else NULL. */
int ptd_perf_decompress(const ptd_bytes *parts, size_t n_parts, ptd_blob *ret, const ptd_bytes **ret_damaged,
                        ptd_error *err);
