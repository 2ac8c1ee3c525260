/* A long name runs over the callback that follows it. */
#include <string.h>

#include "apart.h"

struct client {
        char name[16];
        long (*greet)(const struct client *);
};

APART static long hello(const struct client *client) {
        return client->name[0];
}

APART static void rename_client(struct client *client, const char *name) {
        memcpy(client, name, strlen(name) + 1); /* fault */
}

APART static long welcome(const struct client *client) {
        return client->greet(client) + 1;
}

int main(void) {
        static struct client clients[2] = { { "anonymous", hello } };

        rename_client(clients, "ada");
        welcome(clients);
        rename_client(clients, "bartholomew-the-third-of-york");
        return (int) welcome(clients);
}
