/* Spins in one loop until SIGUSR1, and then in another for ever. */
#include <asm/signal.h>

#include "bare.h"
#include "work.h"

static void move_on(int signal) {
        for (;;)
                sink = signal;
}

int run(int argc, char **argv) {
        struct sigaction action = { .sa_handler = move_on, .sa_flags = SA_RESTORER };

        (void) argc;
        (void) argv;

        system_call(SYS_rt_sigaction, SIGUSR1, (long) &action, 0, sizeof(action.sa_mask));
        for (;;)
                sink = 0;
}
