/* The two forms of info's output. */
#pragma once

#include "lib/analysis/history/counts.h"

int ctl_info_print_text(const ptd_counts *info, ptd_error *err);
int ctl_info_print_json(const ptd_counts *info, ptd_error *err);

static inline double ctl_ratio(uint64_t part, uint64_t whole) {
        return whole > 0 ? (double) part / whole : 0;
}
