#include "lib/bundle/pool.h"

#include <inttypes.h>
#include <limits.h>
#include <sys/stat.h>
#include <zlib.h>

#include "lib/base/array.h"
#include "lib/base/file.h"

/* Each container may have its own file with the same bytes. */
#define MAX_VERSIONS 256

typedef struct pooled_module {
        uint64_t inode, size;
        uint32_t crc;
        ptd_file_version *versions;
        size_t n_versions;
} pooled_module;

typedef struct pool_path {
        char text[PATH_MAX];
} pool_path;

static pool_path path_of(const ptd_module_pool *pool, uint32_t crc, uint64_t size) {
        pool_path path;

        snprintf(path.text, sizeof(path.text), "%s/%08" PRIx32 "-%" PRIu64, pool->path, crc, size);
        return path;
}

static uint64_t key_of(const ptd_file_version *version) {
        return version->inode << 32 ^ crc32_z(0, (const uint8_t *) version, sizeof(*version));
}

static void forget_versions(ptd_module_pool *pool, pooled_module *module) {
        PTD_FOREACH(version, module->versions, module->n_versions)
                if (ptd_map_get(&pool->by_version, key_of(version)) == module)
                        ptd_map_remove(&pool->by_version, key_of(version));
        module->n_versions = 0;
}

static void forget(ptd_module_pool *pool, pooled_module *module) {
        forget_versions(pool, module);
        ptd_map_remove(&pool->by_inode, module->inode);
        free(module->versions);
        free(module);
}

void ptd_module_pool_clear(ptd_module_pool *pool) {
        PTD_MAP_FOREACH(pooled_module, module, &pool->by_inode) {
                free(module->versions);
                free(module);
        }
        ptd_map_clear(&pool->by_inode);
        ptd_map_clear(&pool->by_version);
}

/* NULL if memory is short. */
static pooled_module *remember(ptd_module_pool *pool, const struct stat *st, uint32_t crc) {
        pooled_module *module = ptd_map_get(&pool->by_inode, st->st_ino);
        ptd_map_entry *entry;

        if (module && module->crc == crc && module->size == (uint64_t) st->st_size)
                return module;
        if (module)
                forget(pool, module);

        module = malloc(sizeof(*module));
        entry = module ? ptd_map_ensure(&pool->by_inode, st->st_ino) : NULL;
        if (!entry) {
                free(module);
                return NULL;
        }
        *module = (pooled_module){ .inode = st->st_ino, .size = st->st_size, .crc = crc };
        return entry->pointer = module;
}

static void add_version(ptd_module_pool *pool, pooled_module *module, const ptd_file_version *version) {
        ptd_file_version *slot;
        ptd_map_entry *entry;

        if (module->n_versions == MAX_VERSIONS)
                forget_versions(pool, module);
        slot = PTD_APPEND(module->versions, module->n_versions);
        if (!slot)
                return;

        *slot = *version;
        entry = ptd_map_ensure(&pool->by_version, key_of(version));
        if (entry)
                entry->pointer = module;
}

static pooled_module *find(const ptd_module_pool *pool, const ptd_blob *blob) {
        pooled_module *module = ptd_map_get(&pool->by_version, key_of(&blob->version));

        if (module && module->size == blob->size)
                PTD_FOREACH(version, module->versions, module->n_versions)
                        if (memcmp(version, &blob->version, sizeof(*version)) == 0)
                                return module;
        return NULL;
}

uint64_t ptd_module_pool_find(const ptd_module_pool *pool, const ptd_blob *blob) {
        const pooled_module *module = find(pool, blob);

        return module ? module->inode : 0;
}

bool ptd_module_pool_link(ptd_module_pool *pool, const ptd_blob *blob, int dir_fd, uint32_t *ret_crc) {
        pooled_module *module = find(pool, blob);
        pool_path path;
        struct stat st;

        if (!module)
                return false;

        path = path_of(pool, module->crc, module->size);
        if (stat(path.text, &st) < 0 || st.st_ino != module->inode ||
            (uint64_t) st.st_size != module->size) {
                forget(pool, module);
                return false;
        }
        *ret_crc = module->crc;
        return linkat(AT_FDCWD, path.text, dir_fd, blob->path, 0) == 0;
}

