/* The last worker retires, and the load is then shared among none. */
#include "apart.h"

struct pool {
        long queued;
        int workers;
};

APART static void retire(struct pool *pool) {
        pool->workers--; /* fault */
}

APART static long share(const struct pool *pool) {
        return pool->queued / pool->workers;
}

int main(void) {
        static struct pool pool = { 90, 3 };
        long sum = 0;

        for (int i = 0; i < 5; i++) {
                sum += share(&pool);
                retire(&pool);
        }
        return (int) sum;
}
