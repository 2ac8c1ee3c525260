#include "lib/analysis/stack/call-buffer.h"
#include "lib/analysis/stack/paired-block.h"
#include "tests/unit/analysis/fixture.h"

#define N_ITEMS 20000

/* Sums that do not depend on the order, since a walk has a call whole at its end and a buffer at its start.
 */
typedef struct tally {
        ptd_call_buffer *buffer;
        uint64_t walked, played;
        uint64_t order; /* this one does, and covers the depths */
        size_t n_played;
} tally;

static uint64_t mix(uint64_t hash, const uint64_t *values, size_t count) {
        PTD_FOREACH(value, values, count)
                hash = (hash ^ hash >> 31 ^ *value) * UINT64_C(0x9e3779b97f4a7c15);
        return hash;
}

static uint64_t hash_call(const ptd_call *call) {
        const uint64_t values[] = { call->function->id, call->call_site, call->first_id,
                                    call->last_id,      call->start_ns,  call->end_ns,
                                    call->instructions, call->start,     call->end };

        return mix(0, values, PTD_ELEMENTS(values));
}

static int record(const ptd_stack *stack, const ptd_step *step, void *userdata) {
        tally *t = userdata;

        if (step->kind == PTD_STEP_LEAVE)
                t->walked += hash_call(step->call);
        return ptd_call_buffer_record(stack, step, t->buffer);
}

static int play(const ptd_call_event *event, void *userdata) {
        tally *t = userdata;
        const uint64_t values[] = { event->kind, event->depth, event->time_ns, event->position };

        t->order = mix(t->order, values, PTD_ELEMENTS(values));
        t->played += event->call ? hash_call(event->call) : 0;
        t->n_played++;
        return 0;
}

static uint64_t random_distance(uint64_t *seed) {
        return unit_random(seed) % (unit_random(seed) % 50 == 0 ? 200000 : 100);
}

static void walk(const fixture *f, tally *t) {
        const char *const functions[] = { toy_a, toy_b, toy_c, toy_longjmp };
        PTD_AUTO(ptd_follower_clear) ptd_follower follower = { .places = &f->analysis->places };
        ptd_stack *stack = &follower.stack;
        uint64_t seed = 1, id = 0, time_ns = 0;

        REQUIRE(ptd_stack_init(stack, (ptd_window){ 0 }, record, t) == 0);
        REQUIRE(ptd_places_begin(follower.places, ptd_thread_process(f->thread)) == 0);
        t->walked = 0;

        for (int i = 0; i < N_ITEMS; i++) {
                const ptd_frame *top = stack->n_frames > 0 ? ptd_stack_top(stack) : NULL;
                uint64_t here = top ? top->code_start + 4 : AT(toy_a, 4), way = unit_random(&seed) % 200;
                uint64_t other = AT(functions[unit_random(&seed) % PTD_ELEMENTS(functions)], 0);
                ptd_item item = CALL(here, other);

                if (way == 0)
                        item = (ptd_item){ .kind = PTD_ITEM_EVENT, .event = PTD_EVENT_OVERFLOW };
                else if (way < 10)
                        item = (ptd_item) JUMP(here, other + way % 2);
                else if (way < 105)
                        item = (ptd_item) RETURN(here, top && top->return_address ? top->return_address
                                                                                  : other + 9);
                item.id = id += 1 + random_distance(&seed);
                item.time_ns = time_ns += i < 20 ? 0 : random_distance(&seed);
                item.instructions = 1 + random_distance(&seed);
                ptd_follower_feed(&item, 1, &follower);
        }
        ptd_stack_end_stretch(stack, PTD_END_OPEN);
        CHECK_EQUAL(stack->result, 0);
}

static tally run_buffer(const fixture *f, size_t size_bytes, bool overruns) {
        tally t = { .buffer = ptd_call_buffer_new(size_bytes) }, again = { 0 };

        REQUIRE(t.buffer);
        ptd_call_buffer_begin(t.buffer);
        walk(f, &t);
        CHECK_EQUAL(ptd_call_buffer_rewind(t.buffer, play, &t), overruns);
        if (overruns)
                walk(f, &t);
        CHECK_EQUAL(ptd_call_buffer_play(t.buffer), 0);

        again.buffer = t.buffer;
        if (ptd_call_buffer_rewind(t.buffer, play, &again))
                walk(f, &again);
        CHECK_EQUAL(ptd_call_buffer_play(t.buffer), 0);
        CHECK(again.played == t.played && again.order == t.order);
        ptd_call_buffer_free(t.buffer);

        CHECK(t.played == t.walked);
        CHECK(t.n_played > N_ITEMS / 2);
        return t;
}

