/* bare-walk [ROUNDS]: works, and offers the CPU to others after each round. */
#include "bare.h"
#include "work.h"

int run(int argc, char **argv) {
        unsigned rounds = count_argument(argc, argv, 20);

        for (unsigned round = 0; round < rounds; round++) {
                work(round, 3);
                yield();
        }
        return 0;
}
