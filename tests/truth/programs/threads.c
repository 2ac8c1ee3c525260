/* Three named threads beside the main one. */
#include <pthread.h>
#include <sys/prctl.h>

#include "work.h"

static void *worker(void *name) {
        prctl(PR_SET_NAME, name);
        work(120);
        return NULL;
}

int main(void) {
        static char *const names[] = { "alpha", "beta", "gamma" };
        pthread_t threads[3];

        for (int i = 0; i < 3; i++)
                pthread_create(&threads[i], NULL, worker, names[i]);
        work(60);
        for (int i = 0; i < 3; i++)
                pthread_join(threads[i], NULL);
        return 0;
}
