/* The files that traced processes map as code. They are held open, or copied (release.h), so that a snapshot
 * has the bytes that ran even after the file is deleted or replaced. */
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
        /* May take over the copy of a file that is no longer needed. */
        void (*remove_copy)(ptd_blob *copy, void *remover);
        void *remover;
} ptd_code_cache;

typedef struct ptd_code {
        ptd_backing backing;
        char *path;
        ptd_mapped_file file; /* without a descriptor for the vdso too */
        ptd_blob bytes;       /* in place of a file: pages that were read from a process */

        /* For release.c. */
        ptd_blob copy;
        bool copying;
        bool released;  /* the file is closed, though its code is wanted */
        uint64_t round; /* in which a live process last had it */

        ptd_code_cache *cache;
        struct ptd_code *next;
} ptd_code;

/* Whether it is memory without a file, which the process cannot write to. */
static inline bool ptd_is_anonymous(const ptd_code_query *query) {
        return !query->writable && (!query->path[0] || ptd_streq(query->path, "//anon") ||
                                    strncmp(query->path, "/anon_hugepage", strlen("/anon_hugepage")) == 0);
}

/* Both return a reference, or NULL if memory is short. */
ptd_code *ptd_code_get(ptd_code_cache *cache, const ptd_code_query *query);
ptd_code *ptd_code_get_missing(ptd_code_cache *cache, const char *path, const char *reason);

/* Takes the file over, unless the cache has it. Returns as those above. */
ptd_code *ptd_code_adopt(ptd_code_cache *cache, const char *path, ptd_mapped_file *file);

/* A reference to a copy of pages that differ from a file's, or NULL if memory is short. */
ptd_code *ptd_code_from_memory(const ptd_code *original, const uint8_t *bytes, size_t size);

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

bool ptd_code_is_jit(const ptd_code *code);
/* Describes the file for a bundle, with a descriptor of its own. */
int ptd_code_export(const ptd_code *code, ptd_file *ret);

#define PTD_CODE_REPLACED "the file was deleted or replaced before ptd could open it"
#define PTD_CODE_PATCHED "the process could change it in memory"
/* What the kernel appends to the path of a file that is gone. */
#define PTD_DELETED " (deleted)"
