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
        PTD_FOREACH(shared, space->shared, space->n_shared)
                PTD_FOREACH(r, shared->list->regions, shared->list->count)
                        if (r->start <= address && address < r->end &&
                            PTD_MAX(r->from_ns, shared->from_ns) <= time_ns &&
                            (!shared->until_ns || time_ns < shared->until_ns)) {
                                CHECK_EQUAL(found, 0);
                                found = (uintptr_t) r->backing + r->offset + address - r->start;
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

static void grow_to(ptd_address_space *space, ptd_backing *file, uint64_t n_pages, uint64_t time_ns) {
        REQUIRE(ptd_address_space_map(
                        space, (ptd_region){ .end = n_pages * PAGE, .backing = file, .from_ns = time_ns }) ==
                0);
}

TEST(a_growing_gap_takes_no_history_and_hides_no_earlier_code) {
        ptd_backing jit = { .n_references = 1, .missing = true }, file = { .n_references = 1 };
        PTD_AUTO(ptd_address_space_clear) ptd_address_space space = { 0 };
        const uint64_t last = 3 * PTD_MAX_PAST_REGIONS, address = last * PAGE;

        for (uint64_t time = 1; time <= last; time++)
                grow_to(&space, &jit, time, time);
        CHECK_EQUAL(space.n_past, 0);
        CHECK_EQUAL(look_up(&space, 0, 1), (uintptr_t) &jit);

        /* The region grows over a library that is known to have gone, and then over one that is not. */
        for (uint64_t i = 0; i < 2; i++) {
                uint64_t start = address + i * PAGE, time = last + 10 * (i + 1);

                REQUIRE(ptd_address_space_map(&space, (ptd_region){ .start = start,
                                                                    .end = start + PAGE,
                                                                    .backing = &file,
                                                                    .from_ns = time }) == 0);
                if (i == 0)
                        ptd_address_space_unmap(&space, start, start + PAGE, time + 2);
                grow_to(&space, &jit, last + i + 1, time + 4);
                CHECK_EQUAL(look_up(&space, start, time - 1), 0);
                CHECK_EQUAL(look_up(&space, start, time + 1), (uintptr_t) &file);
                CHECK_EQUAL(look_up(&space, start, time + 5), (uintptr_t) &jit + start);
        }
}

TEST(a_gap_grows_downward_too) {
        ptd_backing stack = { .n_references = 1, .missing = true };
        PTD_AUTO(ptd_address_space_clear) ptd_address_space space = { 0 };

        for (uint64_t page = 100; page-- > 0;)
                REQUIRE(ptd_address_space_map(&space, (ptd_region){ .start = page * PAGE,
                                                                    .end = 100 * PAGE,
                                                                    .backing = &stack,
                                                                    .from_ns = 100 - page }) == 0);
        CHECK_EQUAL(space.n_past, 0);
        CHECK_EQUAL(look_up(&space, 0, 100), (uintptr_t) &stack);
}

static void map_pages(ptd_address_space *space, ptd_backing *file, uint64_t first, uint64_t end) {
        for (uint64_t page = first; page < end; page++)
                REQUIRE(ptd_address_space_map(space, (ptd_region){ .start = page * PAGE,
                                                                   .end = (page + 1) * PAGE,
                                                                   .offset = page * PAGE,
                                                                   .backing = file,
                                                                   .from_ns = 1 }) == 0);
}

TEST(children_share_regions_through_exec_and_until_they_change_one) {
        ptd_backing file = { .n_references = 1 };
        ptd_address_space parent = { 0 }, child = { 0 }, changer = { 0 };

        map_pages(&parent, &file, 0, 100);
        ptd_address_space_share(&parent, NULL);
        REQUIRE(ptd_address_space_inherit(&child, &parent, 5) == 0 &&
                ptd_address_space_inherit(&changer, &parent, 0) == 0);
        ptd_address_space_unmap(&child, 0, UINT64_MAX, 10);
        CHECK_EQUAL(file.n_references, 101);
        CHECK(!ptd_address_space_find(&child, 7 * PAGE));
        for (uint64_t time = 1; time < 12; time++)
                CHECK_EQUAL(look_up(&child, 7 * PAGE, time),
                            time >= 5 && time < 10 ? (uintptr_t) &file + 7 * PAGE : 0);

        ptd_address_space_unmap(&changer, 7 * PAGE, 8 * PAGE, 10);
        CHECK(look_up(&changer, 7 * PAGE, 9) && !look_up(&changer, 7 * PAGE, 10) &&
              look_up(&changer, 8 * PAGE, 10));
        CHECK(ptd_address_space_find(&parent, 7 * PAGE));

        ptd_address_space_clear(&parent);
        ptd_address_space_clear(&child);
        ptd_address_space_clear(&changer);
        CHECK_EQUAL(file.n_references, 1);
}

TEST(relatives_that_each_have_a_region_of_their_own_come_to_share_the_rest) {
        ptd_backing file = { .n_references = 1 };
        ptd_address_space spaces[20] = { 0 };

        for (size_t i = 0; i < PTD_ELEMENTS(spaces); i++) {
                size_t count = 0;

                map_pages(&spaces[i], &file, 0, 100);
                map_pages(&spaces[i], &file, 200 + i, 201 + i);
                ptd_address_space_share(&spaces[i], i > 0 ? &spaces[i - 1] : NULL);
                PTD_FOREACH_LIVE_REGION(region, &spaces[i])
                        count += region->start < 100 * PAGE || region->start == (200 + i) * PAGE;
                CHECK_EQUAL(count, 101);
        }
        CHECK_EQUAL(file.n_references, 1 + 2 * 100 + PTD_ELEMENTS(spaces));
        PTD_FOREACH(space, spaces, PTD_ELEMENTS(spaces))
                ptd_address_space_clear(space);
        CHECK_EQUAL(file.n_references, 1);
}

/* As the kernel places libraries: each below the last. */
static void load_library(ptd_address_space *space, ptd_backing *file, uint64_t index, uint64_t time_ns) {
        uint64_t start = (1000 - index) * PAGE;

        REQUIRE(ptd_address_space_map(space, (ptd_region){ .start = start,
                                                           .end = start + PAGE,
                                                           .offset = start,
                                                           .backing = file,
                                                           .from_ns = time_ns }) == 0);
}

TEST(workers_that_each_load_the_same_libraries_share_them_and_hide_no_other_code) {
        enum {
                N_WORKERS = 20,
                N_LIBRARIES = 500,
                REPLACER = 7,
                BLINDED = 9,
                CHANGED = 100
        };
        ptd_backing file = { .n_references = 1 }, other = { .n_references = 1 };
        ptd_address_space spaces[N_WORKERS] = { 0 }, *leader = NULL;
        uint64_t changed_ns = 10 * CHANGED, changed = (1000 - CHANGED) * PAGE;

        for (size_t i = 0; i < N_WORKERS; i++)
                for (uint64_t library = 1; library <= N_LIBRARIES; library++) {
                        if (i == REPLACER && library == CHANGED)
                                load_library(&spaces[i], &other, library, changed_ns - 5);
                        load_library(&spaces[i], &file, library, 10 * library);
                        if (ptd_address_space_share_added(
                                    &spaces[i], leader, i == BLINDED && library >= CHANGED ? changed_ns : 0,
                                    library == N_LIBRARIES))
                                leader = &spaces[i];
                }

        CHECK(file.n_references < 2 * N_LIBRARIES);
        for (size_t i = 0; i < N_WORKERS; i++)
                for (uint64_t library = 1; library <= N_LIBRARIES; library++)
                        CHECK_EQUAL(look_up(&spaces[i], (1000 - library) * PAGE, 10 * library),
                                    (uintptr_t) &file + (1000 - library) * PAGE);
        CHECK_EQUAL(look_up(&spaces[REPLACER], changed, changed_ns - 1), (uintptr_t) &other + changed);
        CHECK_EQUAL(look_up(&spaces[BLINDED], changed, changed_ns - 1), 0);

        PTD_FOREACH(space, spaces, N_WORKERS)
                ptd_address_space_clear(space);
        CHECK_EQUAL(file.n_references + other.n_references, 2);
}
