#include "lib/bundle/mapping-lists.h"
#include "lib/base/text.h"
#include "lib/bundle/description.h"
#include "tests/unit/unit.h"

#define PAGE UINT64_C(0x1000)
#define TRIGGER_PID 77

/* Process i has the list from time i on. */
static ptd_bundle *make_workers(size_t n_processes, size_t n_mappings) {
        ptd_bundle *bundle = ptd_bundle_new();
        ptd_mapping_list *list = PTD_APPEND(bundle->mapping_lists, bundle->n_mapping_lists);

        REQUIRE(ptd_set_string(&PTD_APPEND(bundle->files, bundle->n_files)->system_path, "/lib") == 0);
        for (uint64_t i = 1; i <= n_mappings; i++)
                *PTD_APPEND(list->mappings, list->n_mappings) =
                        (ptd_mapping){ .start = i * PAGE, .end = (i + 1) * PAGE };
        for (size_t i = 1; i <= n_processes; i++) {
                ptd_process *process = PTD_APPEND(bundle->processes, bundle->n_processes);

                process->pid = (int64_t) i;
                *PTD_APPEND(process->lists, process->n_lists) =
                        (ptd_list_use){ .from_ns = i, .mappings = list->mappings, .n_mappings = n_mappings };
        }
        bundle->trigger.pid = TRIGGER_PID;
        return bundle;
}

static int read_back(const ptd_bundle *bundle, ptd_bundle *into, const char *expected_text) {
        PTD_AUTO(ptd_json_freep) ptd_json *json = ptd_json_new(NULL, false);
        const char *text;
        size_t size;

        ptd_description_write(bundle, json);
        REQUIRE(ptd_json_text(json, &text, &size) == 0);
        CHECK_CONTAINS(text, expected_text);
        return ptd_description_read(text, into, NULL);
}

TEST(only_a_large_bundle_has_lists_and_each_process_gets_them_back) {
        for (size_t n_processes = 10; n_processes <= 100; n_processes *= 10) {
                PTD_AUTO(ptd_bundle_freep)
                ptd_bundle *bundle = make_workers(n_processes, 100), *read = ptd_bundle_new();

                CHECK(ptd_process_find_mapping(&bundle->processes[8], 5 * PAGE, 9));
                CHECK(!ptd_process_find_mapping(&bundle->processes[8], 5 * PAGE, 8));
                REQUIRE(ptd_bundle_fit_mappings(bundle, 100000) == 0);
                REQUIRE(read_back(bundle, read, n_processes == 10 ? "\"version\":1" : "\"version\":2") == 0);
                PTD_FOREACH(process, read->processes, read->n_processes) {
                        REQUIRE(ptd_process_count_mappings(process) == 100 && process->n_mappings == 100);
                        CHECK_EQUAL(process->mappings[99].start, 100 * PAGE);
                        CHECK_EQUAL(process->mappings[99].from_ns, process->pid);
                }

                /* It is written again as it was. */
                REQUIRE(ptd_bundle_fit_mappings(read, 100000) == 0);
                CHECK_EQUAL(read->processes->n_mappings, n_processes == 10 ? 100 : 0);
                CHECK_EQUAL(ptd_process_count_mappings(read->processes), 100);
        }
}

TEST(what_a_reader_would_refuse_is_shed_but_not_the_triggers_process) {
        PTD_AUTO(ptd_bundle_freep)
        ptd_bundle *bundle = make_workers(TRIGGER_PID, 40000), *read = ptd_bundle_new();
        const ptd_mapping *shed;
        size_t count = 0;

        CHECK_EQUAL(read_back(bundle, read, "mappingLists"), -E2BIG);
        REQUIRE(ptd_bundle_fit_mappings(bundle, 100000) == 0);
        PTD_FOREACH(process, bundle->processes, bundle->n_processes)
                count += ptd_process_count_mappings(process);
        CHECK(count <= PTD_MAX_MAPPINGS && count > PTD_MAX_MAPPINGS - 2 * 40000);
        CHECK_EQUAL(ptd_process_count_mappings(&bundle->processes[TRIGGER_PID - 1]), 40000);
        shed = ptd_process_find_mapping(&bundle->processes[TRIGGER_PID - 2], PAGE, 1000);
        REQUIRE(shed);
        CHECK_CONTAINS(bundle->files[shed->file].missing, "no room");
}

TEST(a_list_that_is_not_there_is_refused) {
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *bundle = make_workers(1, 1), *read = ptd_bundle_new();

        bundle->processes->lists->list = 1;
        CHECK_EQUAL(read_back(bundle, read, "mappingLists"), -EBADMSG);
}
