#include <sys/stat.h>

#include "lib/base/file.h"
#include "tests/unit/unit.h"

TEST(only_regular_files_open) {
        REQUIRE(mkfifo(unit_path("fifo"), 0600) == 0);
        CHECK_EQUAL(ptd_open_regular(AT_FDCWD, unit_path("fifo"), NULL), -EBADFD);
        CHECK_EQUAL(ptd_open_regular(AT_FDCWD, "/dev/zero", NULL), -EBADFD);
        CHECK_EQUAL(ptd_open_regular(AT_FDCWD, unit_path("."), NULL), -EISDIR);
}

TEST(reading_stops_at_the_limit) {
        const char *path = unit_write_file("five", "12345", 5);
        PTD_AUTO(ptd_freep) char *text = NULL, *status = NULL;

        CHECK_EQUAL(ptd_read_file(AT_FDCWD, path, 4, &text, NULL), -EFBIG);
        CHECK_EQUAL(ptd_read_file(AT_FDCWD, path, 5, &text, NULL), 0);
        CHECK_STRING(text, "12345");
        CHECK_EQUAL(ptd_read_file(AT_FDCWD, "/proc/self/smaps", PTD_GIB, &status, NULL), 0);
        CHECK_CONTAINS(status, "[stack]");
}

TEST(removing_follows_no_link) {
        const char *kept = unit_write_file("outside/kept", "", 0);

        unit_write_file("tree/a/b/c", "", 0);
        REQUIRE(symlink(unit_path("outside"), unit_path("tree/a/link")) == 0);
        CHECK_EQUAL(ptd_remove_tree(AT_FDCWD, unit_path("tree")), 0);
        CHECK(access(unit_path("tree"), F_OK) < 0);
        CHECK(access(kept, F_OK) == 0);
}
