/* What capture reads from sysfs, /proc and uevents. */
#include "daemon/capture/bpf/object.h"
#include "daemon/capture/host/cgroup.h"
#include "daemon/capture/host/hotplug.h"
#include "daemon/capture/host/pmu.h"
#include "daemon/capture/host/tracepoints.h"
#include "daemon/capture/process/maps.h"
#include "lib/base/file.h"
#include "tests/unit/unit.h"

static void put(const char *name, const char *text) {
        REQUIRE(ptd_make_parents(AT_FDCWD, unit_path(name), 0700) >= 0);
        unit_write_file(name, text, strlen(text));
}

static void put_skylake(void) {
        put("pt/type", "9\n");
        put("pt/format/pt", "config:0\n");
        put("pt/format/cyc", "config:1\n");
        put("pt/format/mtc", "config:9\n");
        put("pt/format/tsc", "config:10\n");
        put("pt/format/noretcomp", "config:11\n");
        put("pt/format/branch", "config:13\n");
        put("pt/format/mtc_period", "config:14-17\n");
        put("pt/format/psb_period", "config:24-27\n");
        put("pt/caps/mtc", "1\n");
        put("pt/caps/psb_cyc", "1\n");
        put("pt/caps/mtc_periods", "249\n");
        put("pt/caps/psb_periods", "3f\n");
        put("pt/max_nonturbo_ratio", "26\n");
        put("pt/tsc_art_ratio", "216:2\n");
}

static ptd_pmu read_pmu(void) {
        ptd_pmu pmu;

        REQUIRE(ptd_pmu_read(unit_path("pt"), &pmu) == 0);
        return pmu;
}

static uint64_t config_of(ptd_pt_options options) {
        ptd_pmu pmu = read_pmu();

        REQUIRE(ptd_pmu_resolve(&pmu, &options, NULL) == 0);
        return ptd_pmu_config(&pmu, &options);
}

static void check_refused(ptd_pt_options options, const char *part) {
        ptd_pmu pmu = read_pmu();
        ptd_error err;

        REQUIRE(ptd_pmu_resolve(&pmu, &options, &err) < 0);
        CHECK_CONTAINS(err.message, part);
}

TEST(pmu_is_absent_without_its_directory) {
        CHECK(!read_pmu().present);
}

TEST(pmu_defaults_are_those_of_perf) {
        ptd_pmu pmu;

        put_skylake();
        pmu = read_pmu();
        CHECK_EQUAL(pmu.type, 9);
        CHECK_EQUAL(pmu.tsc_ctc_numerator, 216);
        CHECK_EQUAL(pmu.tsc_ctc_denominator, 2);
        CHECK_EQUAL(pmu.nominal_ratio, 26);
        /* What "perf record -e intel_pt//" asks such a CPU for. */
        CHECK_EQUAL(config_of((ptd_pt_options){ 0 }), 0x300e601);
}

TEST(pmu_options_land_on_their_bits) {
        put_skylake();
        CHECK_EQUAL(config_of((ptd_pt_options){ .cyc = true, .no_return_compression = true }), 0x300ee03);
        CHECK_EQUAL(config_of((ptd_pt_options){ .no_tsc = true, .has_psb_period = true }), 0x2001);
        CHECK_EQUAL(config_of((ptd_pt_options){ .has_mtc_period = true, .mtc_period = 9 }), 0x3026601);

        put("pt/format/psb_period", "config:40-43\n");
        CHECK_EQUAL(config_of((ptd_pt_options){ 0 }), 0x3000000e601);
}

TEST(a_small_ring_gets_its_psbs_closer_together) {
        ptd_pmu pmu;

        put_skylake();
        pmu = read_pmu();
        CHECK_EQUAL(ptd_pmu_psb_period_for(&pmu, 4 * PTD_KIB), 0);
        CHECK_EQUAL(ptd_pmu_psb_period_for(&pmu, 64 * PTD_KIB), 2);
        CHECK_EQUAL(ptd_pmu_psb_period_for(&pmu, 128 * PTD_KIB), 3);
        CHECK_EQUAL(ptd_pmu_psb_period_for(&pmu, PTD_GIB), 3);
}

