/* Changes its own code while it runs, in the way that the first argument names. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "work.h"

static void run_library(const char *path) {
        void *library = dlopen(path, RTLD_NOW);

        if (!library)
                abort();
        ((void (*)(void)) dlsym(library, "plugin"))();
        dlclose(library);
}

static void fork_and_wait(const char *program) {
        pid_t child = fork();

        if (child == 0 && program)
                execl(program, program, NULL);
        work(child == 0 ? 50 : 30);
        if (child == 0)
                _exit(0);
        waitpid(child, NULL, 0);
}

static void read_clock(void) {
        struct timespec now;

        for (int i = 0; i < 5; i++)
                clock_gettime(CLOCK_MONOTONIC, &now);
}

/* Two different functions, one after the other at the same address. Each calls its argument. */
static void run_generated_code(void) {
        static const unsigned char versions[2][16] = {
                { 0x50, 0xff, 0xd6, 0x59, 0xc3 },                   /* push; call *%rsi; pop; ret */
                { 0x90, 0x90, 0x50, 0x90, 0xff, 0xd6, 0x59, 0xc3 }, /* the same among nops */
        };
        void *page =
                mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

        for (int i = 0; i < 2; i++) {
                memcpy(page, versions[i], sizeof(versions[i]));
                ((void (*)(unsigned, unsigned (*)(unsigned))) page)(10, work);
                work(10);
        }
}

int main(int argc, char **argv) {
        const char *mode = argc > 1 ? argv[1] : "";

        work(40);
        if (strcmp(mode, "exec") == 0)
                execv(argv[2], argv + 2);
        else if (strcmp(mode, "fork") == 0)
                fork_and_wait(argv[2]);
        else if (strcmp(mode, "libraries") == 0) {
                run_library(argv[2]);
                run_library(argv[3]);
        } else if (strcmp(mode, "replace") == 0) {
                run_library(argv[2]);
                rename(argv[3], argv[2]);
                run_library(argv[2]);
                unlink(argv[2]);
                unlink(argv[0]);
        } else if (strcmp(mode, "vdso") == 0)
                read_clock();
        else if (strcmp(mode, "jit") == 0)
                run_generated_code();
        work(40);
        _exit(0);
}
