/* Crashes on a fresh node that has the memory of a freed one. */
#include <stdlib.h>

#define APART __attribute__((noipa))

struct node {
        long key, *value;
};

APART static struct node *make(long *value) {
        struct node *node = malloc(sizeof(*node));

        node->value = value; /* fault */
        return node;
}

APART static long get(const struct node *node) {
        return *node->value;
}

int main(void) {
        long one = 1;
        struct node *node = make(&one);

        get(node);
        free(node);
        return (int) get(make(NULL)); /* source */
}
