#include "lib/symbols/jit-names.h"
#include "tests/unit/unit.h"

#define TEXT(literal)                                     \
        ((ptd_blob){ .storage = PTD_BLOB_BORROWED,        \
                     .data = (const uint8_t *) (literal), \
                     .size = sizeof(literal) - 1 })

static void check_next(const ptd_blob *text, size_t *offset, uint64_t start, uint64_t end,
                       const char *name) {
        ptd_perf_map_line line = { .name = "" };
        char found[PTD_PERF_MAP_MAX_NAME + 1];

        CHECK(ptd_perf_map_next(text, offset, &line));
        CHECK_EQUAL(line.start, start);
        CHECK_EQUAL(line.end, end);
        snprintf(found, sizeof(found), "%.*s", line.name_length, line.name);
        CHECK_STRING(found, name);
}

TEST(a_perf_map_is_read_as_each_jit_writes_it_and_the_rest_is_skipped) {
        const ptd_blob text = TEXT("3a10 2c JS:*work app.js:3:14\n"
                                   "0x00007f00 0x0000000000000040 long Shop.work(int)\r\n"
                                   "\n10\n20 8\n20 8 \n-20 8 negative\n30 0 empty\nroot:x:0:0\n"
                                   "ffffffffffffffff 2 wraps\n1ffffffffffffffff 1 huge\n 40 8 indented\n"
                                   "50\t8\tends\0here\n"
                                   "60 8 unfinish");
        size_t offset = 0;

        check_next(&text, &offset, 0x3a10, 0x3a3c, "JS:*work app.js:3:14");
        check_next(&text, &offset, 0x7f00, 0x7f40, "long Shop.work(int)");
        check_next(&text, &offset, 0x50, 0x58, "ends");
        CHECK_EQUAL(ptd_perf_map_count(&text), 3);
}

/* What the lines say of an address, found the slow way. */
static ptd_jit_name search_lines(const ptd_perf_map_line *lines, size_t count, uint64_t address) {
        ptd_jit_name found = { 0 };

        PTD_FOREACH(line, lines, count)
                if (line->start <= address && address < line->end) {
                        found.contested |= found.line && *found.line->name != *line->name;
                        found.line = line;
                }
        return found;
}

TEST(the_last_line_counts_and_is_contested_by_an_earlier_one_of_another_name) {
        for (unsigned round = 0, seed = 1; round < 200; round++) {
                ptd_perf_map_line lines[32];
                size_t count = round % PTD_ELEMENTS(lines), kept = round % 3 ? count : count / 2,
                       left = kept;
                char buffer[1024];
                ptd_blob text = { .storage = PTD_BLOB_BORROWED, .data = (uint8_t *) buffer };
                ptd_jit_names *names;

                PTD_FOREACH(line, lines, count) {
                        unsigned start = rand_r(&seed) % 100, size = 1 + rand_r(&seed) % 20;

                        *line = (ptd_perf_map_line){ start, start + size, &"abc"[rand_r(&seed) % 3], 1 };
                        text.size += sprintf(buffer + text.size, "%x %x %c\n", start, size, *line->name);
                }
                names = ptd_jit_names_new(&text, &left);
                CHECK_EQUAL(left, 0);
                for (uint64_t address = 0; address < 128; address++) {
                        ptd_jit_name expected = search_lines(lines + count - kept, kept, address);
                        ptd_jit_name found = ptd_jit_names_find(names, address);

                        CHECK_EQUAL(found.line ? *found.line->name : 0,
                                    expected.line ? *expected.line->name : 0);
                        CHECK_EQUAL(found.contested, expected.contested);
                        CHECK(found.start <= address && address < found.end);
                        CHECK(search_lines(lines + count - kept, kept, found.start).line == expected.line);
                        CHECK(search_lines(lines + count - kept, kept, found.end - 1).line == expected.line);
                }
                ptd_jit_names_free(names);
        }
}

TEST(a_jit_name_matches_as_people_type_it) {
        CHECK(ptd_jit_name_matches("JS:*work app.js:3:14", "work"));
        CHECK(ptd_jit_name_matches("LazyCompile:~work app.js:3", "work"));
        CHECK(ptd_jit_name_matches("py::Shop.work:app.py", "Shop.work"));
        CHECK(ptd_jit_name_matches("long Shop.work(int, long)", "Shop.work"));
        CHECK(ptd_jit_name_matches("long Shop.work(int, long)", "Shop.work(int, long)"));
        CHECK(ptd_jit_name_matches("int32[] [App] Shop.Cart::Total(class Order)[QuickJitted]",
                                   "Shop.Cart.Total"));
        CHECK(ptd_jit_name_matches("instance void [App] Cart::Add(int32)[OptimizedTier1]",
                                   "Cart::Add(int32)"));
        CHECK(!ptd_jit_name_matches("instance void [App] Cart::AddAll()[QuickJitted]", "Cart.Add"));
        CHECK(!ptd_jit_name_matches("instance void [App] Cart::Add()[QuickJitted]", "Car"));
        CHECK(ptd_jit_name_matches("Interpreter", "Interpreter"));
        CHECK(!ptd_jit_name_matches("JS:*worker app.js:3:14", "work"));
        CHECK(!ptd_jit_name_matches("py::worker:app.py", "work"));
        CHECK(!ptd_jit_name_matches("long Shop.work(int)", "long"));
}
