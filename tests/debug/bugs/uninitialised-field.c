/* A new job's list of hooks is whatever its memory held before. */
#include <stdlib.h>
#include <string.h>

#include "apart.h"

struct hook {
        long calls;
};

struct job {
        long id, priority;
        struct hook *hooks;
};

APART static void log_line(const char *text) {
        char *volatile copy = strdup(text);

        free(copy);
}

APART static struct job *new_job(long id) {
        struct job *job = malloc(sizeof(*job)); /* fault */

        job->id = id;
        job->priority = 5;
        return job;
}

APART static void run(struct job *job) {
        if (job->hooks)
                job->hooks->calls++;
}

int main(void) {
        log_line("accepted a new client!");
        run(new_job(1));
        return 0;
}
