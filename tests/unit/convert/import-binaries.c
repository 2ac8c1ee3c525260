#include <sys/utsname.h>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/format/elf.h"
#include "tests/unit/convert/perf-sample.h"
#include "tests/unit/unit.h"

static perf_sample sample;

/* The test program stands in for the traced one. */
static char *own_build_id(void) {
        PTD_AUTO(ptd_blob_clear) ptd_blob blob = { 0 };
        PTD_AUTO(ptd_elf_clear) ptd_elf elf = { 0 };

        REQUIRE(ptd_blob_map(&blob, AT_FDCWD, "/proc/self/exe") == 0);
        REQUIRE(ptd_elf_inspect(&blob, &elf) == 0 && elf.build_id);
        return PTD_STEAL(elf.build_id);
}

static void link_self(const char *name) {
        const char *path = unit_path(name);

        REQUIRE(ptd_make_parents(AT_FDCWD, path, 0700) == 0 && symlink("/proc/self/exe", path) == 0);
}

/* Whether a file that the trace names so is found; if not, sample.warnings says why. */
static bool finds(const char *path, const char *build_id, const char *host, const char *root) {
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *bundle = NULL;
        ptd_import_options options = perf_sample_options(&sample);

        perf_sample_start(&sample, (ptd_perf_pt_info){ 0 }, false);
        perf_sample_mmap(&sample, 0x1000, 0x2000, path, NULL);
        perf_sample_chunk(&sample, 0, "", 1);
        bundle = perf_sample_import(&sample);
        REQUIRE(bundle && ptd_set_string(&bundle->files->build_id, build_id) == 0 &&
                ptd_set_string(&bundle->host.name, host) == 0);

        options.build_id_cache = unit_path("cache");
        options.root = root;
        REQUIRE(ptd_import_find_binaries(bundle, &options, NULL) == 0);
        CHECK(ptd_blob_present(&bundle->files->content) == !bundle->files->missing);
        return !bundle->files->missing;
}

TEST(a_binary_must_have_the_recorded_build_id) {
        PTD_AUTO(ptd_freep) char *id = own_build_id();
        PTD_AUTO(ptd_freep) char *cached = ptd_format("cache/.build-id/%.2s/%s/elf", id, id + 2);

        CHECK(finds("/proc/self/exe", id, NULL, NULL));
        CHECK(!finds("/proc/self/exe", "0123", NULL, NULL));
        CHECK_CONTAINS(sample.warnings, "another build");
        CHECK(!finds("/gone", id, NULL, NULL));
        CHECK_CONTAINS(sample.warnings, "/gone is left out");

        link_self("root/gone");
        CHECK(finds("/gone", id, NULL, unit_path("root")));
        link_self(cached);
        CHECK(finds("/gone", id, NULL, NULL));
        CHECK_STRING(sample.warnings, "");
}

TEST(without_a_build_id_only_the_same_host_or_a_root_will_do) {
        struct utsname host;

        REQUIRE(uname(&host) == 0);
        CHECK(!finds("/proc/self/exe", NULL, "elsewhere", NULL));
        CHECK(finds("/proc/self/exe", NULL, "elsewhere", "/"));
        CHECK(finds("/proc/self/exe", NULL, host.nodename, NULL));
        CHECK_CONTAINS(sample.warnings, "--buildid-mmap");
}

TEST(no_path_leads_out_of_the_root) {
        link_self("outside");
        link_self("jail/inside");
        CHECK(finds("/inside", NULL, NULL, unit_path("jail")));
        CHECK(!finds("/../outside", NULL, NULL, unit_path("jail")));
}

TEST(a_binary_with_many_names_is_copied_only_a_few_times) {
        const ptd_import_options options = { .root = "/" };
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *bundle = NULL;
        const char *path = "////////////////////////////////proc/self/exe";
        size_t copies = 0;

        perf_sample_start(&sample, (ptd_perf_pt_info){ 0 }, false);
        for (uint64_t page = 0x1000; *path == '/'; page += 0x1000)
                perf_sample_mmap(&sample, page, page + 0x1000, path++, NULL);
        perf_sample_chunk(&sample, 0, "", 1);
        bundle = perf_sample_import(&sample);
        REQUIRE(bundle && ptd_import_find_binaries(bundle, &options, NULL) == 0);

        PTD_FOREACH(file, bundle->files, bundle->n_files)
                copies += ptd_blob_present(&file->content);
        CHECK_EQUAL(copies, 8);
        PTD_FOREACH(mapping, bundle->processes->mappings, bundle->processes->n_mappings)
                CHECK(ptd_blob_present(&bundle->files[mapping->file].content));
}

TEST(nothing_but_elf_is_copied) {
        CHECK(!finds(unit_write_file("secret", "text", 4), NULL, NULL, "/"));
        CHECK(!finds("/dev/null", NULL, NULL, "/"));
        CHECK(!finds("//anon", NULL, NULL, "/"));
}
