/* The files that traced processes map as code. They are held open, so that a snapshot has the bytes that
 * ran even after the file is deleted or replaced. */
#pragma once

#include "daemon/capture/process/mapped-file.h"
#include "lib/base/map.h"
#include "lib/bundle/address-space.h"

/* A zeroed one is empty, and it is empty again when the last reference goes. */
typedef struct ptd_code_cache {
        ptd_map by_path; /* a path's hash to a list of files */
        ptd_blob vdso;
        /* Hears where each mapping lies that ptd_code_get() is asked about. May be NULL. */
        void (*on_mapping)(uint64_t start, uint64_t end, void *userdata);
        void *userdata;
} ptd_code_cache;

typedef struct ptd_code {
        ptd_backing backing;
        char *path;
        ptd_mapped_file file; /* without a descriptor for the vdso too */

        ptd_code_cache *cache;
        struct ptd_code *next;
} ptd_code;

/* Both return a reference, or NULL if memory is short. */
ptd_code *ptd_code_get(ptd_code_cache *cache, const ptd_code_query *query);
ptd_code *ptd_code_get_missing(ptd_code_cache *cache, const char *path, const char *reason);

static inline ptd_code *ptd_code_ref(ptd_code *code) {
        ptd_backing_ref(&code->backing);
        return code;
}

static inline void ptd_code_unref(ptd_code *code) {
        ptd_backing_unref(&code->backing);
}
PTD_DEFINE_CLEANUP(ptd_code, ptd_code_unref)

static inline ptd_code *ptd_region_code(const ptd_region *region) {
        return (ptd_code *) region->backing;
}

/* Describes the file for a bundle, with a descriptor of its own. */
int ptd_code_export(const ptd_code *code, ptd_file *ret);

#define PTD_CODE_PATCHED "the process could change it in memory"
