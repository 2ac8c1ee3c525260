/* Returns from main(), or with an argument crashes in a function that a tail call led to. */
#include "probe.h"

static int *volatile nowhere;

KEEP static void finish(void) {
        probe();
        *nowhere = 1;
}

KEEP static void forward(void) {
        finish();
}

int main(int argc, char **argv) {
        if (argc > 1 && argv[1][0] != '\0')
                forward();
        return NO_TAIL_CALL();
}
