/* bare-nap [ROUNDS]: works, and sleeps for a moment after each round. */
#include <linux/time.h>

#include "bare.h"
#include "work.h"

int run(int argc, char **argv) {
        static const struct timespec moment = { .tv_nsec = 1000 };
        unsigned rounds = count_argument(argc, argv, 20);

        for (unsigned round = 0; round < rounds; round++) {
                work(round, 3);
                system_call(SYS_nanosleep, (long) &moment, 0, 0, 0);
        }
        return 0;
}
