/* A counter in a file, which a drill shares with whatever injects its fault. */
#pragma once

#include <fcntl.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/mman.h>
#include <unistd.h>

/* Names the file to the preloaded library. */
#define COUNTDOWN_VARIABLE "COUNTDOWN_FILE"

typedef struct countdown {
        atomic_long left; /* operations until the one that fails; 0 or less once it has, or when disarmed */
        char victim[120]; /* what failed */
} countdown;

static inline countdown *countdown_map(const char *path) {
        int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
        void *memory = MAP_FAILED;

        if (fd < 0)
                return NULL;
        if (ftruncate(fd, sizeof(countdown)) == 0)
                memory = mmap(NULL, sizeof(countdown), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        close(fd);
        return memory == MAP_FAILED ? NULL : memory;
}

/* Counts one operation, and says whether it is the one to fail. */
static inline bool countdown_tick(countdown *c) {
        return atomic_fetch_sub(&c->left, 1) == 1;
}
