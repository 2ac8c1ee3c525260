#include "tests/unit/analysis/fixture.h"

TEST(longjmp_unwinds_to_the_function_that_it_lands_in) {
        CHECK_STRING(FOLLOW(CALL(AT(toy_a, 4), AT(toy_b, 0)), CALL(AT(toy_b, 4), AT(toy_longjmp, 0)),
                            JUMP(AT(toy_longjmp, 4), AT(toy_a, 20)), CALL(AT(toy_a, 20), AT(toy_c, 0))),
                     "a(b(longjmp())c())");
}

TEST(longjmp_reveals_a_frame_from_before_the_history) {
        CHECK_STRING(FOLLOW(CALL(AT(toy_b, 4), AT(toy_longjmp, 0)), JUMP(AT(toy_longjmp, 4), AT(toy_a, 20))),
                     "b(longjmp())^a()");
}

TEST(a_return_may_skip_frames) {
        CHECK_STRING(FOLLOW(CALL(AT(toy_a, 4), AT(toy_b, 0)), CALL(AT(toy_b, 4), AT(toy_c, 0)),
                            RETURN(AT(toy_c, 4), AT(toy_a, 9)), CALL(AT(toy_a, 9), AT(toy_d, 0))),
                     "a(b(c())d())");
}

TEST(a_hand_written_switch_parks_and_resumes_a_stack) {
        CHECK_STRING(FOLLOW(CALL(AT(toy_a, 4), AT(toy_b, 0)), CALL(AT(toy_b, 4), AT(toy_d, 0)),
                            RETURN(AT(toy_d, 4), AT(toy_c, 0)), CALL(AT(toy_c, 4), AT(toy_d, 0)),
                            RETURN(AT(toy_d, 4), AT(toy_b, 9))),
                     "a(b(d()))c(d())a(b())");
}

TEST(a_coroutine_from_before_the_history_borrows_no_stack) {
        CHECK_STRING(FOLLOW(CALL(AT(toy_a, 4), AT(toy_b, 0)), CALL(AT(toy_b, 4), AT(toy_swapcontext, 0)),
                            RETURN(AT(toy_swapcontext, 4), AT(toy_b, 9)),
                            RETURN(AT(toy_b, 9), AT(toy_c, 9))),
                     "a(b(swapcontext()))b()^c()");
}
