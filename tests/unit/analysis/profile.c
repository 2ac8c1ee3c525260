#include "lib/analysis/stack/profile.h"
#include "tests/unit/analysis/fixture.h"

TEST(a_recursion_counts_once_in_the_total) {
        const fixture_sample samples[] = {
                { 1000, { AT(toy_b, 4), AT(toy_b, 9), AT(toy_a, 9) } },
                { 2000, { AT(toy_c, 4), AT(toy_b, 9), AT(toy_a, 9) } },
                { 3000, { AT(toy_a, 4) } },
        };
        PTD_AUTO(fixture_close) fixture f = fixture_open(samples, 3, (ptd_window){ 0 });
        PTD_AUTO(ptd_profile_clear) ptd_profile profile = { 0 };
        const ptd_profile_row *a, *b;

        REQUIRE(ptd_profile_add_thread(&profile, f.analysis, f.thread, (ptd_window){ 0 }, NULL) == 0);
        a = &profile.rows[fixture_locate(&f, AT(toy_a, 0)).function->id];
        b = &profile.rows[fixture_locate(&f, AT(toy_b, 0)).function->id];
        CHECK(a->self.count == 1 && a->total.count == 3 && a->total.time_ns == 3000);
        CHECK(b->self.count == 1 && b->total.count == 2 && b->self.time_ns == 1000 && b->calls == 0);
        CHECK(profile.all.count == 3 && profile.all.time_ns == 3000);
}
