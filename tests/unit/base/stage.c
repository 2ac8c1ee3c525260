#include "lib/base/stage.h"
#include "lib/base/file.h"
#include "tests/unit/unit.h"

TEST(a_directory_appears_at_the_commit) {
        PTD_AUTO(ptd_stage_freep) ptd_stage *stage = NULL;

        REQUIRE(ptd_stage_new(AT_FDCWD, unit_path("out/"), S_IFDIR | 0700, false, &stage, NULL) == 0);
        CHECK_EQUAL(mkdirat(ptd_stage_fd(stage), "inner", 0700), 0);
        CHECK(access(unit_path("out"), F_OK) < 0);
        CHECK_EQUAL(ptd_stage_commit(stage, NULL), 0);
        CHECK(access(unit_path("out/inner"), F_OK) == 0);
}

TEST(a_name_taken_meanwhile_is_kept_and_nothing_is_left) {
        ptd_stage *stage = NULL;
        ptd_error err;

        REQUIRE(mkdir(unit_path("parent"), 0700) == 0);
        REQUIRE(ptd_stage_new(AT_FDCWD, unit_path("parent/out"), S_IFDIR | 0700, false, &stage, NULL) == 0);
        REQUIRE(mkdir(unit_path("parent/out"), 0700) == 0);
        CHECK_EQUAL(ptd_stage_commit(stage, &err), -EEXIST);
        CHECK_CONTAINS(err.message, "already exists");
        ptd_stage_free(stage);

        CHECK_EQUAL(rmdir(unit_path("parent/out")), 0);
        CHECK_EQUAL(rmdir(unit_path("parent")), 0);
}

TEST(a_file_replaces_only_when_asked) {
        const char *path = unit_write_file("out", "old", 3);
        PTD_AUTO(ptd_stage_freep) ptd_stage *stage = NULL;
        PTD_AUTO(ptd_freep) char *text = NULL;

        CHECK_EQUAL(ptd_stage_new(AT_FDCWD, path, 0600, false, &stage, NULL), -EEXIST);
        REQUIRE(ptd_stage_new(AT_FDCWD, path, 0600, true, &stage, NULL) == 0);
        CHECK_EQUAL(ptd_write_all(ptd_stage_fd(stage), "new", 3), 0);
        CHECK_EQUAL(ptd_stage_commit(stage, NULL), 0);
        CHECK_EQUAL(ptd_read_file(AT_FDCWD, path, 9, &text, NULL), 0);
        CHECK_STRING(text, "new");
}
