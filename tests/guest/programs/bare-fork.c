/* Forks without exec; parent and child do different work. */
#include "bare.h"
#include "work.h"

int run(int argc, char **argv) {
        (void) argc;
        (void) argv;

        if (system_call(SYS_fork, 0, 0, 0, 0) == 0) {
                work(2, 15);
                return 0;
        }

        work(3, 10);
        system_call(SYS_wait4, -1, 0, 0, 0);
        return 0;
}
