#include "lib/bundle/description.h"
#include "lib/base/text.h"
#include "tests/unit/unit.h"

#define CPU_INFO "'cpuInfo': {'vendor': 'GenuineIntel', 'family': 6, 'model': 85, 'stepping': 4}"
#define START "{'type': 'intel-pt', " CPU_INFO ", "

/* Single quotes stand for double ones. */
static int parse(const char *sketch, ptd_bundle *bundle, ptd_error *err) {
        PTD_AUTO(ptd_freep) char *text = strdup(sketch);

        for (char *c = text; (c = strchr(c, '\''));)
                *c = '"';
        return ptd_description_read(text, bundle, err);
}

TEST(supplements_find_their_items_by_id) {
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *bundle = ptd_bundle_new();

        REQUIRE(parse(START
                      "'unknown': [1], 'processes': [{'pid': 1}, {'pid': '2', 'threads': [{'tid': 3}]}],"
                      "'ptd': {'version': 1, 'processes': [{'pid': 9, 'name': 'stray'},"
                      "{'pid': 2, 'execsNs': ['5'], 'threads': [{'tid': 3, 'name': 'worker'}]}]}}",
                      bundle, NULL) == 0);
        REQUIRE(bundle->n_processes == 2 && bundle->processes[1].n_execs == 1);
        CHECK_STRING(bundle->processes[0].name, NULL);
        CHECK_STRING(bundle->processes[1].tasks[0].name, "worker");
        CHECK_EQUAL(bundle->processes[1].execs_ns[0], 5);
}

TEST(each_mistake_is_named) {
        static const char *const cases[][2] = {
                { "[]", "no \"type\"" },
                { "{'type': 'etm'}", "\"etm\"" },
                { "{'ptd': {'version': 3}}", "format version 3" },
                { START "'processes': [], 'ptd': {}}", "ptd.version is missing" },
                { "{'type': 'intel-pt', 'processes': []}", "cpuInfo is missing" },
                { START "'x': 1}", "processes is missing" },
                { START "'processes': [{'pid': 1, 'threads': [{'tid': 1}, {'tid': -1}]}]}",
                  "processes[0].threads[1].tid must be a whole number" },
                { START "'processes': [], 'cpus': [{'id': 0, 'iptTrace': 'a'}]}", "timeMult is not 0" },
                { START
                  "'processes': [], 'tscPerfZeroConversion': {'timeMult': 1, 'timeShift': 64, 'timeZero': 0}}",
                  "timeShift must be a whole number from 0 to 63" },
                { START "'processes': [{'pid': 1}], 'ptd': {'version': 1, 'processes': "
                        "[{'pid': 1, 'mappings': [{'start': 1, 'end': 2, 'file': 0}]}]}}",
                  "not in ptd.files" },
        };

        for (size_t i = 0; i < PTD_ELEMENTS(cases); i++) {
                PTD_AUTO(ptd_bundle_freep) ptd_bundle *bundle = ptd_bundle_new();
                ptd_error err = { 0 };

                CHECK(parse(cases[i][0], bundle, &err) < 0);
                CHECK_CONTAINS(err.message, cases[i][1]);
        }
}

TEST(the_later_of_two_mappings_counts) {
        ptd_mapping mappings[] = {
                { .start = 0x2000, .end = 0x3000, .file = 1, .from_ns = 20, .until_ns = 30 },
                { .start = 0x1000, .end = 0x9000, .file = 0, .from_ns = 10 },
                { .start = 0x4000, .end = 0x5000, .file = 2, .from_ns = 40 },
        };
        ptd_process process = { .mappings = mappings, .n_mappings = PTD_ELEMENTS(mappings) };

        ptd_process_sort_mappings(&process);
        CHECK(!ptd_process_find_mapping(&process, 0x2000, 9));
        CHECK_EQUAL(ptd_process_find_mapping(&process, 0x2000, 19)->file, 0);
        CHECK_EQUAL(ptd_process_find_mapping(&process, 0x2000, 20)->file, 1);
        CHECK_EQUAL(ptd_process_find_mapping(&process, 0x2000, 30)->file, 0);
        CHECK_EQUAL(ptd_process_find_mapping(&process, 0x4000, 0)->file, 2);
        CHECK_EQUAL(ptd_process_find_mapping(&process, 0x8fff, 50)->file, 0);
        CHECK(!ptd_process_find_mapping(&process, 0x9000, 50));
}