TEST(pmu_lists_the_valid_periods) {
        put_skylake();
        check_refused((ptd_pt_options){ .has_psb_period = true, .psb_period = 6 }, "are 0, 1, 2, 3, 4, 5");
        check_refused((ptd_pt_options){ .has_mtc_period = true, .mtc_period = 64 }, "are 0, 3, 6, 9");
        check_refused((ptd_pt_options){ .no_tsc = true, .cyc = true }, "--no-tsc");
}

TEST(pmu_of_a_broadwell_has_only_the_tsc) {
        put_skylake();
        put("pt/caps/mtc", "0\n");
        put("pt/caps/psb_cyc", "0\n");
        put("pt/caps/mtc_periods", "0\n");
        put("pt/caps/psb_periods", "0\n");
        put("pt/tsc_art_ratio", "0:0\n");
        put("pt/caps/topa_multiple_entries", "0\n");
        CHECK(read_pmu().needs_contiguous_ring);
        CHECK_EQUAL(config_of((ptd_pt_options){ 0 }), 0x2401);
        check_refused((ptd_pt_options){ .cyc = true }, "leave out --cyc");
        check_refused((ptd_pt_options){ .has_mtc_period = true }, "leave out --mtc-period");
}

TEST(pmu_with_a_strange_format_is_refused) {
        ptd_pmu pmu;

        put_skylake();
        put("pt/format/tsc", "config:10-64\n");
        CHECK_EQUAL(ptd_pmu_read(unit_path("pt"), &pmu), -EBADMSG);
        put("pt/format/tsc", "config1:10\n");
        CHECK_EQUAL(ptd_pmu_read(unit_path("pt"), &pmu), -EBADMSG);
}

TEST(cpu_lists_have_holes) {
        ptd_cpus cpus;

        REQUIRE(ptd_cpus_parse("0-15", "0-2,5,14-15", &cpus) == 0);
        CHECK_EQUAL(cpus.n_possible, 16);
        CHECK_EQUAL(cpus.n_online, 6);
        CHECK(cpus.online[2] && !cpus.online[3] && cpus.online[5] && cpus.online[15]);
        free(cpus.online);
        CHECK_EQUAL(ptd_cpus_parse("0-3", "", &cpus), -EINVAL);
        CHECK_EQUAL(ptd_cpus_parse("3-1", "0", &cpus), -EINVAL);
}

TEST(cgroup_paths_are_taken_as_people_paste_them) {
        static const char *const cases[][2] = {
                { "/a/b", "/a/b" },
                { "a/b", "/a/b" },
                { " 0::/a//./b/\r\n", "/a/b" },
                { "/sys/fs/cgroup/unified/a", "/a" },
                { "/sys/fs/cgroup/a", "/a" },
                { "/sys/fs/cgroup/unified", "/" },
                { "/sys/fs/cgroup/unified2", "/unified2" },
                { "/", "/" },
        };
        char *path;

        for (size_t i = 0; i < PTD_ELEMENTS(cases); i++) {
                REQUIRE(ptd_cgroup_normalize("/sys/fs/cgroup/unified", cases[i][0], &path, NULL) == 0);
                CHECK_STRING(path, cases[i][1]);
                free(path);
        }
        CHECK_EQUAL(ptd_cgroup_normalize("/sys/fs/cgroup", "a/../../etc", &path, NULL), -EINVAL);
        CHECK_EQUAL(ptd_cgroup_normalize("/sys/fs/cgroup", " ", &path, NULL), -EINVAL);
}

TEST(cgroups_widen_to_a_whole_component) {
        char path[] = "/system.slice/web.service";

        ptd_cgroup_widen(path, "/system.slice/web.service/child");
        CHECK_STRING(path, "/system.slice/web.service");
        ptd_cgroup_widen(path, "/system.slice/web.service2");
        CHECK_STRING(path, "/system.slice");
        ptd_cgroup_widen(path, "/user.slice");
        CHECK_STRING(path, "/");
}

