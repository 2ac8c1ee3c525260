/* Visits the objects that a ptd_map points to. The body may not add or remove keys, nor use break. */
#pragma once

#include "lib/base/map.h"

#define PTD_MAP_FOREACH(type, item, map)                                      \
        for (ptd_map_entry *at_##item = ptd_map_next((map), NULL); at_##item; \
             at_##item = ptd_map_next((map), at_##item))                      \
                for (type *item = at_##item->pointer; item; item = NULL)
