/* The options of "ptd-truth bundle". settings.c says what each does. */
#pragma once

#include "tests/truth/tool/tool.h"

typedef struct bundle_settings {
        const char *output, *missing, *hidden;
        uint64_t cpus, per_thread, pinned, slice, interrupts, seed;
        uint64_t psb_period, no_tsc, no_mtc, mtc_period, cyc, no_return_compression;
        uint64_t habits, pop_returns, tsc_slip, drop_mtc, tsc_offset, early_tnt;
        uint64_t long_tnt, deferred_tip, pad, tsc, model;
        uint64_t ring, first_ring, switch_ring, overflow, pause, clock_back;
        uint64_t limit, repeat, threads, shift, counts_only;
} bundle_settings;

extern bundle_settings settings;

/* Leaves optind at the first log. */
void settings_parse(int argc, char **argv);
