#include <inttypes.h>

#include "lib/analysis/stack/call-buffer.h"
#include "tests/unit/analysis/fixture.h"

static int write_event(const ptd_call_event *event, void *file) {
        if (event->kind == PTD_CALL_ENTER)
                fprintf(file, "%s %" PRIu64 "-%" PRIu64 "(", event->call->function->name + strlen("toy_"),
                        event->time_ns, event->call->end_ns);
        else if (event->kind == PTD_CALL_OFF_CPU)
                fprintf(file, "off %" PRIu64 "-%" PRIu64 " ", event->time_ns, event->until_ns);
        else
                fputc(')', file);
        return 0;
}

static const char *stream(const fixture *f, ptd_window window) {
        static char text[256];
        PTD_AUTO(ptd_fclosep) FILE *file = fmemopen(text, sizeof(text), "w");

        CHECK_EQUAL(
                ptd_calls_read(f->analysis, f->thread, window, PTD_CALLS_LEAVES, write_event, file, NULL),
                0);
        return text;
}

TEST(samples_become_calls_and_a_wait_goes_to_the_common_caller) {
        const fixture_sample samples[] = {
                { 1000, { AT(toy_b, 4), AT(toy_a, 9) } },
                { 2000, { AT(toy_b, 8), AT(toy_a, 9) } },
                { 9000, { AT(toy_c, 4), AT(toy_a, 32) } },
        };
        PTD_AUTO(fixture_close) fixture f = fixture_open(samples, 3, (ptd_window){ 2500, 8500 });

        CHECK_STRING(stream(&f, (ptd_window){ 0 }),
                     "a 1000-10000(b 1000-2500()off 2500-8500 c 9000-10000())");
        CHECK_STRING(stream(&f, (ptd_window){ 1500, 3000 }), "a 1500-3000(b 1500-2500()off 2500-3000 )");
}

TEST(a_function_that_was_sampled_is_not_the_one_that_blocked) {
        const fixture_sample samples[] = {
                { 1000, { AT(toy_b, 4), AT(toy_a, 9) } },
                { 9000, { AT(toy_b, 4), AT(toy_a, 9) } },
        };
        PTD_AUTO(fixture_close) fixture f = fixture_open(samples, 2, (ptd_window){ 1500, 8500 });

        CHECK_STRING(stream(&f, (ptd_window){ 0 }),
                     "a 1000-10000(b 1000-1500()off 1500-8500 b 9000-10000())");
}

TEST(a_sample_does_not_last_until_a_late_one) {
        const fixture_sample samples[] = { { 1000, { AT(toy_a, 4) } }, { 9000, { AT(toy_a, 4) } } };
        PTD_AUTO(fixture_close) fixture f = fixture_open(samples, 2, (ptd_window){ 0 });

        CHECK_STRING(stream(&f, (ptd_window){ 0 }), "a 1000-2000()a 9000-10000()");
}

TEST(another_process_that_had_the_same_tid_is_left_out) {
        const fixture_sample samples[] = { { 1000, { AT(toy_a, 4) } },
                                           { FIXTURE_FOREIGN_NS, { AT(toy_b, 4) } } };
        PTD_AUTO(fixture_close) fixture f = fixture_open(samples, 2, (ptd_window){ 0 });

        CHECK_STRING(stream(&f, (ptd_window){ 0 }), "a 1000-2000()");
}

typedef struct checker {
        ptd_call open[2];
        size_t entered, wrong;
} checker;

static int check_event(const ptd_call_event *event, void *userdata) {
        checker *c = userdata;
        ptd_call *open = &c->open[event->depth];

        if (event->kind == PTD_CALL_ENTER) {
                *open = *event->call;
                c->entered++;
        } else {
                c->wrong += open->end_ns != event->time_ns || open->samples != event->call->samples;
        }
        return 0;
}

TEST(a_call_is_whole_at_its_start_however_long_it_lasts) {
        enum {
                COUNT = 20000
        };
        PTD_AUTO(ptd_freep) fixture_sample *samples = calloc(COUNT, sizeof(*samples));
        PTD_AUTO(fixture_close) fixture f = { 0 };
        checker c = { 0 };

        REQUIRE(samples);
        for (size_t i = 0; i < COUNT; i++)
                samples[i] = (fixture_sample){ (i + 1) * FIXTURE_PERIOD_NS,
                                               { AT(i % 2 ? toy_b : toy_c, 4),
                                                 AT(i / 5000 % 2 ? toy_a : toy_d, 9) } };
        f = fixture_open(samples, COUNT, (ptd_window){ 0 });
        f.analysis->call_buffer = ptd_call_buffer_new(64 * PTD_KIB);

        CHECK_EQUAL(ptd_calls_read(f.analysis, f.thread, (ptd_window){ 0 }, PTD_CALLS_LEAVES, check_event,
                                   &c, NULL),
                    0);
        CHECK_EQUAL(c.entered, COUNT + 4);
        CHECK_EQUAL(c.wrong, 0);
}
