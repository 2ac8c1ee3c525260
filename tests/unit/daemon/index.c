/* The index against sums that are made from scratch, and the rate limits. */
#include "daemon/store/index.h"
#include "daemon/recording/signature.h"
#include "tests/unit/unit.h"

#define N_FILES 6
#define SECOND PTD_NS_PER_SEC

static void add_random(ptd_store_index *index, uint64_t inode, unsigned *seed) {
        static const char *const labels[] = { "{\"recording\":\"a\"}", "{\"recording\":\"b\"}" };
        PTD_AUTO(ptd_store_entry_clear) ptd_store_entry entry = { .inode = inode };
        ptd_footprint footprint = { .own_bytes = rand_r(seed) % 100 };

        entry.time_ns = rand_r(seed) % 50;
        entry.signature = rand_r(seed) % 3;
        entry.keep = rand_r(seed) % 5 == 0;
        REQUIRE(ptd_json_parse(labels[rand_r(seed) % 2], &entry.label, NULL) == 0);
        for (int i = rand_r(seed) % 3; i > 0; i--) {
                uint64_t file = rand_r(seed) % N_FILES;

                REQUIRE(ptd_footprint_add_shared(&footprint, file, 1000 << file) == 0);
        }
        REQUIRE(ptd_store_index_add(index, &entry, &footprint));
}

static ptd_prune_rank expected_rank(const ptd_store_index *index, const ptd_indexed *bundle) {
        bool passed = false, older = false, newer = false;
        const ptd_indexed *other;

        TAILQ_FOREACH(other, &index->all, by_time)
                if (other == bundle)
                        passed = true;
                else if (other->account == bundle->account && other->signature == bundle->signature &&
                         bundle->signature)
                        *(passed ? &newer : &older) = true;
        return !newer ? PTD_RANK_NEWEST : older ? PTD_RANK_REPEAT : PTD_RANK_FIRST;
}

static void check_sums(const ptd_store_index *index) {
        uint64_t own[2] = { 0 }, files[2] = { 0 }, repeat_bytes = 0; /* of kept and prunable ones */
        const ptd_indexed *bundle;

        TAILQ_FOREACH(bundle, &index->all, by_time) {
                own[!!bundle->account] += bundle->footprint.own_bytes;
                PTD_FOREACH(file, bundle->footprint.shared, bundle->footprint.n_shared)
                        files[!!bundle->account] |= 1 << file->inode;
                REQUIRE(!bundle->account || bundle->rank == expected_rank(index, bundle));
                if (bundle->account && bundle->rank == PTD_RANK_REPEAT)
                        repeat_bytes += bundle->footprint.own_bytes;
        }
        REQUIRE(index->total_bytes == own[0] + own[1] + 1000 * (files[0] | files[1]));
        REQUIRE(index->prunable_bytes == own[1] + 1000 * files[1]);
        REQUIRE(index->reclaimable_bytes == own[1] + 1000 * (files[1] & ~files[0]));
        REQUIRE(index->repeat_bytes == repeat_bytes);
}

TEST(sums_and_ranks_hold_through_any_order_of_changes) {
        PTD_AUTO(ptd_store_index_clear) ptd_store_index index;
        unsigned seed = 1;

        ptd_store_index_init(&index);
        for (int step = 0; step < 2000; step++) {
                uint64_t inode = rand_r(&seed) % 24;
                ptd_indexed *bundle = ptd_map_get(&index.by_inode, inode);

                if (bundle)
                        ptd_store_index_remove(&index, bundle);
                else
                        add_random(&index, inode, &seed);
                check_sums(&index);
        }
}

static int allowed(ptd_trigger_limits *limits, uint64_t signature, uint64_t step, uint64_t now_ns) {
        int count = 0;

        for (int i = 0; i < 100; i++)
                count += ptd_trigger_limits_allow(limits, signature + i * step, 5, 60 * SECOND, now_ns + i);
        return count;
}

TEST(each_signature_has_its_own_burst_and_repeats_crowd_out_no_first) {
        ptd_trigger_limits limits = { 0 };
        int total = 0;

        CHECK_EQUAL(allowed(&limits, 1, 0, SECOND), 5);
        CHECK_EQUAL(allowed(&limits, 2, 0, SECOND), 5);
        CHECK_EQUAL(allowed(&limits, 1, 0, 30 * SECOND), 0);
        for (uint64_t signature = 3; signature <= 30; signature++)
                total += allowed(&limits, signature, 0, 31 * SECOND);
        CHECK_EQUAL(10 + total, 30 + 50);
        CHECK_EQUAL(allowed(&limits, 1000, 1, 32 * SECOND), 50 - 30);
        CHECK_EQUAL(allowed(&limits, 1, 0, 62 * SECOND), 5);
}

TEST(numbers_in_a_reason_make_no_new_signature) {
        uint64_t slow =
                ptd_trigger_signature(&(ptd_trigger_record){ PTD_TRIGGER_PROGRAM, .reason = "took 512 ms" });

        CHECK(ptd_trigger_signature(&(ptd_trigger_record){ PTD_TRIGGER_PROGRAM, .reason = "took 7 ms" }) ==
              slow);
        CHECK(ptd_trigger_signature(&(ptd_trigger_record){ PTD_TRIGGER_PROGRAM, .reason = "gave up" }) !=
              slow);
}
