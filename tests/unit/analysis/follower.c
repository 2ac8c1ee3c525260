#include "tests/unit/analysis/fixture.h"

TEST(calls_nest_and_tail_calls_do_not) {
        CHECK_STRING(FOLLOW(CALL(AT(toy_a, 4), AT(toy_b, 0)), JUMP(AT(toy_b, 4), AT(toy_c, 0)),
                            RETURN(AT(toy_c, 4), AT(toy_a, 9))),
                     "a(b()c())");
}

TEST(a_cold_part_is_no_call) {
        CHECK_STRING(FOLLOW(JUMP(AT(toy_a, 4), AT(toy_a_cold, 0)), CALL(AT(toy_a_cold, 4), AT(toy_b, 0))),
                     "a(b())");
}

TEST(a_call_of_the_next_instruction_is_no_call) {
        CHECK_STRING(FOLLOW(CALL(AT(toy_a, 4), AT(toy_a, 9)), RETURN(AT(toy_a, 12), AT(toy_b, 8))),
                     "a()^b()");
}

TEST(a_gap_ends_every_call) {
        CHECK_STRING(FOLLOW(CALL(AT(toy_a, 4), AT(toy_b, 0)),
                            { .kind = PTD_ITEM_EVENT, .event = PTD_EVENT_OVERFLOW },
                            RETURN(AT(toy_b, 4), AT(toy_a, 9))),
                     "a(b())|b()^a()");
}

TEST(an_interrupt_before_a_first_instruction_is_no_signal) {
        CHECK_STRING(FOLLOW(CALL(AT(toy_a, 4), AT(toy_b, 0)),
                            { .kind = PTD_ITEM_EVENT,
                              .event = PTD_EVENT_DISABLED_HARDWARE,
                              .address = AT(toy_b, 0) },
                            PLAIN(AT(toy_b, 0))),
                     "a(b())");
}

TEST(one_signal_follows_another_and_the_system_call_restarts) {
        CHECK_STRING(FOLLOW(SYSCALL(AT(toy_a, 4)), RETURN(AT(toy_b, 0), AT(toy_d, 0)), SYSCALL(AT(toy_d, 7)),
                            RETURN(AT(toy_c, 0), AT(toy_d, 0)), SYSCALL(AT(toy_d, 7)),
                            SYSCALL(AT(toy_a, 4))),
                     "a(b()c())");
}

TEST(a_history_that_starts_in_a_handler_reveals_what_it_interrupted) {
        CHECK_STRING(FOLLOW(RETURN(AT(toy_b, 4), AT(toy_d, 0)), SYSCALL(AT(toy_d, 7)), PLAIN(AT(toy_a, 4))),
                     "b()^d()^a()");
}

TEST(a_goroutine_that_meets_no_scheduler_keeps_its_stack) {
        CHECK_STRING(FOLLOW(CALL(AT(toy_a, 4), AT(toy_b, 0)), CALL(AT(toy_b, 4), AT(toy_mcall, 0)),
                            CALL(AT(toy_mcall, 4), AT(toy_gogo, 0)), JUMP(AT(toy_gogo, 4), AT(toy_b, 9)),
                            CALL(AT(toy_b, 9), AT(toy_c, 0))),
                     "a(b(runtime.mcall(gogo())c()))");
}

TEST(a_recovered_panic_unwinds_to_the_function_that_deferred) {
        CHECK_STRING(FOLLOW(CALL(AT(toy_a, 4), AT(toy_b, 0)), CALL(AT(toy_b, 4), AT(toy_mcall, 0)),
                            CALL(AT(toy_mcall, 4), AT(toy_gogo, 0)), JUMP(AT(toy_gogo, 4), AT(toy_a, 20)),
                            CALL(AT(toy_a, 20), AT(toy_c, 0))),
                     "a(b(runtime.mcall(gogo()))c())");
}

static int note_depth(const ptd_stack *stack, PTD_UNUSED const ptd_step *step, void *userdata) {
        size_t *deepest = userdata;

        *deepest = PTD_MAX(*deepest, stack->n_frames);
        return 0;
}

TEST(handlers_that_never_return_do_not_grow_the_stack_without_end) {
        PTD_AUTO(fixture_close) fixture f = fixture_open(NULL, 0, (ptd_window){ 0 });
        PTD_AUTO(ptd_follower_clear) ptd_follower follower = { .places = &f.analysis->places };
        size_t deepest = 0;

        REQUIRE(ptd_stack_init(&follower.stack, (ptd_window){ 0 }, note_depth, &deepest) == 0);
        REQUIRE(ptd_places_begin(follower.places, ptd_thread_process(f.thread)) == 0);
        for (int i = 0; i < PTD_STACK_MAX_FRAMES + 10; i++)
                ptd_follower_feed(&(ptd_item) SYSCALL(AT(toy_a, 0)), 1, &follower);
        CHECK_EQUAL(deepest, PTD_STACK_MAX_FRAMES);
        CHECK_EQUAL(follower.stack.n_frames, 10);
}

static int check_balance(const ptd_stack *stack, const ptd_step *step, void *userdata) {
        int *open = userdata;

        *open += (step->kind == PTD_STEP_ENTER || step->kind == PTD_STEP_REVEAL) -
                 (step->kind == PTD_STEP_LEAVE);
        if (step->kind == PTD_STEP_STRETCH || (step->kind == PTD_STEP_GAP && stack->n_incomplete == 0))
                return *open != 0;
        if (step->kind == PTD_STEP_REVEAL)
                return *open != 1;
        return *open != (int) stack->depth;
}

TEST(any_items_give_balanced_steps) {
        const char *const functions[] = { toy_a, toy_a_cold, toy_b, toy_longjmp, toy_swapcontext, NULL };
        PTD_AUTO(fixture_close) fixture f = fixture_open(NULL, 0, (ptd_window){ 0 });
        PTD_AUTO(ptd_follower_clear) ptd_follower follower = { .places = &f.analysis->places };
        uint64_t seed = 1;
        int open = 0;

        REQUIRE(ptd_stack_init(&follower.stack, (ptd_window){ 0 }, check_balance, &open) == 0);
        REQUIRE(ptd_places_begin(follower.places, ptd_thread_process(f.thread)) == 0);
        for (int i = 0; i < 100000 && follower.stack.result == 0; i++) {
                ptd_item item = { .length = 5, .indirect = true };

                item.address = AT(functions[unit_random(&seed) % 6], unit_random(&seed) % 3 * 5);
                item.target = AT(functions[unit_random(&seed) % 6], unit_random(&seed) % 3 * 5);
                item.flow = unit_random(&seed) % (PTD_FLOW_FAR_JUMP + 1);
                if (unit_random(&seed) % 16 == 0) {
                        item.kind = PTD_ITEM_EVENT;
                        item.event = unit_random(&seed) % PTD_EVENT_COUNT;
                }
                if (unit_random(&seed) % 16 == 0)
                        item = (ptd_item){ .kind = PTD_ITEM_ERROR,
                                           .address = item.address,
                                           .cause = "",
                                           .contained = true };
                ptd_follower_feed(&item, 1, &follower);
        }
        CHECK_EQUAL(follower.stack.result, 0);
}
