/* Has each kind of frame that gdb must be led through, and then crashes. */
#include <alloca.h>
#include <setjmp.h>
#include <signal.h>
#include <stddef.h>

#define APART __attribute__((noinline, noclone))

static volatile int total;
static int *volatile nowhere;
static jmp_buf way_out;

APART static int leaf(int n) {
        total += n;
        return total;
}

APART static int recurse(int n) {
        int below = n > 0 ? recurse(n - 1) : 0;

        return leaf(below) + total;
}

APART static int grow(int n) {
        volatile char *room = alloca(n);

        room[0] = (char) leaf(n);
        return room[0];
}

APART static int realign(int n) {
        volatile int aligned[n] __attribute__((aligned(64))), fixed __attribute__((aligned(64))) = n;

        aligned[0] = grow(fixed);
        return aligned[0];
}

APART static void handle(int signal) {
        total = leaf(signal) + 1;
}

APART static void escape(void) {
        _longjmp(way_out, leaf(1));
}

int main(void) {
        recurse(2);
        realign(total % 8 + 3);
        signal(SIGUSR1, handle);
        raise(SIGUSR1);
        if (_setjmp(way_out) == 0)
                escape();
        *nowhere = leaf(2);
}
