/* The tests compare the rebuilt stack at each call of probe() with the one that the source implies. */
#pragma once

#if !defined(KEEP) && defined(__clang__)
#define KEEP __attribute__((noinline))
#elif !defined(KEEP)
#define KEEP __attribute__((noipa))
#endif

static volatile int sink;

KEEP static void probe(void) {
        sink = sink + 1;
}

/* Keeps the call before it from becoming a tail call. */
#define NO_TAIL_CALL() (sink = 0)
