/* Works for ever, without entering the kernel. */
#include "bare.h"
#include "work.h"

int run(int argc, char **argv) {
        (void) argc;
        (void) argv;

        for (;;)
                work(8, 10);
}
