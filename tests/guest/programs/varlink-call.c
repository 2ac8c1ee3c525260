/* varlink-call SOCKET MESSAGE: sends a message that ptctl would not, and prints the reply. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

int main(int argc, char **argv) {
        struct sockaddr_un address = { .sun_family = AF_UNIX };
        int fd = socket(AF_UNIX, SOCK_STREAM, 0);
        FILE *replies = fdopen(fd, "r");
        char *reply = NULL;
        size_t size = 0;

        if (argc != 3)
                errx(2, "Usage: varlink-call SOCKET MESSAGE");

        snprintf(address.sun_path, sizeof(address.sun_path), "%s", argv[1]);
        if (!replies || connect(fd, &address, sizeof(address)) < 0 ||
            write(fd, argv[2], strlen(argv[2]) + 1) < 0 || getdelim(&reply, &size, '\0', replies) < 0)
                err(EXIT_FAILURE, "Cannot call %s", argv[1]);

        puts(reply);
        free(reply);
        return EXIT_SUCCESS;
}
