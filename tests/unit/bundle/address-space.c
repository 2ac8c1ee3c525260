#include "lib/bundle/address-space.h"
#include "tests/unit/unit.h"

#define PAGE UINT64_C(0x1000)
#define N_PAGES 16
#define N_STEPS 300

/* What the page held at a time, as a file's address plus the offset in it; 0 for nothing. */
static uint64_t look_up(const ptd_address_space *space, uint64_t address, uint64_t time_ns) {
        uint64_t found = 0;

        for (size_t i = 0; i < space->n_live + space->n_past; i++) {
                const ptd_region *r = i < space->n_live ? &space->live[i] : &space->past[i - space->n_live];

                if (r->start <= address && address < r->end && r->from_ns <= time_ns &&
                    (!r->until_ns || time_ns < r->until_ns)) {
                        CHECK_EQUAL(found, 0);
                        found = (uintptr_t) r->backing + r->offset + address - r->start;
                }
        }
        return found;
}

TEST(random_mappings_agree_with_a_table_of_pages) {
        static uint64_t pages[N_STEPS][N_PAGES];
        ptd_backing files[] = { { .n_references = 1 }, { .n_references = 1 } };
        ptd_address_space space = { 0 };
        uint64_t seed = 1;

        for (uint64_t time = 1; time < N_STEPS; time++) {
                uint64_t first = unit_random(&seed) % N_PAGES,
                         count = 1 + unit_random(&seed) % (N_PAGES - first);
                ptd_region region = {
                        .start = first * PAGE,
                        .end = (first + count) * PAGE,
                        .offset = time << 32,
                        .backing = &files[time % 2],
                        .from_ns = time,
                };
                bool unmap = unit_random(&seed) % 5 == 0;

                if (unmap)
                        ptd_address_space_unmap(&space, region.start, region.end, time);
                else
                        REQUIRE(ptd_address_space_map(&space, region) == 0);
                memcpy(pages[time], pages[time - 1], sizeof(pages[0]));
                for (uint64_t i = 0; i < count; i++)
                        pages[time][first + i] =
                                unmap ? 0 : (uintptr_t) region.backing + region.offset + i * PAGE;
        }
        for (uint64_t time = 0; time < N_STEPS; time++)
                for (uint64_t page = 0; page < N_PAGES; page++)
                        CHECK_EQUAL(look_up(&space, page * PAGE, time), pages[time][page]);

        ptd_address_space_clear(&space);
        CHECK(files[0].n_references == 1 && files[1].n_references == 1);
}

TEST(a_long_history_is_bounded_and_forgets_into_gaps) {
        ptd_backing file = { .n_references = 1 };
        PTD_AUTO(ptd_address_space_clear) ptd_address_space space = { 0 };
        const uint64_t last = 3 * PTD_MAX_PAST_REGIONS;

        for (uint64_t time = 1; time <= last; time++)
                ptd_address_space_map(
                        &space,
                        (ptd_region){ .end = PAGE, .offset = time, .backing = &file, .from_ns = time });
        CHECK(space.n_past <= PTD_MAX_PAST_REGIONS);
        CHECK_EQUAL(look_up(&space, 0, 1), 0);
        CHECK_EQUAL(look_up(&space, 0, last - 1), (uintptr_t) &file + last - 1);
}
