#include "daemon/capture/source/sizing.h"

#include <inttypes.h>

#include "daemon/capture/perf/ring.h"
#include "lib/base/units.h"

#define MAX_BUFFER_BYTES PTD_GIB
/* The largest piece that the kernel's page allocator gives. */
#define MAX_CONTIGUOUS_BYTES (4 * PTD_MIB)
#define MIN_SIDE_RING_BYTES (32 * PTD_KIB)
#define MAX_SIDEBAND_RING_BYTES (256 * PTD_KIB)
/* A process is expected to grow to this many threads. */
#define EXPECTED_THREADS 16

uint64_t ptd_switch_ring_bytes(unsigned divisor, uint64_t buffer_bytes) {
        return PTD_MAX(buffer_bytes / divisor, MIN_SIDE_RING_BYTES);
}

uint64_t ptd_sideband_ring_bytes(uint64_t buffer_bytes) {
        return PTD_MIN(PTD_MAX(buffer_bytes / 4, MIN_SIDE_RING_BYTES), MAX_SIDEBAND_RING_BYTES);
}

/* Of the trace or sample ring and the switch ring of one CPU. */
static uint64_t history_cost(const ptd_ring_plan *plan, uint64_t buffer_bytes, bool spare) {
        uint64_t switches = ptd_switch_ring_bytes(plan->switch_ring_divisor, buffer_bytes);
        uint64_t trace =
                plan->joined_bytes ? buffer_bytes - PTD_MIN(buffer_bytes, plan->joined_bytes) : buffer_bytes;

        if (spare) {
                switches = PTD_MIN(switches, PTD_SPARE_RING_BYTES);
                trace = PTD_MIN(trace, plan->samples ? PTD_SPARE_RING_BYTES : PTD_SPARE_TRACE_BYTES);
        }
        return (plan->joined_bytes ? 1 : 2) * PTD_PAGE_BYTES + trace + switches;
}

uint64_t ptd_ring_plan_cost(const ptd_ring_plan *plan, uint64_t buffer_bytes) {
        uint64_t bytes = plan->n_cpus * (PTD_PAGE_BYTES + ptd_sideband_ring_bytes(buffer_bytes));

        if (plan->trigger_bytes)
                bytes += plan->n_cpus * (PTD_PAGE_BYTES + plan->trigger_bytes);
        if (plan->n_threads)
                return bytes + plan->n_threads * (PTD_PAGE_BYTES + buffer_bytes);
        return bytes + (plan->n_cpus - plan->n_spare_cpus) * history_cost(plan, buffer_bytes, false) +
               plan->n_spare_cpus * history_cost(plan, buffer_bytes, true);
}

/* 0 if none does. */
static uint64_t largest_that_fits(const ptd_ring_plan *plan, uint64_t at_most, uint64_t room) {
        for (uint64_t size = at_most; size >= PTD_PAGE_BYTES; size /= 2)
                if (ptd_ring_plan_cost(plan, size) <= room)
                        return size;
        return 0;
}

/* Half of what is free stays so, for the next recording and for history that is kept when rings reopen. */
static uint64_t fair_share(const ptd_ring_plan *plan, uint64_t free_bytes, uint64_t room) {
        uint64_t at_most = plan->max_default_bytes;
        ptd_ring_plan grown = *plan;

        if (plan->contiguous)
                at_most = PTD_MIN(at_most, MAX_CONTIGUOUS_BYTES);
        if (plan->joined_bytes)
                return largest_that_fits(plan, plan->joined_bytes, room) ?: PTD_PAGE_BYTES;
        if (grown.n_threads)
                grown.n_threads = PTD_MAX(2 * grown.n_threads, EXPECTED_THREADS);
        return largest_that_fits(&grown, at_most, PTD_MIN(free_bytes / 2, room)) ?: PTD_PAGE_BYTES;
}

static int check_size(uint64_t bytes, ptd_error *err) {
        uint64_t below;

        if (bytes < PTD_PAGE_BYTES)
                return ptd_error_set(err, -EINVAL,
                                     "A buffer size must be a power of two of at least 4 KiB, and %" PRIu64
                                     " bytes is less; use --buffer-size 4K or more",
                                     bytes);
        below = UINT64_C(1) << (63 - __builtin_clzll(bytes));
        if (below == bytes)
                return 0;
        below = PTD_MIN(below, MAX_BUFFER_BYTES / 2);
        return ptd_error_set(err, -EINVAL,
                             "A buffer size must be a power of two, and %" PRIu64
                             " bytes is not; use %s or %s",
                             bytes, ptd_format_size(below).text, ptd_format_size(2 * below).text);
}

static int refuse(const ptd_ring_plan *plan, uint64_t size, uint64_t room, bool own_limit, ptd_error *err) {
        uint64_t fitting = largest_that_fits(plan, MAX_BUFFER_BYTES, room);
        size_t count = plan->n_threads ?: plan->n_cpus - plan->n_spare_cpus;
        char remedy[128];

        if (fitting)
                snprintf(remedy, sizeof(remedy), "--buffer-size %" PRIu64 "%c (%s) would fit",
                         fitting / (fitting < PTD_MIB ? PTD_KIB : PTD_MIB), fitting < PTD_MIB ? 'K' : 'M',
                         ptd_format_size(fitting).text);
        else
                snprintf(remedy, sizeof(remedy), "no size would fit, so %s",
                         own_limit ? "raise the limit" : "stop another recording or raise the budget");

        if (size > MAX_BUFFER_BYTES)
                return ptd_error_set(err, -EDQUOT, "A ring of %s is over the budget for one ring; %s",
                                     ptd_format_size(size).text, remedy);
        return ptd_error_set(err, -EDQUOT, "Rings of %s for %zu %s%s need %s in all, but %s %s; %s",
                             ptd_format_size(size).text, count, plan->n_threads ? "thread" : "CPU",
                             count == 1 ? "" : "s", ptd_format_size(ptd_ring_plan_cost(plan, size)).text,
                             own_limit ? "the recording's limit is" : "the budget has room for",
                             ptd_format_size(room).text, remedy);
}

int ptd_ring_plan_choose(const ptd_ring_plan *plan, uint64_t asked_bytes, const ptd_budget *budget,
                         uint64_t limit_bytes, uint64_t *ret, ptd_error *err) {
        uint64_t free_bytes = ptd_budget_available(budget);
        bool own_limit = limit_bytes && limit_bytes < free_bytes;
        uint64_t room = own_limit ? limit_bytes : free_bytes;
        uint64_t size = asked_bytes ?: fair_share(plan, free_bytes, room);
        int r = check_size(size, err);

        if (r < 0)
                return r;
        if (size > MAX_BUFFER_BYTES || ptd_ring_plan_cost(plan, size) > room)
                return refuse(plan, size, room, own_limit, err);
        *ret = size;
        return 0;
}
