/* The crash that the targets for lib/debug work on: tests/cli/bundle-v1, which stops at a store through a
 * null pointer. The seed corpus/core/crash is a made-up core dump that fits it. */
#pragma once

#include "lib/debug/core/dump.h"
#include "tests/fuzz/fuzz.h"

#define FUZZ_CORE FUZZ_SOURCE "/tests/fuzz/corpus/core/crash"

/* Opened once, and never freed. */
static inline ptd_analysis *fuzz_analysis(void) {
        static ptd_analysis *analysis;
        static ptd_trace *trace;

        setenv("PTD_DEBUG_PATH", "", 1);
        unsetenv("DEBUGINFOD_URLS");
        if (!trace && (ptd_trace_open(FUZZ_SOURCE "/tests/cli/bundle-v1", NULL, &trace, NULL) < 0 ||
                       ptd_analysis_new(trace, &analysis, NULL) < 0))
                abort();
        return analysis;
}
