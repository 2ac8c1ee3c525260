#include <sys/stat.h>

#include "daemon/config/configuration.h"
#include "lib/base/text.h"
#include "tests/unit/unit.h"

static int parse(ptd_config *config, const char *text, ptd_error *err) {
        return ptd_config_parse(config, "ptd.conf", text, strlen(text), err);
}

static char *printed(const char *text) {
        PTD_AUTO(ptd_config_clear) ptd_config config = PTD_CONFIG_INIT;
        char *result = NULL;
        ptd_error err;
        size_t size;
        FILE *file;

        if (parse(&config, text, &err) < 0)
                return strdup(err.message);

        file = open_memstream(&result, &size);
        ptd_config_print(&config, file);
        fclose(file);
        return result;
}

static const char clean[] =
        "[daemon]\nbudget = 64M\n\n[store]\nmax-size = 1536M\nmax-age = 36h\nkeep-free = 0\n\n"
        "[recording web]\nunit = nginx.service\nsource = intel-pt\nbuffer-size = 4M\n"
        "psb-period = 0\ncyc = yes\ntrigger-burst = 2\ntrigger-interval = 90s\n"
        "on = crash\non = program\n";

TEST(printing_gives_the_file_back) {
        PTD_AUTO(ptd_freep) char *text = printed(clean);

        CHECK_STRING(text, clean);
}

TEST(a_file_as_people_save_it_means_the_same) {
        PTD_AUTO(ptd_freep)
        char *text = printed(
                "\xEF\xBB\xBF; settings\r\n  Budget:\xC2\xA0 64 MiB  # plenty\r\n\r\n [ Store ] # disk\r\n"
                "\tMaxSize=1.5g\r\n\tmax_age = 36 h ; a day and a half\r\n\tKEEP-FREE = 0\r"
                "[Recording \"web\"]\n unit = 'nginx'\n Source = Intel_PT\n buffer size = \"4m\"\n"
                "psb-period=0\ncyc = TRUE\ntrigger-burst = 2\ntrigger-interval = 1.5min\nOn = Crash,");

        CHECK_STRING(text, clean);
}

TEST(a_container_path_fits_a_line) {
        PTD_AUTO(ptd_config_clear) ptd_config config = PTD_CONFIG_INIT;
        PTD_AUTO(ptd_freep) char *text = ptd_format("[recording %0100d]\ncgroup = /%01000d\n", 1, 2);

        REQUIRE(parse(&config, text, NULL) == 0);
        CHECK_EQUAL(strlen(config.recordings[0].spec.name), 100);
        CHECK_EQUAL(strlen(config.recordings[0].spec.target.cgroup), 1001);
}

TEST(a_path_may_have_any_letters_and_systemd_escapes) {
        PTD_AUTO(ptd_freep) char *text = printed("[recording a]\ncgroup = /caf\xC3\xA9\\x2db.slice");

        CHECK_CONTAINS(text, "\ncgroup = /caf\xC3\xA9\\x2db.slice\n");
}

TEST(only_a_recording_of_everything_ignores_programs) {
        PTD_AUTO(ptd_config_clear) ptd_config config = PTD_CONFIG_INIT;

        REQUIRE(parse(&config, "[recording a]\nall=yes\n[recording b]\ncgroup=b\n", NULL) == 0);
        CHECK(!config.recordings[0].spec.on_program);
        CHECK(config.recordings[1].spec.on_program);
}

TEST(the_root_cgroup_is_everything_however_it_is_spelled) {
        static const char *const targets[] = { "cgroup = /", "cgroup = 0::/", "cgroup = //./",
                                               "cgroup = /sys/fs/cgroup/", "unit = -.slice" };

        for (size_t i = 0; i < PTD_ELEMENTS(targets); i++) {
                PTD_AUTO(ptd_config_clear) ptd_config config = PTD_CONFIG_INIT;
                PTD_AUTO(ptd_freep)
                char *text = ptd_format("[recording a]\n%s\n[recording b]\n%s\non = program", targets[i],
                                        targets[i]);

                REQUIRE(parse(&config, text, NULL) == 0);
                CHECK(!config.recordings[0].spec.on_program);
                CHECK(config.recordings[1].spec.on_program);
        }
}

TEST(recordings_are_equal_only_if_every_setting_is) {
        static const char *const others[] = {
                "unit=a.service\nbuffer-size=4096\non=program",
                "unit=b\nbuffer-size=4K",
                "cgroup=a.service\nbuffer-size=4K",
                "unit=a",
                "unit=a\nbuffer-size=8K",
                "unit=a\nbuffer-size=4K\ncyc=yes",
                "unit=a\nbuffer-size=4K\npsb-period=0",
                "unit=a\nbuffer-size=4K\non=crash",
        };

        for (size_t i = 0; i < PTD_ELEMENTS(others); i++) {
                PTD_AUTO(ptd_config_clear) ptd_config config = PTD_CONFIG_INIT;
                PTD_AUTO(ptd_freep)
                char *text =
                        ptd_format("[recording x]\nunit=a\nbuffer-size=4K\n[recording y]\n%s", others[i]);

                REQUIRE(parse(&config, text, NULL) == 0);
                CHECK_EQUAL(ptd_spec_equal(&config.recordings[0].spec, &config.recordings[1].spec), i == 0);
        }
}

