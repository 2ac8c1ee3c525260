/* victim ACTION [FILE]: comes to harm by its surroundings. It is also its own plugin. */
#include <assert.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define KEPT_APART __attribute__((noipa))

typedef int (*entry)(void);

int plugin_entry(void);

int plugin_entry(void) {
        return 1;
}

KEPT_APART static int call_unloaded(const char *path) {
        void *plugin = dlopen(path, RTLD_NOW);
        entry function = (entry) dlsym(plugin, "plugin_entry");

        return dlclose(plugin) + function();
}

KEPT_APART static int call_truncated(const char *path) {
        entry function = (entry) dlsym(dlopen(path, RTLD_NOW), "plugin_entry");

        /* The daemon opens the file a moment after it is mapped. */
        sleep(1);
        return truncate(path, 0) + function();
}

KEPT_APART static int ask_for_parent(void) {
        struct sock_filter rules[] = {
                BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
                BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getppid, 0, 1),
                BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
                BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        };

        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
              &(struct sock_fprog){ sizeof(rules) / sizeof(*rules), rules });
        return getppid() + 1;
}

KEPT_APART static int grow(const char *path) {
        return ftruncate(creat(path, 0600), 4096) + 1;
}

KEPT_APART static int lock_twice(const char *path) {
        return flock(creat(path, 0600), LOCK_EX) + flock(creat(path, 0600), LOCK_EX);
}

KEPT_APART static int check(int count) {
        assert(count == 0);
        return count;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
KEPT_APART static int descend(int depth) {
        volatile int frame[50];

        frame[0] = depth;
        return depth < 0 ? 0 : descend(depth + 1) + frame[0];
}

/* It jumps to free(). */
KEPT_APART __attribute__((optimize("O2"))) static void release(void *memory) {
        free(memory);
}

KEPT_APART static int release_twice(void *memory) {
        release(memory);
        release(memory); /* NOLINT(clang-analyzer-unix.Malloc) */
        return 0;
}

int main(int argc, char **argv) {
        if (argc < 2)
                return 2;
        if (strcmp(argv[1], "unload") == 0)
                return call_unloaded(argv[2]);
        if (strcmp(argv[1], "truncate") == 0)
                return call_truncated(argv[2]);
        if (strcmp(argv[1], "forbid") == 0)
                return ask_for_parent();
        if (strcmp(argv[1], "grow") == 0)
                return grow(argv[2]);
        if (strcmp(argv[1], "lock") == 0)
                return lock_twice(argv[2]);
        if (strcmp(argv[1], "assert") == 0)
                return check(argc);
        if (strcmp(argv[1], "overflow") == 0 && signal(SIGSEGV, _exit) != SIG_ERR)
                return descend(0);
        if (strcmp(argv[1], "release") == 0)
                return release_twice(malloc(1));
        for (;;)
                continue;
}
