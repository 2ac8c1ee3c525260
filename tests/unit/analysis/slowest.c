#include "lib/analysis/stack/slowest.h"
#include "tests/unit/analysis/fixture.h"

TEST(runs_of_samples_are_ranked) {
        const char *runs = "bb.bbbbb.b.bbb.bb.";
        PTD_AUTO(ptd_slowest_clear) ptd_slowest slowest = { .name = "toy_b" };
        PTD_AUTO(fixture_close) fixture f = { 0 };
        fixture_sample samples[32];

        for (size_t i = 0; runs[i]; i++)
                samples[i] = (fixture_sample){ (i + 1) * FIXTURE_PERIOD_NS,
                                               { AT(runs[i] == 'b' ? toy_b : toy_c, 4), AT(toy_a, 9) } };
        f = fixture_open(samples, strlen(runs), (ptd_window){ 0 });

        CHECK_EQUAL(ptd_slowest_add_thread(&slowest, f.analysis, f.thread, (ptd_window){ 0 }, NULL), 0);
        REQUIRE(slowest.count == 5);
        CHECK_EQUAL(slowest.slowest.call.samples, 5);
        CHECK_EQUAL(ptd_slowest_median(&slowest)->call.samples, 2);
}