TEST(a_mistake_names_its_line) {
        static const char *const cases[][2] = {
                { "\n\nbudget = lots", "ptd.conf:3: budget cannot be 'lots'" },
                { "socket =; x", "ptd.conf:1: socket cannot be ''" },
                { "socket = '\"# x\"'", "ptd.conf:1: socket cannot be ''" },
                { "socket = /run/a\x01", "ptd.conf:1: socket has a control character" },
                { "state-dir = /srv/caf\xE9", "is not UTF-8, in '/srv/caf\\xe9'" },
                { "\nlog-level = loud", "ptd.conf:2: log-level cannot be 'loud'; give error," },
                { "budget = 0", "ptd.conf:1: budget cannot be '0'" },
                { "budget = 1M\r\nbudget = 2M", "ptd.conf:2: budget is set twice" },
                { "[daemon]\nbudgte = 1M", "ptd.conf:2: 'budgte' is no setting" },
                { "[daemon]\nmax-age = 1d", "ptd.conf:2: max-age belongs under [store]" },
                { "[store]\nmax-age = 14", "ptd.conf:2: max-age cannot be '14'; give a duration" },
                { "# a\nbudget 1M\nbudget = lots", "ptd.conf:2: Write a setting as NAME = VALUE" },
                { "[recorder]", "ptd.conf:1: [recorder] is no section" },
                { "[daemon", "ptd.conf:1: A section's title stands alone" },
                { "[daemon] budget = 1M", "ptd.conf:1: A section's title stands alone" },
                { "[recording]", "ptd.conf:1: A recording needs a name" },
                { "\n[recording a]\n\n[store]", "ptd.conf:2: A recording needs exactly one of" },
                { "[recording a]\nall=yes\nunit=b", "ptd.conf:1: A recording needs exactly one of" },
                { "[recording a/b]\nall=yes", "ptd.conf:1: 'a/b' cannot name a recording" },
                { "[recording a]\nall=yes\n[recording a]",
                  "ptd.conf:3: Recording a is already defined at ptd.conf:1" },
                { "[recording a]\nall=yes\nbuffer-size=3M",
                  "ptd.conf:3: The buffer size must be a power of two" },
                { "[recording a]\nall=yes\nsource=lbr", "ptd.conf:3: 'lbr' is no source" },
                { "[recording a]\n\nunit=b.timer", "ptd.conf:3: b.timer has no processes" },
                { "[recording a]\non = crash, hang", "ptd.conf:2: 'hang' is no trigger" },
                { "[recording a]\non =", "ptd.conf:2: on names no trigger" },
                { "[recording a]\non = crash, Function:", "ptd.conf:2: 'Function:' is no trigger" },
        };

        for (size_t i = 0; i < PTD_ELEMENTS(cases); i++) {
                PTD_AUTO(ptd_freep) char *message = printed(cases[i][0]);

                CHECK_CONTAINS(message, cases[i][1]);
        }
}

TEST(utf16_and_endless_lines_are_refused) {
        PTD_AUTO(ptd_config_clear) ptd_config config = PTD_CONFIG_INIT;
        PTD_AUTO(ptd_freep) char *text = ptd_format("socket = %05000d", 1);
        ptd_error err;

        CHECK_EQUAL(ptd_config_parse(&config, "f", "\xFF\xFE[\0d\0", 6, &err), -EINVAL);
        CHECK_CONTAINS(err.message, "save it as UTF-8");
        CHECK_EQUAL(parse(&config, text, &err), -EINVAL);
        CHECK_CONTAINS(err.message, "ptd.conf:1: A line may have at most 4095 bytes");
}

static const char *write_text(const char *name, const char *text) {
        return unit_write_file(name, text, strlen(text));
}

TEST(drop_ins_are_read_in_order_after_the_main_file) {
        PTD_AUTO(ptd_config_clear) ptd_config config = PTD_CONFIG_INIT;
        const char *path = write_text("ptd.conf", "budget = 1M\n[recording a]\nall = yes");

        REQUIRE(mkdir(unit_path("ptd.conf.d"), 0700) == 0);
        write_text("ptd.conf.d/20.conf", "budget = 3M");
        write_text("ptd.conf.d/10.conf", "budget = 2M\n[recording b]\nunit = b");
        write_text("ptd.conf.d/30.conf.dpkg-old", "nonsense");
        REQUIRE(symlink("/dev/null", unit_path("ptd.conf.d/40.conf")) == 0);

        REQUIRE(ptd_config_load(path, true, &config, NULL) == 0);
        CHECK_EQUAL(config.budget_bytes, 3 * PTD_MIB);
        CHECK_EQUAL(config.n_recordings, 2);
}

TEST(only_a_named_file_must_exist) {
        PTD_AUTO(ptd_config_clear) ptd_config config = PTD_CONFIG_INIT;

        CHECK_EQUAL(ptd_config_load(unit_path("absent"), true, &config, NULL), -EINVAL);
        CHECK_EQUAL(ptd_config_load(unit_path("absent"), false, &config, NULL), 0);
        CHECK_EQUAL(config.budget_bytes, ptd_host_budget_bytes());
}
