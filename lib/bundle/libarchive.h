/* libarchive, loaded on demand: with all that it links, it would slow every start of ptctl. */
#pragma once

#include <archive.h>
#include <archive_entry.h>

#include "lib/base/error.h"

/* clang-format off */
#define LIBARCHIVE_FUNCTIONS(X) \
        X(entry_clear) X(entry_filetype) X(entry_free) X(entry_hardlink) X(entry_new) X(entry_pathname) \
        X(entry_set_mode) X(entry_set_mtime) X(entry_set_pathname) X(entry_set_size) X(entry_size) \
        X(error_string) X(filter_code) X(free) \
        X(read_data) X(read_data_into_fd) X(read_new) X(read_next_header) X(read_open_fd) X(read_open_memory) \
        X(read_support_filter_lz4) X(read_support_filter_xz) X(read_support_filter_zstd) \
        X(read_support_format_raw) X(read_support_format_tar) \
        X(write_add_filter_zstd) X(write_close) X(write_data) X(write_header) X(write_new) X(write_open_fd) \
        X(write_set_format_pax_restricted)
/* clang-format on */

/* archive_read_new() is the member read_new, and so on. */
typedef struct ptd_libarchive {
#define DECLARE(name) __typeof__(archive_##name) *name;
        LIBARCHIVE_FUNCTIONS(DECLARE)
#undef DECLARE
} ptd_libarchive;

/* The library stays loaded. */
int ptd_libarchive_load(ptd_libarchive *ret, ptd_error *err);
