/* A loop visits one backend more than there are. */
#include "apart.h"

struct backend {
        long load;
};

static struct backend one = { 3 }, two = { 4 }, three = { 5 };
struct backend *backends[8] = { &one, &two, &three };

APART static long load_of(const struct backend *backend) {
        return backend->load;
}

APART static long total_load(int count) {
        long total = 0;

        for (int i = 0; i <= count; i++) /* fault */
                total += load_of(backends[i]);
        return total;
}

int main(void) {
        return (int) total_load(3);
}
