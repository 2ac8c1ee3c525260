#include "lib/analysis/why/why.h"
#include "tests/unit/analysis/fixture.h"

static const char *summary(const fixture_sample *samples, size_t count) {
        static char text[4096];
        PTD_AUTO(fixture_close) fixture f = fixture_open(samples, count, (ptd_window){ 0 });
        PTD_AUTO(ptd_fclosep) FILE *file = fmemopen(text, sizeof(text), "w");
        PTD_AUTO(ptd_why_freep) ptd_why *why = NULL;

        REQUIRE(ptd_why_new(f.analysis, NULL, (ptd_window){ 0 }, &why, NULL) == 0);
        ptd_why_print(why, NULL, file);
        return text;
}

TEST(samples_show_a_spin_and_its_stack) {
        fixture_sample samples[10];
        const char *text;

        for (size_t i = 0; i < PTD_ELEMENTS(samples); i++)
                samples[i] = (fixture_sample){ (i + 1) * FIXTURE_PERIOD_NS,
                                               { AT(toy_spin, i % 3 * 3), AT(toy_method, 9) } };
        text = summary(samples, PTD_ELEMENTS(samples));
        CHECK_CONTAINS(text, "spinning in toy_spin");
        CHECK_CONTAINS(text, "its last 10 samples in 9.00 us");
        CHECK_CONTAINS(text, "toy::method(int)");
}

TEST(a_thread_without_samples_is_said_to_have_none) {
        CHECK_CONTAINS(summary(NULL, 0), "The thread has no samples.");
}
