/* bare-sort [ROUNDS]: other code than bare-walk's at the same addresses. */
#include "bare.h"
#include "work.h"

enum {
        COUNT = 10
};

static NOINLINE void sort(uint32_t *values) {
        for (int i = 1; i < COUNT; i++)
                for (int j = i; j > 0 && values[j - 1] > values[j]; j--) {
                        uint32_t larger = values[j - 1];

                        values[j - 1] = values[j];
                        values[j] = larger;
                }
}

int run(int argc, char **argv) {
        unsigned rounds = count_argument(argc, argv, 20);
        uint32_t values[COUNT];
        uint32_t state = 7;

        for (unsigned round = 0; round < rounds; round++) {
                for (int i = 0; i < COUNT; i++)
                        values[i] = next_random(&state);
                sort(values);
                yield();
        }
        return 0;
}
