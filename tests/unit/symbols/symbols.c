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

TEST(a_name_gives_its_place_in_the_file) {
        PTD_AUTO(fixture_close) fixture f = fixture_open(NULL, 0, (ptd_window){ 0 });
        uint64_t offset = 0;

        CHECK_EQUAL(ptd_find_function("/proc/self/exe", "toy::method", &offset, NULL), 0);
        CHECK_EQUAL(offset, fixture_locate(&f, AT(toy_method, 0)).file_offset);
        CHECK_EQUAL(ptd_find_function("/proc/self/exe", "nonesuch", &offset, NULL), -ENOENT);
        CHECK_EQUAL(ptd_find_function(unit_write_file("script", "#!/bin/sh\n", 10), "main", &offset, NULL),
                    -ENOEXEC);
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
