/* Crashes under frames that have arguments of several kinds, some of which optimised code does not keep. */
#include <stddef.h>

#define APART __attribute__((noipa))

APART static int bump(long *counter, short step) {
        return (int) (*counter += step);
}

APART static int even(int depth, unsigned port) {
        return bump(NULL, -7) + depth + (int) port;
}

APART static int odd(int depth, unsigned port) {
        return even(depth - 1, port) * depth;
}

APART static int start(char tag, long token) {
        return odd(tag - 'p', (unsigned) token + 8039) + 1;
}

int main(void) {
        return start('q', 41) + 1;
}
