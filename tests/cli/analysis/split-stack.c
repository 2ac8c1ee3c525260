/* With -fsplit-stack and gold, a function that calls the C library asks __morestack() for room first. */
#include <unistd.h>

#include "probe.h"

KEEP static int tally(void) {
        probe();
        return getppid() > 0;
}

int main(void) {
        return tally() + tally() != 2;
}