TEST(a_buffer_of_any_size_plays_the_calls_that_the_walk_made) {
        PTD_AUTO(fixture_close) fixture f = fixture_open(NULL, 0, (ptd_window){ 0 });
        uint64_t order = run_buffer(&f, PTD_CALL_BUFFER_BYTES, false).order;

        for (size_t size_bytes = 64; size_bytes < 100000; size_bytes *= 3)
                CHECK(run_buffer(&f, size_bytes, true).order == order);
}

#define N_NESTS 300
#define NEST_DEPTH 5

static int play_expanded(const ptd_call_event *event, void *userdata) {
        return event->block ? ptd_call_block_play(event->block, false, play, userdata)
                            : play(event, userdata);
}

/* Calls within each other, of which the inner ones from some depth on are reported as a block. */
static void walk_nest(const fixture *f, ptd_stack *stack, unsigned n_frames) {
        const ptd_function *function = fixture_locate(f, AT(toy_a, 0)).function;
        const ptd_moment base = stack->now;
        ptd_paired_call calls[NEST_DEPTH];

        for (unsigned depth = 0; depth < NEST_DEPTH; depth++)
                calls[depth] =
                        (ptd_paired_call){ .function = function->id,
                                           .from.position = depth,
                                           .until.position = 2 * NEST_DEPTH - depth,
                                           .depth = depth,
                                           .inside_bytes = (NEST_DEPTH - 1 - depth) * sizeof(*calls) };
        for (unsigned depth = 0; depth < n_frames; depth++) {
                stack->now.id = stack->now.position = base.position + calls[depth].from.position;
                ptd_stack_push(stack)->call.function = function;
                ptd_stack_enter(stack, PTD_START_CALL);
        }
        if (n_frames < NEST_DEPTH) {
                const ptd_paired_block block = {
                        .brief = { .symbols = f->analysis->symbols,
                                   .count = NEST_DEPTH - n_frames,
                                   .id = base.position + calls[n_frames].from.position,
                                   .position = base.position + calls[n_frames].from.position },
                        .calls = calls + n_frames,
                        .clocks.items = &(ptd_steady_clock){ 0 },
                };

                ptd_stack_emit(stack, &(ptd_step){ PTD_STEP_BLOCK, .block = &block });
        }
        for (unsigned depth = n_frames; depth-- > 0;) {
                stack->now.id = stack->now.position = base.position + calls[depth].until.position;
                ptd_stack_pop(stack, PTD_END_RETURN);
        }
        stack->now.id = stack->now.position = base.position + calls->until.position;
}

static void walk_nests(const fixture *f, ptd_call_buffer *buffer, uint64_t seed) {
        PTD_AUTO(ptd_stack_clear) ptd_stack stack = { 0 };

        REQUIRE(ptd_stack_init(&stack, (ptd_window){ 0 }, ptd_call_buffer_record, buffer) == 0);
        for (int i = 0; i < N_NESTS; i++)
                walk_nest(f, &stack, unit_random(&seed) % (NEST_DEPTH + 1));
        CHECK_EQUAL(stack.result, 0);
}

TEST(the_second_walk_may_put_other_calls_into_blocks) {
        PTD_AUTO(fixture_close) fixture f = fixture_open(NULL, 0, (ptd_window){ 0 });
        tally whole = { 0 };

        for (size_t size_bytes = PTD_MIB; size_bytes >= 64; size_bytes /= 2) {
                tally t = { .buffer = ptd_call_buffer_new(size_bytes) };

                REQUIRE(t.buffer);
                ptd_call_buffer_begin(t.buffer);
                walk_nests(&f, t.buffer, size_bytes);
                if (ptd_call_buffer_rewind(t.buffer, play_expanded, &t))
                        walk_nests(&f, t.buffer, size_bytes + 1);
                CHECK_EQUAL(ptd_call_buffer_play(t.buffer), 0);
                ptd_call_buffer_free(t.buffer);

                if (size_bytes == PTD_MIB)
                        whole = t;
                CHECK_EQUAL(t.n_played, N_NESTS * NEST_DEPTH);
                CHECK(t.order == whole.order && t.played == whole.played);
        }
}
