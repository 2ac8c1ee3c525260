#include "tests/unit/unit.h"

#include <CUnit/Basic.h>
#include <inttypes.h>

#include "lib/base/array.h"
#include "lib/base/cleanup-paths.h"
#include "lib/base/file.h"
#include "lib/base/text.h"

typedef struct registration {
        const char *suite, *name;
        void (*test)(void);
} registration;

static registration *tests;
static size_t n_tests;

static char *scratch;
static char **paths;
static size_t n_paths;

static void *must(void *pointer) {
        if (!pointer)
                abort();
        return pointer;
}

void unit_register(const char *file, const char *name, void (*test)(void)) {
        *(registration *) must(PTD_APPEND(tests, n_tests)) = (registration){ basename(file), name, test };
}

void unit_check_equal(uint64_t actual, uint64_t expected, const char *text, const char *file, int line) {
        char message[512] = "";

        if (actual != expected)
                snprintf(message, sizeof(message),
                         "%s is %" PRId64 " (%#" PRIx64 "), not %" PRId64 " (%#" PRIx64 ")", text,
                         (int64_t) actual, actual, (int64_t) expected, expected);
        CU_assertImplementation(actual == expected, line, message, file, "", CU_FALSE);
}

void unit_check_string(const char *actual, const char *expected, bool whole, const char *file, int line) {
        bool holds = actual == expected;
        char message[4096];

        if (actual && expected)
                holds = whole ? ptd_streq(actual, expected) : !!strstr(actual, expected);
        snprintf(message, sizeof(message), "\"%s\" %s \"%s\"", actual ?: "(null)",
                 whole ? "is not" : "lacks", expected ?: "(null)");
        CU_assertImplementation(holds, line, message, file, "", CU_FALSE);
}

const char *unit_path(const char *name) {
        char **path = must(PTD_APPEND(paths, n_paths));

        if (!scratch && ptd_make_temporary_directory(&scratch) < 0)
                abort();
        return *path = must(ptd_format("%s/%s", scratch, name));
}

const char *unit_write_file(const char *name, const void *data, size_t size) {
        const char *path = unit_path(name);
        int fd;

        REQUIRE(ptd_make_parents(AT_FDCWD, path, 0755) == 0);
        fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
        REQUIRE(fd >= 0);
        CHECK_EQUAL(ptd_write_all(fd, data, size), 0);
        close(fd);
        return path;
}

/* SplitMix64. */
uint64_t unit_random(uint64_t *state) {
        uint64_t z = *state += UINT64_C(0x9e3779b97f4a7c15);

        z = (z ^ z >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
        z = (z ^ z >> 27) * UINT64_C(0x94d049bb133111eb);
        return z ^ z >> 31;
}

static void clean_up(void) {
        while (n_paths > 0)
                free(paths[--n_paths]);
        ptd_remove_treep(&scratch);
        scratch = NULL;
}

/* An argument selects the tests whose file or name contains it. */
int main(int argc, char **argv) {
        CU_pSuite suite = NULL;
        bool passed;

        if (CU_initialize_registry() != CUE_SUCCESS)
                return EXIT_FAILURE;

        PTD_FOREACH(t, tests, n_tests) {
                if (argc > 1 && !strstr(t->suite, argv[1]) && !strstr(t->name, argv[1]))
                        continue;
                if (!suite || !ptd_streq(suite->pName, t->suite))
                        suite = must(
                                CU_add_suite_with_setup_and_teardown(t->suite, NULL, NULL, NULL, clean_up));
                must(CU_add_test(suite, t->name, t->test));
        }

        CU_basic_set_mode(CU_BRM_NORMAL);
        CU_basic_run_tests();
        passed = CU_get_number_of_failures() == 0 && CU_get_number_of_tests_run() > 0;
        CU_cleanup_registry();
        return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