typedef struct equality {
        const ptd_blob *other;
        uint64_t offset;
} equality;

static int compare_piece(const uint8_t *data, size_t size, void *userdata) {
        uint8_t bytes[16 * PTD_KIB];
        equality *e = userdata;

        for (size_t n; size > 0; data += n, size -= n, e->offset += n) {
                n = PTD_MIN(size, sizeof(bytes));
                if (ptd_blob_read_at(e->other, e->offset, bytes, n) < 0 || memcmp(bytes, data, n) != 0)
                        return -ESTALE;
        }
        return 0;
}

static ptd_blob open_blob(int dir_fd, const char *path) {
        uint64_t size = 0;
        int fd = ptd_open_regular(dir_fd, path, &size);

        return fd < 0 ? (ptd_blob){ 0 } : (ptd_blob){ .storage = PTD_BLOB_FD, .fd = fd, .size = size };
}

/* A traced program can choose its checksum, so only equal bytes count. */
static bool replace_copy(const char *pooled_path, int dir_fd, const char *copy_path) {
        PTD_AUTO(ptd_blob_clear) ptd_blob pooled = open_blob(AT_FDCWD, pooled_path);
        PTD_AUTO(ptd_blob_clear) ptd_blob copy = open_blob(dir_fd, copy_path);
        static const char draft[] = ".module";

        if (!ptd_blob_present(&pooled) || !ptd_blob_present(&copy) || pooled.size != copy.size ||
            ptd_blob_read(&copy, compare_piece, &(equality){ .other = &pooled }) < 0 ||
            linkat(AT_FDCWD, pooled_path, dir_fd, draft, 0) < 0)
                return false;
        if (renameat(dir_fd, draft, dir_fd, copy_path) == 0)
                return true;

        unlinkat(dir_fd, draft, 0);
        return false;
}

void ptd_module_pool_adopt(ptd_module_pool *pool, const ptd_blob *blob, uint32_t crc, int dir_fd,
                           mode_t directory_mode) {
        pool_path path = path_of(pool, crc, blob->size);
        pooled_module *module;
        struct stat st;
        bool added;

        ptd_make_parents(AT_FDCWD, path.text, directory_mode);
        added = linkat(dir_fd, blob->path, AT_FDCWD, path.text, 0) == 0;
        if (!added && !replace_copy(path.text, dir_fd, blob->path))
                return;

        module = stat(path.text, &st) < 0 ? NULL : remember(pool, &st, crc);
        /* The inode's number may have been that of a file that somebody removed. */
        if (module && added)
                forget_versions(pool, module);
        if (module && blob->version.inode != 0)
                add_version(pool, module, &blob->version);
}

/* Returns whether the file is still there. */
static bool remove_unless_used(int dir_fd, const char *path, struct stat *st) {
        return fstatat(dir_fd, path, st, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(st->st_mode) &&
               (st->st_nlink > 1 || unlinkat(dir_fd, path, 0) < 0);
}

void ptd_module_pool_release(ptd_module_pool *pool, uint64_t inode) {
        pooled_module *module = ptd_map_get(&pool->by_inode, inode);
        struct stat st;

        if (!module || remove_unless_used(AT_FDCWD, path_of(pool, module->crc, module->size).text, &st))
                return;

        forget(pool, module);
        if (pool->by_inode.count == 0)
                rmdir(pool->path);
}

void ptd_module_pool_collect(ptd_module_pool *pool) {
        PTD_AUTO(closedirp) DIR *dir = ptd_open_directory(AT_FDCWD, pool->path);
        const struct dirent *child;

        while (dir && (child = readdir(dir))) {
                pooled_module *known;
                struct stat st = { 0 };

                if (remove_unless_used(dirfd(dir), child->d_name, &st))
                        remember(pool, &st, strtoul(child->d_name, NULL, 16));
                else if ((known = ptd_map_get(&pool->by_inode, st.st_ino)))
                        forget(pool, known);
        }

        /* This succeeds only once the pool is empty. */
        rmdir(pool->path);
}
