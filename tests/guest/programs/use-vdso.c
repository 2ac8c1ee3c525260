/* Stops itself, then calls those functions of the vdso that take the same path every time. */
#include <signal.h>
#include <time.h>
#include <unistd.h>

#include "work.h"

int main(void) {
        struct timespec resolution;

        raise(SIGSTOP);
        work(9, 3);
        sink = (uint32_t) time(NULL);
        _exit(clock_getres(CLOCK_MONOTONIC, &resolution));
}
