/* CUnit tests that register themselves. Each file is a suite. */
#pragma once

#include <CUnit/CUnit.h>

#include "lib/base/macro.h"

void unit_register(const char *file, const char *name, void (*test)(void));

#define TEST(name)                                                       \
        static void test_##name(void);                                   \
        __attribute__((constructor)) static void register_##name(void) { \
                unit_register(__FILE__, #name, test_##name);             \
        }                                                                \
        static void test_##name(void)

void unit_check_equal(uint64_t actual, uint64_t expected, const char *text, const char *file, int line);
void unit_check_string(const char *actual, const char *expected, bool whole, const char *file, int line);

/* These show both values when they differ. */
#define CHECK(condition) CU_assertImplementation(!!(condition), __LINE__, #condition, __FILE__, "", CU_FALSE)
#define CHECK_EQUAL(actual, expected) \
        unit_check_equal((uint64_t) (actual), (uint64_t) (expected), #actual, __FILE__, __LINE__)
#define CHECK_STRING(actual, expected) unit_check_string((actual), (expected), true, __FILE__, __LINE__)
#define CHECK_CONTAINS(actual, part) unit_check_string((actual), (part), false, __FILE__, __LINE__)

/* Ends the test if the condition fails. */
#define REQUIRE(condition)                                                                    \
        do {                                                                                  \
                bool holds_ = (condition);                                                    \
                CU_assertImplementation(holds_, __LINE__, #condition, __FILE__, "", CU_TRUE); \
                if (!holds_)                                                                  \
                        __builtin_unreachable();                                              \
        } while (0)

/* A path in a directory that is empty when each test starts. It lasts until the test ends. */
const char *unit_path(const char *name);
/* Writes a file there, and returns its path. */
const char *unit_write_file(const char *name, const void *data, size_t size);

/* The next number of a seeded sequence. */
uint64_t unit_random(uint64_t *state);
