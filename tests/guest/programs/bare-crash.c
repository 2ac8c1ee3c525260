/* Works, then dies of a write through a null pointer. */
#include "bare.h"
#include "work.h"

static int *volatile nowhere;

static NOINLINE void crash(void) {
        *nowhere = 1;
}

int run(int argc, char **argv) {
        work(4, count_argument(argc, argv, 10));
        crash();
        return 0;
}
