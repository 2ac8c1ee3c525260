/* Clearing a table clears the pointer behind it too. */
#include "apart.h"

struct sink {
        long total;
};

struct histogram {
        long buckets[8];
        struct sink *sink;
};

APART static void reset(struct histogram *histogram, int count) {
        long *bucket = histogram->buckets;

        for (int i = 0; i <= count; i++) /* fault */
                bucket[i] = 0;           /* fault */
}

APART static void observe(struct histogram *histogram, long value) {
        histogram->buckets[value % 8]++;
        histogram->sink->total += value;
}

int main(void) {
        static struct sink sink;
        static struct histogram latency = { .sink = &sink };

        for (long value = 0; value < 12; value++)
                observe(&latency, value * 3);
        reset(&latency, 8);
        observe(&latency, 5);
        return (int) sink.total;
}
