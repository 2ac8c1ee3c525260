/* A program that makes recording hard. Usage: strain MODE [ARGUMENT]; see modes[]. */
#include <fcntl.h>
#include <linux/sched.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>

#include "lib/base/macro.h"

#define PAGE_BYTES 4096

static void need(bool condition) {
        if (!condition) {
                perror("strain");
                _exit(EXIT_FAILURE);
        }
}

static void stay(void) {
        need(close(creat("ready", 0644)) == 0);
        for (;;)
                pause();
}

static void *idle(void *unused) {
        for (;;)
                pause();
        return unused;
}

static void *spin(void *unused) {
        for (volatile uint64_t count = 0;; count++)
                continue;
        return unused;
}

static void start_threads(long count, void *(*run)(void *) ) {
        pthread_attr_t attributes;
        pthread_t thread;

        pthread_attr_init(&attributes);
        pthread_attr_setstacksize(&attributes, 64 * PTD_KIB);
        while (count-- > 0)
                need(pthread_create(&thread, &attributes, run, NULL) == 0);
}

static void idle_threads(char **arguments) {
        start_threads(strtol(arguments[0], NULL, 10), idle);
        stay();
}

static void busy_threads(char **arguments) {
        start_threads(strtol(arguments[0], NULL, 10), spin);
        stay();
}

static void fork_storm(char **arguments) {
        for (long left = strtol(arguments[0], NULL, 10); left > 0; left--) {
                pid_t child = fork();

                if (child == 0)
                        _exit(EXIT_SUCCESS);
                need(child > 0 && waitpid(child, NULL, 0) == child);
        }
}

void hot_function(void);
__attribute__((noinline)) void hot_function(void) {
        __asm__ volatile("");
}

static void call_often(char **arguments) {
        for (long left = strtol(arguments[0], NULL, 10); left > 0; left--)
                hot_function();
}

static void map_each(char **paths) {
        for (; *paths; paths++) {
                PTD_AUTO(ptd_closep) int fd = open(*paths, O_RDONLY | O_CLOEXEC);

                need(mmap(NULL, PAGE_BYTES, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0) != MAP_FAILED);
        }
}

static void map_files(char **paths) {
        map_each(paths);
        stay();
}

static void fork_workers(char **arguments) {
        map_each(arguments + 1);
        for (long left = strtol(arguments[0], NULL, 10); left > 0; left--) {
                pid_t child = fork();

                need(child >= 0);
                if (child == 0)
                        idle(NULL);
        }
        stay();
}

/* One after another, as a server does that loads its application in each worker. */
static void fork_loading_workers(char **arguments) {
        int loaded[2];

        need(pipe(loaded) == 0);
        for (long left = strtol(arguments[0], NULL, 10); left > 0; left--) {
                pid_t child = fork();

                if (child == 0) {
                        map_each(arguments + 1);
                        need(write(loaded[1], "", 1) == 1);
                        idle(NULL);
                }
                need(child > 0 && read(loaded[0], &(char){ 0 }, 1) == 1);
        }
        stay();
}

static inline __attribute__((always_inline)) void use_cpu_time(void) {
        for (clock_t end = clock() + CLOCKS_PER_SEC / 20; clock() < end;)
                for (volatile int count = 0; count < 100000; count++)
                        continue;
}

static __attribute__((noinline)) void *first_life(void *tid) {
        *(pid_t *) tid = gettid();
        use_cpu_time();
        return NULL;
}

static __attribute__((noinline)) void second_life(void) {
        use_cpu_time();
        __builtin_trap();
}

static void reuse_id(char **arguments) {
        pid_t id = 0, child;
        struct clone_args chosen = { .exit_signal = SIGCHLD, .set_tid = (uintptr_t) &id, .set_tid_size = 1 };
        pthread_t thread;

        if (ptd_streq(arguments[0], "thread")) {
                need(pthread_create(&thread, NULL, first_life, &id) == 0 && pthread_join(thread, NULL) == 0);
        } else if ((id = fork()) == 0) {
                first_life(&id);
                _exit(EXIT_SUCCESS);
        } else {
                need(id > 0 && waitpid(id, NULL, 0) == id);
        }

        /* A thread's id is free only a moment after it can be joined. */
        while ((child = syscall(SYS_clone3, &chosen, sizeof(chosen))) < 0 && errno == EEXIST)
                sched_yield();
        if (child == 0)
                second_life();
        need(child > 0 && waitpid(child, NULL, 0) == child);
        printf("%d\n", child);
}

/* As programs do that put their code on huge pages. */
static void move_code(char **arguments) {
        PTD_AUTO(ptd_closep) int fd = open(arguments[0], O_RDONLY | O_CLOEXEC);
        size_t size = 2 * PTD_MIB;
        char *code = mmap(NULL, size + PAGE_BYTES, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);

        need(code != MAP_FAILED);
        need(mmap(code, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) ==
             code);
        need(read(fd, code, size) == (ssize_t) size && mprotect(code, size, PROT_READ | PROT_EXEC) == 0);
        stay();
}

static const struct {
        const char *name;
        void (*run)(char **arguments);
} modes[] = {
        /* These make the file "ready" and wait to be killed. */
        { "idle", idle_threads }, /* COUNT threads that sleep */
        { "busy", busy_threads }, /* COUNT threads that spin */
        { "map", map_files },     /* maps each FILE as code */
        { "move", move_code }, /* maps FILE, and replaces 2 MiB of it by anonymous memory with those bytes */
        { "workers",
          fork_workers }, /* after COUNT, maps each FILE, and forks that many children that sleep */
        { "loaders", fork_loading_workers }, /* the same, but each child maps them */

        { "call", call_often }, /* COUNT calls of hot_function() */
        { "fork", fork_storm }, /* COUNT children, one after another */
        { "reuse",
          reuse_id }, /* a "thread" or "process" ends; a process gets its id and crashes; prints the id */
};

int main(int argc, char **argv) {
        for (size_t i = 0; argc > 2 && i < PTD_ELEMENTS(modes); i++)
                if (ptd_streq(argv[1], modes[i].name)) {
                        modes[i].run(argv + 2);
                        return EXIT_SUCCESS;
                }
        return 2;
}
