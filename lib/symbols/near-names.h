/* The functions that a user may have meant, when none has the name that was typed. */
#pragma once

#include "lib/base/macro.h"

#define PTD_MAX_NEAR_NAMES 3

/* A zeroed one is empty. The nearest comes first. */
typedef struct ptd_near_names {
        struct {
                char name[96];
                unsigned distance;
        } items[PTD_MAX_NEAR_NAMES];
        size_t count;
} ptd_near_names;

/* Takes the symbol in if it is among the nearest. */
void ptd_near_names_offer(ptd_near_names *near, const char *wanted, const char *symbol);

typedef struct ptd_near_phrase {
        char text[PTD_MAX_NEAR_NAMES * 100 + 16];
} ptd_near_phrase;

/* "did you mean a, b or c?" */
ptd_near_phrase ptd_near_names_phrase(const ptd_near_names *near);
