/* Scope-bound cleanup and other small language helpers. */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PTD_AUTO(function) __attribute__((cleanup(function)))
#define PTD_PRINTF(string, first) __attribute__((format(printf, string, first)))
#define PTD_UNUSED __attribute__((unused))
#define PTD_ALWAYS_INLINE inline __attribute__((always_inline))
#define PTD_NOINLINE __attribute__((noinline))
#define PTD_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define PTD_UNLIKELY(condition) __builtin_expect(!!(condition), 0)

#define PTD_ELEMENTS(array) (sizeof(array) / sizeof((array)[0]))
/* These evaluate an argument twice. */
#define PTD_MIN(a, b) ((a) < (b) ? (a) : (b))
#define PTD_MAX(a, b) ((a) > (b) ? (a) : (b))
#define PTD_COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

#define PTD_KIB UINT64_C(1024)
#define PTD_MIB (1024 * PTD_KIB)
#define PTD_GIB (1024 * PTD_MIB)
#define PTD_PAGE_BYTES (4 * PTD_KIB)
#define PTD_NS_PER_USEC UINT64_C(1000)
#define PTD_NS_PER_MSEC UINT64_C(1000000)
#define PTD_NS_PER_SEC UINT64_C(1000000000)

/* Yields a variable's value and resets it, so that its cleanup does nothing. */
#define PTD_EXCHANGE(variable, empty)                      \
        ({                                                 \
                __typeof__(variable) stolen_ = (variable); \
                (variable) = (empty);                      \
                stolen_;                                   \
        })
#define PTD_STEAL(pointer) PTD_EXCHANGE(pointer, NULL)
#define PTD_STEAL_FD(fd) PTD_EXCHANGE(fd, -1)

/* Defines functionp(), for PTD_AUTO on a pointer to type. */
#define PTD_DEFINE_CLEANUP(type, function)         \
        static inline void function##p(type **p) { \
                if (*p)                            \
                        function(*p);              \
        }

static inline void ptd_freep(void *p) {
        free(*(void **) p);
}

/* Keeps errno, since it runs on the way out of failing functions. */
static inline void ptd_closep(int *fd) {
        int saved = errno;

        if (*fd >= 0)
                close(*fd);
        *fd = -1;
        errno = saved;
}

static inline void ptd_fclosep(FILE **file) {
        if (*file)
                fclose(*file);
}

/* errno as a return value. Unlike -errno, compilers and analyzers can see that it is negative. */
static inline int ptd_errno(void) {
        int r = -errno;

        return r < 0 ? r : -EIO;
}

static inline bool ptd_streq(const char *a, const char *b) {
        return strcmp(a, b) == 0;
}
