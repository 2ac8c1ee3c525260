#include <fcntl.h>

#include "lib/symbols/find-function.h"
#include <sys/auxv.h>

#include "lib/symbols/module.h"
#include "tests/unit/analysis/fixture.h"

TEST(an_address_gives_its_function_and_instruction) {
        PTD_AUTO(fixture_close) fixture f = fixture_open(NULL, 0, (ptd_window){ 0 });
        ptd_location location = fixture_locate(&f, AT(toy_method, 5));
        ptd_instruction instruction;

        CHECK_STRING(location.label, "toy::method(int)");
        CHECK_STRING(location.function->module, "toys");
        CHECK(location.offset == 5 && location.start == AT(toy_method, 0) &&
              location.end == AT(toy_method, 32));

        location = fixture_locate(&f, AT(toy_a, 0));
        REQUIRE(location.entry && ptd_location_instruction(&location, AT(toy_a, 0), &instruction));
        CHECK_CONTAINS(instruction.text, " *0x8(%rax)");
        CHECK_EQUAL(instruction.length, 3);

        CHECK_STRING(fixture_locate(&f, 16).function->name, "[unknown]");
}

TEST(a_cold_part_belongs_to_its_function) {
        PTD_AUTO(fixture_close) fixture f = fixture_open(NULL, 0, (ptd_window){ 0 });
        ptd_location cold = fixture_locate(&f, AT(toy_a_cold, 0));

        CHECK_STRING(cold.label, "toy_a.cold");
        CHECK(!cold.entry && cold.function == fixture_locate(&f, AT(toy_a, 0)).function);
}

static int find(const char *path, const char *name, ptd_function_entry *ret, ptd_error *err) {
        PTD_AUTO(ptd_file_clear) ptd_file file = { .system_path = strdup(path) };
        PTD_AUTO(ptd_module_clear) ptd_module module = { 0 };

        if (ptd_blob_map(&file.content, AT_FDCWD, path) < 0)
                return -EIO;
        ptd_module_load(&module, &file, NULL);
        return ptd_find_function(&module, name, ret, &(ptd_near_names){ 0 }, err);
}

TEST(a_slip_gets_the_names_that_are_near) {
        static const char *const cases[][2] = {
                { "toy::mehtod", "did you mean toy::method" },
                { "Toy_A", "did you mean toy_a" },
                { "ptd_find_functoin", "did you mean ptd_find_function" },
                { "near_names_off", "did you mean ptd_near_names_offer?" },
                { "qqqqqqqqqq", "install its debug file" },
        };

        for (size_t i = 0; i < PTD_ELEMENTS(cases); i++) {
                ptd_error err = { 0 };

                CHECK_EQUAL(find("/proc/self/exe", cases[i][0], &(ptd_function_entry){ 0 }, &err), -ENOENT);
                CHECK_CONTAINS(err.message, cases[i][1]);
        }
}

TEST(a_name_gives_its_place_in_the_file) {
        PTD_AUTO(fixture_close) fixture f = fixture_open(NULL, 0, (ptd_window){ 0 });
        ptd_function_entry entry = { 0 };

        CHECK_EQUAL(find("/proc/self/exe", "toy::method", &entry, NULL), 0);
        CHECK_EQUAL(entry.offset, fixture_locate(&f, AT(toy_method, 0)).file_offset);
        CHECK_EQUAL(find("/proc/self/exe", "nonesuch", &entry, NULL), -ENOENT);
        CHECK_EQUAL(find(unit_write_file("script", "#!/bin/sh\n", 10), "main", &entry, NULL), -ENOEXEC);
}

/* Whether the ranges are in order and one of them has this name. */
static bool load_and_find(uint8_t *data, size_t size, const char *name) {
        ptd_file file = { .content = { PTD_BLOB_BORROWED, data, .size = size } };
        PTD_AUTO(ptd_module_clear) ptd_module module;
        uint64_t end = 0;
        bool found = false, ordered = true;

        ptd_module_load(&module, &file, NULL);
        PTD_FOREACH(range, module.table.ranges, module.table.n_ranges) {
                ordered &= end <= range->start && range->start < range->end;
                end = range->end;
                found |= range->symbols->name && ptd_streq(range->symbols->name, name);
                ptd_module_landing_pad(&module, range->start);
        }
        CHECK(ordered);
        return found;
}

TEST(the_vdso_has_names_and_survives_damage) {
        const Elf64_Ehdr *vdso = (const Elf64_Ehdr *) getauxval(AT_SYSINFO_EHDR);
        size_t size = vdso->e_shoff + vdso->e_shnum * sizeof(Elf64_Shdr);
        PTD_AUTO(ptd_freep) uint8_t *copy = malloc(size);
        uint64_t seed = 1;

        REQUIRE(copy);
        CHECK(load_and_find(memcpy(copy, vdso, size), size, "clock_gettime"));
        for (int round = 0; round < 2000; round++) {
                memcpy(copy, vdso, size);
                for (int i = 0; i < 30; i++)
                        copy[unit_random(&seed) % size] = unit_random(&seed);
                load_and_find(copy, size, "clock_gettime");
        }
}
