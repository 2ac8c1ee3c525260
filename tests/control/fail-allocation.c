/* Preloaded into the daemon, this fails the allocation that a countdown picks. It passes the rest on to the
 * next allocator, so under ASan the paths after each failure are checked for leaks too. */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/control/countdown.h"

#define EXPORTED __attribute__((visibility("default")))

#define NEXT(function)                                      \
        ({                                                  \
                static __typeof__(function) *next;          \
                if (!next)                                  \
                        next = dlsym(RTLD_NEXT, #function); \
                next;                                       \
        })

static countdown *allocations;
static __thread bool exempt __attribute__((tls_model("initial-exec")));

__attribute__((constructor)) static void map_countdown(void) {
        const char *path = getenv(COUNTDOWN_VARIABLE);

        if (path)
                allocations = countdown_map(path);
}

static bool fails(const char *caller) {
        Dl_info info;

        if (!allocations || exempt || !countdown_tick(allocations))
                return false;

        if (dladdr(caller, &info))
                snprintf(allocations->victim, sizeof(allocations->victim), "an allocation at %s+%#tx",
                         basename(info.dli_fname), caller - (const char *) info.dli_fbase);
        errno = ENOMEM;
        return true;
}

EXPORTED void *malloc(size_t size) {
        return fails(__builtin_return_address(0)) ? NULL : NEXT(malloc)(size);
}

EXPORTED void *calloc(size_t nmemb, size_t size) {
        return fails(__builtin_return_address(0)) ? NULL : NEXT(calloc)(nmemb, size);
}

EXPORTED void *realloc(void *ptr, size_t size) {
        return fails(__builtin_return_address(0)) ? NULL : NEXT(realloc)(ptr, size);
}

/* ASan calls this as a thread starts, and aborts if it fails. */
EXPORTED int pthread_getattr_np(pthread_t th, pthread_attr_t *attr) {
        int code;

        exempt = true;
        code = NEXT(pthread_getattr_np)(th, attr);
        exempt = false;
        return code;
}
