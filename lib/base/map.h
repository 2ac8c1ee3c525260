/* A hash table from 64-bit keys to pointers or numbers. A zeroed one is empty. */
#pragma once

#include "lib/base/macro.h"

typedef struct ptd_map_entry {
        uint64_t key;
        union {
                void *pointer;
                uint64_t number;
        };
        bool used;
} ptd_map_entry;

typedef struct ptd_map {
        ptd_map_entry *entries;
        size_t count, capacity;
} ptd_map;

/* Entries move when a key is added or removed. */
ptd_map_entry *ptd_map_find(const ptd_map *map, uint64_t key);
/* Finds the key, or adds it with a zero value. NULL if memory is short. */
ptd_map_entry *ptd_map_ensure(ptd_map *map, uint64_t key);
void ptd_map_remove(ptd_map *map, uint64_t key);
/* The entry after previous, which is NULL at first; NULL at the end. */
ptd_map_entry *ptd_map_next(const ptd_map *map, const ptd_map_entry *previous);
/* Frees the table, but not what its entries point to. */
void ptd_map_clear(ptd_map *map);

static inline void *ptd_map_get(const ptd_map *map, uint64_t key) {
        ptd_map_entry *entry = ptd_map_find(map, key);

        return entry ? entry->pointer : NULL;
}

/* Visits the objects that a map points to. The body may not add or remove keys, nor use break. */
#define PTD_MAP_FOREACH(type, item, map)                                      \
        for (ptd_map_entry *at_##item = ptd_map_next((map), NULL); at_##item; \
             at_##item = ptd_map_next((map), at_##item))                      \
                for (type *item = at_##item->pointer; item; item = NULL)
