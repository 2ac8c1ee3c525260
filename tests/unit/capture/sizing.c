#include "daemon/capture/source/sizing.h"
#include "daemon/capture/host/fan-out.h"
#include "daemon/capture/host/system.h"
#include "tests/unit/unit.h"

#define LIKE_PT .switch_ring_divisor = 4, .max_default_bytes = 16 * PTD_MIB

static const ptd_ring_plan two_cpus = { LIKE_PT, .n_cpus = 2 };

static uint64_t choose(const ptd_ring_plan *plan, uint64_t asked, uint64_t budget, uint64_t limit,
                       ptd_error *err) {
        uint64_t size = 0;

        ptd_ring_plan_choose(plan, asked, &(ptd_budget){ .limit_bytes = budget }, limit, &size, err);
        return size;
}

TEST(a_charge_counts_against_every_parent) {
        ptd_budget all = { .limit_bytes = 100 }, own = { .limit_bytes = 60, .parent = &all };

        CHECK_EQUAL(ptd_budget_charge(&own, 61), -EDQUOT);
        CHECK_EQUAL(ptd_budget_charge(&all, 50), 0);
        CHECK_EQUAL(ptd_budget_charge(&own, 51), -EDQUOT);
        CHECK_EQUAL(ptd_budget_charge(&own, 50), 0);
        all.limit_bytes = 10;
        CHECK_EQUAL(ptd_budget_available(&own), 0);
        ptd_budget_refund(&own, 50);
        CHECK(own.used_bytes == 0 && all.used_bytes == 50);
}

TEST(a_start_fits_to_the_page) {
        uint64_t cost = 2 * (PTD_MIB + 256 * PTD_KIB + 256 * PTD_KIB + 3 * PTD_PAGE_BYTES);
        ptd_error err;

        CHECK_EQUAL(choose(&two_cpus, PTD_MIB, cost, 0, &err), PTD_MIB);
        CHECK_EQUAL(choose(&two_cpus, PTD_MIB, cost - PTD_PAGE_BYTES, 0, &err), 0);
        CHECK_EQUAL(err.code, -EDQUOT);
        CHECK_CONTAINS(err.message, "--buffer-size 512K");
}

TEST(a_refusal_names_the_limit_that_was_hit) {
        ptd_error err;

        choose(&two_cpus, PTD_MIB, PTD_GIB, 64 * PTD_KIB, &err);
        CHECK_CONTAINS(err.message, "the recording's limit is 64 KiB; no size would fit");
        choose(&two_cpus, UINT64_C(1) << 63, 256 * PTD_MIB, 0, &err);
        CHECK_CONTAINS(err.message, "--buffer-size 64M");
        choose(&two_cpus, 3 * PTD_MIB, PTD_GIB, 0, &err);
        CHECK_CONTAINS(err.message, "use 2 MiB or 4 MiB");
        choose(&two_cpus, 1024, PTD_GIB, 0, &err);
        CHECK_EQUAL(err.code, -EINVAL);
}

TEST(a_fair_share_leaves_half_of_the_budget) {
        for (size_t n_cpus = 1; n_cpus <= 512; n_cpus *= 2) {
                ptd_ring_plan plan = { LIKE_PT, .n_cpus = n_cpus, .trigger_bytes = 16 * PTD_KIB };
                uint64_t size = choose(&plan, 0, 256 * PTD_MIB, 0, NULL);

                CHECK(size > 0 && ptd_ring_plan_cost(&plan, size) <= 128 * PTD_MIB);
                CHECK(size == 16 * PTD_MIB || ptd_ring_plan_cost(&plan, 2 * size) > 128 * PTD_MIB);
        }
}

TEST(sharing_costs_only_what_is_added) {
        ptd_ring_plan plan = { LIKE_PT, .n_cpus = 2, .joined_bytes = 4 * PTD_MIB };
        uint64_t others = 2 * (256 * PTD_KIB + PTD_MIB + 2 * PTD_PAGE_BYTES);

        CHECK_EQUAL(choose(&plan, 0, others, 0, NULL), 4 * PTD_MIB);
        CHECK_EQUAL(ptd_ring_plan_cost(&plan, 8 * PTD_MIB), others + 2 * PTD_MIB + 8 * PTD_MIB);
}

TEST(a_ring_in_one_piece_is_no_larger_than_the_kernel_can_give) {
        ptd_ring_plan plan = two_cpus;

        CHECK_EQUAL(choose(&plan, 0, PTD_GIB, 0, NULL), 16 * PTD_MIB);
        plan.contiguous = true;
        CHECK_EQUAL(choose(&plan, 0, PTD_GIB, 0, NULL), 4 * PTD_MIB);
}

static uint64_t default_ring(size_t n_cpus, size_t n_allowed, uint64_t memory_bytes) {
        ptd_ring_plan plan = { LIKE_PT, .n_cpus = n_cpus, .n_spare_cpus = n_cpus - n_allowed,
                               .trigger_bytes = 16 * PTD_KIB };

        return choose(&plan, 0, ptd_default_budget_bytes(n_cpus, memory_bytes), 0, NULL);
}

TEST(from_4_to_512_cpus_a_default_ring_outlasts_the_stop) {
        /* Estimates: a busy CPU's rate, and the longest that stopping one CPU's event takes. */
        const uint64_t bytes_per_msec = 166000, stop_usec = 290;

        for (size_t n_cpus = 4; n_cpus <= 512; n_cpus += 4) {
                uint64_t memory = 2 * PTD_GIB * n_cpus, budget = ptd_default_budget_bytes(n_cpus, memory);
                uint64_t ring = default_ring(n_cpus, n_cpus, memory);
                size_t turns = (n_cpus + ptd_fan_out_threads(n_cpus) - 1) / ptd_fan_out_threads(n_cpus);

                CHECK(budget >= 256 * PTD_MIB && budget <= PTD_MAX(memory / 64, 256 * PTD_MIB));
                CHECK(ring >= 4 * PTD_MIB);
                CHECK(10 * turns * stop_usec < 1000 * ring / bytes_per_msec);
        }
}

TEST(a_cpuset_gets_the_memory_of_the_cpus_outside_it) {
        CHECK_EQUAL(default_ring(256, 256, 512 * PTD_GIB), 4 * PTD_MIB);
        CHECK_EQUAL(default_ring(256, 8, 512 * PTD_GIB), 16 * PTD_MIB);
        CHECK_EQUAL(ptd_default_budget_bytes(256, 64 * PTD_GIB), PTD_GIB);
        CHECK_EQUAL(ptd_default_budget_bytes(2, PTD_GIB), 256 * PTD_MIB);
}
