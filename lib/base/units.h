/* Numbers, sizes and durations as people type and read them. */
#pragma once

#include "lib/base/macro.h"

/* Parsers ignore letter case and surrounding blanks, and return -EINVAL or -ERANGE. */

/* Decimal, or hexadecimal after 0x. */
int ptd_parse_u64(const char *text, uint64_t *ret);
/* "4096", "64K", "4 MiB", "1.5g". K, KB and KiB all mean 1024. */
int ptd_parse_size(const char *text, uint64_t *ret_bytes);
/* "250ns", "1.5 ms", "10s", "5min", "2h", "7d". Only 0 may go without a unit. */
int ptd_parse_duration(const char *text, uint64_t *ret_ns);
/* yes, no, true, false, on, off, 1, 0. */
int ptd_parse_bool(const char *text, bool *ret);

/* Returned by value, so that ptd_format_size(n).text can be an argument of printf(). */
typedef struct ptd_quantity {
        char text[32];
} ptd_quantity;

ptd_quantity ptd_format_size(uint64_t bytes);  /* "4 MiB", "1.5 GiB" */
ptd_quantity ptd_format_duration(uint64_t ns); /* "870 ns", "1.25 ms", "3.50 s" */
ptd_quantity ptd_format_clock(uint64_t ns);    /* a clock's reading, in seconds: "81.000250000" */
ptd_quantity ptd_format_count(uint64_t count); /* "1,234,567" */

/* The time on a clock such as CLOCK_MONOTONIC. */
uint64_t ptd_now_ns(int clock);
