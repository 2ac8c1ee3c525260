#include <pthread.h>

#include "daemon/capture/host/fan-out.h"
#include "lib/base/array.h"
#include "tests/unit/unit.h"

#define N_CPUS 32

typedef struct meeting {
        pthread_barrier_t all_there;
        unsigned calls[N_CPUS];
} meeting;

/* The first calls return only when every thread has made one. */
static void meet(size_t index, void *userdata) {
        meeting *m = userdata;

        if (index < ptd_fan_out_threads(N_CPUS))
                pthread_barrier_wait(&m->all_there);
        m->calls[index]++;
}

TEST(rings_are_visited_once_each_and_side_by_side) {
        meeting m = { 0 };

        REQUIRE(ptd_fan_out_threads(N_CPUS) == 4);
        pthread_barrier_init(&m.all_there, NULL, 4);
        ptd_fan_out_prepare(N_CPUS);
        for (int round = 0; round < 50; round++)
                ptd_fan_out(N_CPUS, meet, &m);
        PTD_FOREACH(count, m.calls, N_CPUS)
                CHECK_EQUAL(*count, 50);
        pthread_barrier_destroy(&m.all_there);
}
