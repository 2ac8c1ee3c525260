#include "lib/base/map.h"
#include "lib/base/array.h"
#include "tests/unit/unit.h"

#define KEYS 300

TEST(behaves_like_an_array) {
        PTD_AUTO(ptd_map_clear) ptd_map map = { 0 };
        uint64_t expected[KEYS] = { 0 }, seed = 1;
        size_t present = 0, visited = 0;

        for (uint64_t step = 1; step < 20000; step++) {
                uint64_t index = unit_random(&seed) % KEYS, key = index << 40;
                ptd_map_entry *entry = ptd_map_find(&map, key);

                REQUIRE((entry ? entry->number : 0) == expected[index]);
                expected[index] = unit_random(&seed) % 2 ? step : 0;
                if (expected[index])
                        ptd_map_ensure(&map, key)->number = step;
                else
                        ptd_map_remove(&map, key);
        }

        for (size_t i = 0; i < KEYS; i++)
                present += expected[i] > 0;
        for (ptd_map_entry *entry = NULL; (entry = ptd_map_next(&map, entry));)
                visited++;
        CHECK_EQUAL(map.count, present);
        CHECK_EQUAL(visited, present);
}

TEST(arrays_grow_again_after_shrinking) {
        PTD_AUTO(ptd_freep) int *items = NULL;
        size_t count = 0;
        int sum = 0;

        for (int i = 0; i < 100; i++)
                *PTD_APPEND(items, count) = 1;
        count = 8;
        for (int i = 0; i < 100; i++)
                *PTD_APPEND(items, count) += 2;

        PTD_FOREACH(item, items, count)
                sum += *item;
        CHECK_EQUAL(sum, 208);
}
