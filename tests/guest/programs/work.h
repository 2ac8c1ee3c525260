/* Deterministic work whose branches follow no short pattern, so that a misplaced one shows. */
#pragma once

#include <stdint.h>

#define NOINLINE __attribute__((noinline, unused))

static volatile uint32_t sink;

static inline uint32_t next_random(uint32_t *state) {
        *state = *state * 1664525 + 1013904223;
        return *state >> 16;
}

static NOINLINE uint32_t collatz_steps(uint32_t n) {
        if (n <= 1)
                return 0;
        return 1 + collatz_steps(n % 2 ? 3 * n + 1 : n / 2);
}

static NOINLINE uint32_t count_bits(uint32_t n) {
        uint32_t bits = 0;

        for (; n > 0; n /= 2)
                if (n % 2)
                        sink = ++bits;
        return bits;
}

/* Makes direct and indirect calls, some of them deeper than the CPU's return stack. */
static NOINLINE void work(uint32_t seed, unsigned rounds) {
        static uint32_t (*const volatile steps[])(uint32_t) = { collatz_steps, count_bits, count_bits };

        for (unsigned i = 0; i < rounds; i++) {
                uint32_t choice = next_random(&seed);

                sink = steps[choice % 3](choice % 64);
        }
}