TEST(maps_lines_keep_blanks_in_a_path) {
        char code[] = "7f00-8f00 rwxp 00002000 fe:01 77     /opt/my app (deleted)\n";
        char anonymous[] = "1000-2000 r-xp 00000000 00:00 0 \n";
        char data[] = "1000-2000 rw-p 00000000 fe:01 77     /x\n";
        ptd_code_query mapping;

        REQUIRE(ptd_maps_parse_line(code, &mapping));
        CHECK(mapping.start == 0x7f00 && mapping.end == 0x8f00 && mapping.offset == 0x2000);
        CHECK(mapping.writable && mapping.inode == 77);
        CHECK_STRING(mapping.path, "/opt/my app (deleted)");
        REQUIRE(ptd_maps_parse_line(anonymous, &mapping));
        CHECK_STRING(mapping.path, "");
        CHECK(!ptd_maps_parse_line(data, &mapping));
}

TEST(uevents_of_other_devices_are_ignored) {
        bool online = false;

        CHECK_EQUAL(ptd_hotplug_parse("online@/devices/system/cpu/cpu12", &online), 12);
        CHECK(online);
        CHECK_EQUAL(ptd_hotplug_parse("offline@/devices/system/cpu/cpu1", &online), 1);
        CHECK(!online);
        CHECK_EQUAL(ptd_hotplug_parse("online@/devices/system/memory/memory3", &online), -1);
        CHECK_EQUAL(ptd_hotplug_parse("online@/devices/system/cpu/cpufreq", &online), -1);
}

#define COMMON_FIELDS \
        "name: mark_victim\nID: 517\nformat:\n\tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;\n"

TEST(a_tracepoint_field_is_where_its_format_says) {
        const char *mainline = COMMON_FIELDS "\n\tfield:int pid;\toffset:8;\tsize:4;\tsigned:1;\n";
        const char *real_time = COMMON_FIELDS
                "\tfield:unsigned char common_preempt_lazy_count;\toffset:8;\tsize:1;\tsigned:0;\n"
                "\n\tfield:int pid;\toffset:12;\tsize:4;\tsigned:1;\n";

        CHECK_EQUAL(ptd_tracepoint_parse(mainline, "int pid;").id, 517);
        CHECK_EQUAL(ptd_tracepoint_parse(mainline, "int pid;").field_offset, 8);
        CHECK_EQUAL(ptd_tracepoint_parse(real_time, "int pid;").field_offset, 12);
        CHECK_EQUAL(ptd_tracepoint_parse(mainline, "int sig;").id, 0);
}

TEST(kernels_that_a_bpf_program_can_hang_are_known) {
        static const char *const hanging[] = {
                "5.19.0-50-generic", "6.0.12", "6.1.25-37.47.amzn2023.x86_64", "6.1.35", "6.2.0-26-generic",
                "6.3-rc1",           "6.3.9"
        };
        static const char *const safe[] = {
                "5.15.0-130-generic", "5.18.300", "6.1.36", "6.1.300", "6.3.10", "6.4.0",
                "6.12.9+bpo",         "7.0",      ""
        };

        PTD_FOREACH(release, hanging, PTD_ELEMENTS(hanging))
                CHECK(ptd_bpf_may_hang(*release, "#1 SMP"));
        PTD_FOREACH(release, safe, PTD_ELEMENTS(safe))
                CHECK(!ptd_bpf_may_hang(*release, "#1 SMP"));
        CHECK(ptd_bpf_may_hang("6.1.0-9-amd64", "#1 SMP PREEMPT_DYNAMIC Debian 6.1.27-1 (2023-05-08)"));
        CHECK(!ptd_bpf_may_hang("6.1.0-10-amd64", "#1 SMP PREEMPT_DYNAMIC Debian 6.1.38-1 (2023-07-14)"));
}
