/* A few thousand instructions of calls, branches and indirect calls. WORK_SEED varies the code. */
#pragma once

#ifndef WORK_SEED
#define WORK_SEED 1
#endif

#ifndef NOINLINE
#define NOINLINE __attribute__((noinline))
#endif

static volatile unsigned sink;

NOINLINE static unsigned fibonacci(unsigned n) {
        return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

NOINLINE static unsigned collatz(unsigned n) {
        unsigned steps = 0;

        for (n += WORK_SEED; n > 1 && steps < 12; steps++)
                if (n % 2)
                        sink = n = 3 * n + 1;
                else
                        n /= 2;
        return steps;
}

NOINLINE static unsigned scramble(unsigned n) {
        __asm__ volatile(".rept %c0; nop; .endr" : : "i"(3 * WORK_SEED));
        return n * 2654435761U;
}

NOINLINE static unsigned work(unsigned rounds) {
        static unsigned (*const volatile steps[])(unsigned) = { scramble, collatz, scramble, fibonacci };
        unsigned sum = 0;

        for (unsigned i = 0; i < rounds; i++)
                sum += steps[(i + i / 5 * WORK_SEED) % 4](i % 6);
        return sink = sum;
}
