#include "lib/convert/import/crystal.h"
#include "tests/unit/unit.h"

/* The ratio in sixths that a stream with this many TMA packets reveals, or 0. */
static uint64_t revealed(uint64_t numerator, uint64_t denominator, unsigned count) {
        uint8_t packets[256], *at = mempcpy(packets, PTD_PSB, PTD_PSB_SIZE);
        ptd_cpu cpu = { 0 };
        ptd_bundle bundle = { .cpus = &cpu, .n_cpus = 1 };
        uint64_t seed = numerator, crystal = 1;

        for (unsigned i = 0; i < count; i++) {
                uint64_t fast_counter = unit_random(&seed) % (numerator / denominator), tsc, tma;

                crystal += unit_random(&seed) % 10000000;
                tsc = (crystal * numerator / denominator + 12345 + fast_counter) << 8 | 0x19;
                tma = fast_counter << 40 | (crystal & 0xffff) << 16 | 0x7302;
                at = mempcpy(mempcpy(at, &tsc, 8), &tma, 7);
        }
        cpu.stream.packets =
                (ptd_blob){ .storage = PTD_BLOB_BORROWED, .data = packets, .size = at - packets };
        if (!ptd_crystal_find_ratio(&bundle))
                return 0;
        return 6 * bundle.timing.tsc_ctc_numerator / bundle.timing.tsc_ctc_denominator;
}

TEST(a_stream_reveals_its_ratio) {
        CHECK_EQUAL(revealed(308, 2, 4), 924);
        CHECK_EQUAL(revealed(125, 2, 4), 375);
        CHECK_EQUAL(revealed(250, 3, 10), 500);
}

TEST(nothing_is_guessed) {
        CHECK_EQUAL(revealed(308, 2, 2), 0);
        CHECK_EQUAL(revealed(701, 7, 10), 0);
}
