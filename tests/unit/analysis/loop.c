#include "lib/analysis/why/tail.h"
#include "lib/base/pages.h"
#include "tests/unit/analysis/fixture.h"

/* A tail of 3,000 instructions whose newest ones go round the loop. */
static ptd_loop loop_of(const char *code, size_t looping) {
        PTD_AUTO(fixture_close) fixture f = fixture_open(NULL, 0, (ptd_window){ 0 });
        PTD_AUTO(ptd_tail_clear)
        ptd_tail tail = { .items = ptd_pages_new(3000 * sizeof(ptd_item), 0), .count = 3000 };

        REQUIRE(tail.items);
        for (size_t i = 0; i < tail.count; i++)
                tail.items[i] =
                        (ptd_item){ .address = i < looping ? AT(code, i % 3 * 3) : i, .time_ns = 9000 - i };
        return ptd_tail_loop(&tail, f.analysis, f.thread);
}

TEST(a_loop_on_one_address_spins) {
        ptd_loop loop = loop_of(toy_spin, 2400);

        CHECK(loop.spinning && !loop.longer);
        CHECK(loop.size == 3 && loop.turns == 800 && loop.duration_ns == 2399);
}

TEST(a_loop_through_memory_does_not) {
        ptd_loop loop = loop_of(toy_copy, 3000);

        CHECK(!loop.spinning && loop.longer && loop.size == 3);
}

TEST(a_short_loop_is_none) {
        CHECK_EQUAL(loop_of(toy_spin, 1500).size, 0);
        CHECK_EQUAL(loop_of(toy_spin, 30).size, 0);
}
