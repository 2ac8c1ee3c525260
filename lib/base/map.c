#include "lib/base/map.h"

#define FIRST_CAPACITY 16

static size_t home_of(const ptd_map *map, uint64_t key) {
        /* Two rounds, so that keys that differ only in high or only in low bits both spread. */
        key = (key ^ key >> 32) * UINT64_C(0x9e3779b97f4a7c15);
        key = (key ^ key >> 29) * UINT64_C(0xbf58476d1ce4e5b9);
        return (key >> 32) & (map->capacity - 1);
}

/* The key's entry, or the free one where it belongs. */
static ptd_map_entry *probe(const ptd_map *map, uint64_t key) {
        size_t i = home_of(map, key);

        while (map->entries[i].used && map->entries[i].key != key)
                i = (i + 1) & (map->capacity - 1);
        return &map->entries[i];
}

static bool grow(ptd_map *map) {
        ptd_map grown = { .count = map->count, .capacity = PTD_MAX(2 * map->capacity, FIRST_CAPACITY) };

        grown.entries = calloc(grown.capacity, sizeof(*grown.entries));
        if (!grown.entries)
                return false;

        for (ptd_map_entry *entry = NULL; (entry = ptd_map_next(map, entry));)
                *probe(&grown, entry->key) = *entry;
        free(map->entries);
        *map = grown;
        return true;
}

ptd_map_entry *ptd_map_find(const ptd_map *map, uint64_t key) {
        ptd_map_entry *entry;

        if (map->count == 0)
                return NULL;
        entry = probe(map, key);
        return entry->used ? entry : NULL;
}

ptd_map_entry *ptd_map_ensure(ptd_map *map, uint64_t key) {
        ptd_map_entry *entry = ptd_map_find(map, key);

        if (entry)
                return entry;
        if (2 * map->count >= map->capacity && !grow(map))
                return NULL;

        entry = probe(map, key);
        *entry = (ptd_map_entry){ .key = key, .used = true };
        map->count++;
        return entry;
}

void ptd_map_remove(ptd_map *map, uint64_t key) {
        ptd_map_entry *entry = ptd_map_find(map, key);
        size_t mask = map->capacity - 1, hole;

        if (!entry)
                return;

        /* Pulls back each later entry whose probe would otherwise end at the hole. */
        hole = entry - map->entries;
        for (size_t i = (hole + 1) & mask; map->entries[i].used; i = (i + 1) & mask)
                if (((i - home_of(map, map->entries[i].key)) & mask) >= ((i - hole) & mask)) {
                        map->entries[hole] = map->entries[i];
                        hole = i;
                }
        map->entries[hole].used = false;
        map->count--;
}

ptd_map_entry *ptd_map_next(const ptd_map *map, const ptd_map_entry *previous) {
        for (size_t i = previous ? (size_t) (previous - map->entries) + 1 : 0; i < map->capacity; i++)
                if (map->entries[i].used)
                        return &map->entries[i];
        return NULL;
}

void ptd_map_clear(ptd_map *map) {
        free(map->entries);
        *map = (ptd_map){ 0 };
}
