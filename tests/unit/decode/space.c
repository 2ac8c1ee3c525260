#include "lib/bundle/code-view.h"

#include "tests/unit/decode/made.h"

TEST(a_later_mapping_hides_part_of_an_earlier_one) {
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *b = made_bundle();
        PTD_AUTO(ptd_code_index_clear) ptd_code_index code_index = {};
        ptd_process *process = made_program(b, 10);
        ptd_code_range range;

        made_mapping(b, process, 0x1010, NULL, 0x10)->from_ns = 500;
        ptd_process_sort_mappings(process);
        REQUIRE(ptd_code_index_init(&code_index, b) == 0);

        CHECK_EQUAL(ptd_code_index_find(&code_index, process, 0x1010, 100, 200).size, 64);
        CHECK_EQUAL(ptd_code_index_find(&code_index, process, 0x1000, 600, 700).size, 0x10);
        CHECK(ptd_code_index_find(&code_index, process, 0x1010, 400, 600).ambiguous);

        range = ptd_code_index_find(&code_index, process, 0x1010, 600, 700);
        CHECK(!range.code);
        CHECK_STRING(range.cause, "the code of //anon is missing: a JIT wrote it");
}

TEST(reads_nothing_past_the_end_of_a_file) {
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *b = made_thread_bundle("sync:1000 pge:2000 pgd");

        made_mapping(b, b->processes, 0x2000, "\x90\x90", 2)->end = 0x3000;
        CHECK_STRING(made_timeline(b, 10), "2000 2001 missingCode@2002 off");
}

TEST(runs_from_one_mapping_into_the_next) {
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *b = made_thread_bundle("sync:1000 pge:2000 pgd");

        made_mapping(b, b->processes, 0x2000, "\x90", 1);
        made_mapping(b, b->processes, 0x2001, "\x90\x0f", 2);
        made_mapping(b, b->processes, 0x2003, "\x05", 1);
        CHECK_STRING(made_timeline(b, 10), "2000 2001 2002 off");
}

static ptd_bundle *replaced_at(uint64_t time_ns) {
        ptd_bundle *b = made_thread_bundle(
                "sync:1000 pge:1012 tip:2000 tip:1002 mtc:1100 tnt:T mtc:1200 tnt:N mtc:1300 "
                "tnt:T tip:2000 tip:100b mtc:1400 pgd");

        made_mapping(b, b->processes, 0x2000, "\xff\xe0", 2);
        made_mapping(b, b->processes, 0x2000, "\x90\xff\xe0", 3)->from_ns = time_ns;
        return b;
}

TEST(follows_code_that_another_thread_replaces_in_mid_stretch) {
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *clear = replaced_at(1250);
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *close = replaced_at(1350);

        CHECK_STRING(made_timeline(clear, 10), "1012 2000 1002 1000 1001 1002 1004 1012 2000 2001 100b off");
        CHECK_STRING(made_timeline(close, 10),
                     "1012 2000 1002 1000 1001 1002 1004 1012 missingCode@2000 100b off");
}
