/* The files that traced processes map as code. They are held open, so that a snapshot has the bytes that
 * ran even after the file is deleted or replaced. */
#pragma once

#include <sys/stat.h>

#include "lib/base/map.h"
#include "lib/bundle/bundle.h"

/* Of a larger file only the loaded segments are kept, and only if they are smaller. */
#define PTD_MAX_CODE_BYTES PTD_GIB

/* A zeroed one is empty, and it is empty again when the last reference goes. */
typedef struct ptd_code_cache {
        ptd_map by_path; /* a path's hash to a list of files */
        ptd_blob vdso;
} ptd_code_cache;

typedef struct ptd_code {
        char *path;
        char *build_id;
        const char *missing; /* why there is no content, as a literal; or NULL */
        int fd;              /* -1 for the vdso too */
        struct stat opened;
        uint64_t size;

        size_t n_references;
        ptd_code_cache *cache;
        struct ptd_code *next;
} ptd_code;

/* A mapping, as the kernel reports it. */
typedef struct ptd_code_query {
        pid_t pid, tid;
        pid_t parent; /* whose root may still be there when the process is gone; or 0 */
        uint64_t start, end, offset;
        bool writable;
        const char *path;
        const char *build_id; /* or NULL, and then the inode tells */
        uint64_t inode;
} ptd_code_query;

/* Both return a reference, or NULL if memory is short. */
ptd_code *ptd_code_get(ptd_code_cache *cache, const ptd_code_query *query);
ptd_code *ptd_code_get_missing(ptd_code_cache *cache, const char *path, const char *reason);

static inline ptd_code *ptd_code_ref(ptd_code *code) {
        code->n_references++;
        return code;
}

void ptd_code_unref(ptd_code *code);
PTD_DEFINE_CLEANUP(ptd_code, ptd_code_unref)

/* Describes the file for a bundle, with a descriptor of its own. */
int ptd_code_export(const ptd_code *code, ptd_file *ret);

#define PTD_CODE_PATCHED "the process could change it in memory"
