#include "daemon/recording/known-crashes.h"
#include "tests/unit/unit.h"

/* Each letter is a word that points into code, at its own slot. A blank is any other word. */
static uint64_t sign(ptd_known_crashes *known, const char *stack) {
        ptd_crash_shape shape = { .end = 1, .n_callers = 3 };

        for (uint32_t slot = 0; stack[slot]; slot++)
                if (stack[slot] != ' ')
                        shape.words[shape.n_words++] = (ptd_code_word){ 100 + slot, slot, stack[slot] };
        return ptd_known_crashes_sign(known, &shape);
}

static ptd_known_crashes *know(uint64_t *ret_signature, const char *stack, size_t n_unwound, bool whole) {
        static const uint64_t addresses[] = { 100, 103, 105 };
        ptd_known_crashes *known = calloc(1, sizeof(*known));

        REQUIRE(known);
        *ret_signature = sign(known, stack);
        ptd_known_crashes_learn(known, *ret_signature, addresses, n_unwound, whole);
        return known;
}

TEST(only_return_addresses_tell_crashes_apart_once_they_are_known) {
        uint64_t first;
        PTD_AUTO(ptd_freep) ptd_known_crashes *known = know(&first, "AxyB Cz", 3, true);

        CHECK(sign(known, "A  BqC") == first);
        CHECK(sign(known, "AyxB Cw") == first);
        CHECK(sign(known, "AxyB Dz") != first);
        CHECK(sign(known, "AxyB Dz") == sign(known, "AxyB Dz"));
        CHECK(sign(known, "AxyB Ez") != sign(known, "AxyB Dz"));
}

TEST(past_the_end_of_the_unwinding_every_word_counts) {
        uint64_t first;
        PTD_AUTO(ptd_freep) ptd_known_crashes *known = know(&first, "AxyB C", 2, false);

        CHECK(sign(known, "A  B C") == first);
        CHECK(sign(known, "A  B D") != first);
}

TEST(a_crash_that_keeps_coming_outlasts_many_others) {
        uint64_t first;
        PTD_AUTO(ptd_freep) ptd_known_crashes *known = know(&first, "AxyB C", 3, true);

        for (int i = 0; i < 2 * PTD_KNOWN_CRASHES; i++) {
                CHECK(sign(known, (char[]){ (char) ('a' + i % 16), (char) ('a' + i / 16), 0 }) != first);
                CHECK(sign(known, "A  B C") == first);
        }
}
