/* A failed lookup is kept in a request, and used much later. */
#include <stddef.h>
#include <string.h>

#include "apart.h"

struct handler {
        const char *path;
        long cost;
};

struct request {
        const char *path;
        const struct handler *handler;
};

static const struct handler handlers[] = { { "/", 1 }, { "/cart", 4 }, { "/pay", 9 } };

APART static const struct handler *find_handler(const char *path) {
        for (size_t i = 0; i < sizeof(handlers) / sizeof(*handlers); i++)
                if (strcmp(handlers[i].path, path) == 0)
                        return &handlers[i];
        return NULL;
}

APART static void route(struct request *request) {
        request->handler = find_handler(request->path); /* fault */
}

APART static long answer(const struct request *request) {
        return request->handler->cost;
}

int main(void) {
        static struct request batch[] = { { .path = "/pay" }, { .path = "/admin" }, { .path = "/" } };
        long cost = 0;

        for (int i = 0; i < 3; i++)
                route(&batch[i]);
        for (int i = 0; i < 3; i++)
                cost += answer(&batch[i]);
        return (int) cost;
}
