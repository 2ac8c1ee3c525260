/* What the commands of ptd-truth share. As a test tool, it exits on any failure and frees nothing. */
#pragma once

#include <err.h>
#include <inttypes.h>

#include "lib/base/array.h"

static inline void *must(void *pointer, const char *text) {
        if (!pointer)
                err(EXIT_FAILURE, "%s", text);
        return pointer;
}
#define MUST(pointer) ((__typeof__(pointer)) must((pointer), #pointer))
#define APPEND(items, count) MUST(PTD_APPEND(items, count))

uint64_t parse_number(const char *text);
/* Below bound, from a seeded sequence. */
uint64_t random_below(uint64_t *state, uint64_t bound);

int command_record(int argc, char **argv);
int command_bundle(int argc, char **argv);
int command_damage(int argc, char **argv);
int command_generate(int argc, char **argv);
