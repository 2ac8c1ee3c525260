/* A length from the network is trusted, and the read runs over the return address. */
#include <string.h>
#include <unistd.h>

#include "apart.h"

static int ends[2];

APART static long receive(size_t length) {
        char header[16];
        char *volatile buffer = header;
        long got = read(ends[0], buffer, length); /* fault */

        return got + header[0];
}

int main(void) {
        char packet[72];

        memset(packet, 'A', sizeof(packet));
        if (pipe(ends) < 0 || write(ends[1], packet, sizeof(packet)) < 0)
                return 1;
        return (int) receive(sizeof(packet)) + 1;
}
