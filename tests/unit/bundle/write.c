#include <elf.h>

#include "lib/base/file.h"
#include "lib/bundle/bundle.h"
#include "lib/bundle/integrity.h"
#include "lib/bundle/pool.h"
#include "lib/format/records.h"
#include "tests/unit/unit.h"

/* A program that is linked at 0x400000, with its code in the second page. */
static const struct {
        Elf64_Ehdr header;
        Elf64_Phdr segments[2];
        uint8_t rest[0x2000];
} program = {
        .header = {
                .e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT },
                .e_phoff = sizeof(Elf64_Ehdr),
                .e_phentsize = sizeof(Elf64_Phdr),
                .e_phnum = 2,
        },
        .segments = {
                { .p_type = PT_LOAD, .p_flags = PF_R, .p_vaddr = 0x400000, .p_filesz = 0x100 },
                { .p_type = PT_LOAD, .p_flags = PF_X, .p_offset = 0x1040, .p_vaddr = 0x401040, .p_filesz = 0x100 },
        },
};

static void add_file(ptd_bundle *bundle, const char *name) {
        *PTD_APPEND(bundle->files, bundle->n_files) = (ptd_file){
                .system_path = strdup(name),
                .content = { .storage = PTD_BLOB_BORROWED,
                             .data = (const uint8_t *) &program,
                             .size = sizeof(program) },
        };
}

/* One process, which ran "old" and then "new" at the same address, and never "unused". */
static ptd_bundle *make_bundle(void) {
        const ptd_switch switches[] = { { .time_ns = 1, .pid = 7, .tid = 8 },
                                        { .time_ns = 9, .pid = 5, .tid = 5 } };
        ptd_bundle *bundle = ptd_bundle_new();
        ptd_process *process = PTD_APPEND(bundle->processes, bundle->n_processes);
        ptd_cpu *cpu = PTD_APPEND(bundle->cpus, bundle->n_cpus);

        bundle->conversion = (ptd_tsc_conversion){ .mult = 1, .zero = UINT64_MAX };
        add_file(bundle, "/bin/unused");
        add_file(bundle, "/bin/old");
        add_file(bundle, "/bin/../n\xffw");

        process->pid = 7;
        for (uint64_t file = 1; file <= 2; file++)
                *PTD_APPEND(process->mappings, process->n_mappings) = (ptd_mapping){
                        .start = 0x401000,
                        .end = 0x402000,
                        .offset = 0x1000,
                        .file = file,
                        .from_ns = file,
                };
        CHECK_EQUAL(ptd_switches_encode(switches, PTD_ELEMENTS(switches), &cpu->switches), 0);
        return bundle;
}

TEST(what_is_written_opens_again) {
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *made = make_bundle(), *bundle = NULL;
        PTD_AUTO(ptd_integrity_clear) ptd_integrity integrity = { 0 };
        const ptd_process *process;

        REQUIRE(ptd_bundle_write(made, AT_FDCWD, unit_path("b"), NULL, NULL) == 0);
        REQUIRE(ptd_bundle_open(unit_path("b"), &bundle, NULL) == 0);
        REQUIRE(bundle->n_files == 2 && bundle->n_processes == 1);
        CHECK_EQUAL(bundle->conversion.zero, UINT64_MAX);
        CHECK_STRING(
                bundle->files[ptd_process_find_mapping(bundle->processes, 0x401040, 1)->file].system_path,
                "/bin/old");

        /* LLDB gets the later program, at its first PT_LOAD; the thread comes from the switch records. */
        process = bundle->processes;
        REQUIRE(process->n_modules == 1 && process->n_tasks == 1);
        CHECK_STRING(process->modules[0].file, "modules/1/n_w");
        CHECK_EQUAL(process->modules[0].load_address, 0x400000);
        CHECK_EQUAL(process->tasks[0].tid, 8);

        CHECK_EQUAL(ptd_bundle_check(bundle, &integrity), 0);
        CHECK(integrity.matched == 4 && integrity.n_problems == 0);
}

TEST(a_truncated_module_becomes_a_named_gap) {
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *made = make_bundle(), *bundle = NULL;
        int fd = open(unit_write_file("short", &program, 100), O_RDONLY | O_CLOEXEC);

        made->files[2].content = (ptd_blob){ .storage = PTD_BLOB_FD, .fd = fd, .size = sizeof(program) };
        REQUIRE(ptd_bundle_write(made, AT_FDCWD, unit_path("b"), NULL, NULL) == 0);
        REQUIRE(ptd_bundle_open(unit_path("b"), &bundle, NULL) == 0);
        CHECK_CONTAINS(bundle->files[1].missing, "truncated");
        CHECK(!bundle->files[1].damaged);
}

TEST(a_pool_stores_equal_modules_once) {
        PTD_AUTO(ptd_module_pool_clear) ptd_module_pool pool = { .path = unit_path("pool") };
        ptd_write_options options = { .module_pool = &pool };
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *bundle = make_bundle();
        struct stat st;

        REQUIRE(ptd_bundle_write(bundle, AT_FDCWD, unit_path("a"), &options, NULL) == 0);
        REQUIRE(ptd_bundle_write(bundle, AT_FDCWD, unit_path("b"), &options, NULL) == 0);
        REQUIRE(stat(unit_path("b/modules/0/old"), &st) == 0);
        CHECK_EQUAL(st.st_nlink, 5);
        CHECK_EQUAL(st.st_mode & 0777, 0600);
}

TEST(an_extra_file_appears_with_the_bundle) {
        ptd_blob extra = {
                .storage = PTD_BLOB_BORROWED, .data = (const uint8_t *) "x", .size = 1, .path = "note"
        };
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *bundle = make_bundle();
        PTD_AUTO(ptd_freep) char *text = NULL;

        REQUIRE(ptd_bundle_write(bundle, AT_FDCWD, unit_path("b"), &(ptd_write_options){ .extra = &extra },
                                 NULL) == 0);
        REQUIRE(ptd_read_file(AT_FDCWD, unit_path("b/note"), 10, &text, NULL) == 0);
        CHECK_STRING(text, "x");
}
