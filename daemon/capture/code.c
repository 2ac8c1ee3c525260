#include "daemon/capture/code.h"

#include <inttypes.h>
#include <limits.h>
#include <sys/auxv.h>
#include <zlib.h>

#include "daemon/capture/maps.h"
#include "daemon/capture/system.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/bundle/elf.h"

#define VDSO "[vdso]"
#define DELETED " (deleted)"

#define WHY_JIT "a JIT wrote it"
#define WHY_GONE "the file was deleted or replaced before ptd could open it"
#define WHY_NO_DESCRIPTOR "ptd was out of file descriptors"

static uint64_t hash_path(const char *path) {
        return crc32_z(0, (const uint8_t *) path, strlen(path));
}

static ptd_code *skip_to_path(ptd_code *code, const char *path) {
        while (code && !ptd_streq(code->path, path))
                code = code->next;
        return code;
}

/* The files that have been at one path. */
static ptd_code *first_at(const ptd_code_cache *cache, const char *path) {
        return skip_to_path(ptd_map_get(&cache->by_path, hash_path(path)), path);
}

static ptd_code *next_at(const ptd_code *code) {
        return skip_to_path(code->next, code->path);
}

static ptd_code *code_new(ptd_code_cache *cache, const char *path) {
        PTD_AUTO(ptd_freep) ptd_code *code = malloc(sizeof(*code));
        PTD_AUTO(ptd_freep) char *copy = strdup(path);
        ptd_map_entry *entry = code && copy ? ptd_map_ensure(&cache->by_path, hash_path(path)) : NULL;

        if (!entry)
                return NULL;
        *code = (ptd_code){
                .path = PTD_STEAL(copy), .fd = -1, .n_references = 1, .cache = cache, .next = entry->pointer
        };
        return entry->pointer = PTD_STEAL(code);
}

void ptd_code_unref(ptd_code *code) {
        ptd_map *map = &code->cache->by_path;
        ptd_map_entry *entry;
        ptd_code *before;

        if (--code->n_references > 0)
                return;
        entry = ptd_map_find(map, hash_path(code->path));
        for (before = entry->pointer; before && before->next != code; before = before->next)
                continue;
        if (before)
                before->next = code->next;
        else if (code->next)
                entry->pointer = code->next;
        else
                ptd_map_remove(map, entry->key);
        if (map->count == 0)
                ptd_map_clear(map);

        ptd_closep(&code->fd);
        free(code->path);
        free(code->build_id);
        free(code);
}

ptd_code *ptd_code_get_missing(ptd_code_cache *cache, const char *path, const char *reason) {
        ptd_code *made;

        for (ptd_code *code = first_at(cache, path); code; code = next_at(code))
                if (code->missing && !code->opened.st_ino && ptd_streq(code->missing, reason))
                        return ptd_code_ref(code);
        made = code_new(cache, path);
        if (made)
                made->missing = reason;
        return made;
}

static int find_own_vdso(const ptd_code_query *mapping, void *userdata) {
        ptd_blob *vdso = userdata;

        if (mapping->start == getauxval(AT_SYSINFO_EHDR))
                *vdso = (ptd_blob){
                        .storage = PTD_BLOB_BORROWED,
                        .data = (const uint8_t *) mapping->start,
                        .size = mapping->end - mapping->start,
                };
        return 0;
}

/* Every 64-bit process has the same vdso as the daemon. */
static ptd_code *get_vdso(ptd_code_cache *cache, const ptd_code_query *query) {
        PTD_AUTO(ptd_elf_clear) ptd_elf elf = { 0 };
        ptd_code *made;

        if (query->start <= UINT32_MAX)
                return ptd_code_get_missing(cache, VDSO, "it is a 32-bit process's vdso");
        for (ptd_code *code = first_at(cache, VDSO); code; code = next_at(code))
                if (!code->missing)
                        return ptd_code_ref(code);

        if (!ptd_blob_present(&cache->vdso))
                ptd_maps_read(getpid(), getpid(), find_own_vdso, &cache->vdso);
        if (!ptd_blob_present(&cache->vdso) || ptd_elf_inspect(&cache->vdso, &elf) < 0)
                return ptd_code_get_missing(cache, VDSO, "ptd could not read its own vdso");
        made = code_new(cache, VDSO);
        if (made)
                made->build_id = PTD_STEAL(elf.build_id);
        return made;
}

static bool same_content(const struct stat *a, const struct stat *b) {
        return a->st_dev == b->st_dev && a->st_ino == b->st_ino && a->st_size == b->st_size &&
               a->st_mtim.tv_sec == b->st_mtim.tv_sec && a->st_mtim.tv_nsec == b->st_mtim.tv_nsec;
}

static bool is_unchanged(const ptd_code *code) {
        struct stat now;

        return fstat(code->fd, &now) >= 0 && same_content(&now, &code->opened);
}

/* Devices are not compared, as overlayfs and btrfs report others to stat() than to perf. */
static bool answers(const ptd_code *code, const ptd_code_query *query) {
        if (query->build_id)
                return code->build_id && ptd_streq(code->build_id, query->build_id);
        return code->opened.st_ino == query->inode;
}

static int inspect(ptd_code *code, int fd) {
        PTD_AUTO(ptd_elf_clear) ptd_elf elf = { 0 };
        int r;

        code->size = code->opened.st_size;
        r = ptd_elf_inspect(&(ptd_blob){ .storage = PTD_BLOB_FD, .fd = fd, .size = code->size }, &elf);
        if (r == -ENOMEM)
                return r;
        if (r < 0) {
                code->missing = "it is no ELF file, so probably a JIT wrote it";
                return 0;
        }
        code->build_id = PTD_STEAL(elf.build_id);
        if (code->size <= PTD_MAX_CODE_BYTES)
                return 0;

        code->size = 0;
        PTD_FOREACH(segment, elf.segments, elf.n_segments)
                code->size = PTD_MAX(code->size, segment->offset + segment->size);
        if (code->size > PTD_MAX_CODE_BYTES)
                code->missing = "the file loads more than 1 GiB";
        return 0;
}

/* -ESTALE if another file than the mapped one is there. */
static int try_file(ptd_code_cache *cache, const ptd_code_query *query, const char *place, ptd_code **ret) {
        PTD_AUTO(ptd_closep) int fd = ptd_open_regular(AT_FDCWD, place, NULL);
        PTD_AUTO(ptd_code_unrefp) ptd_code *made = NULL;
        struct stat st;

        if (fd < 0)
                return fd;
        if (fstat(fd, &st) < 0)
                return ptd_errno();
        for (ptd_code *code = first_at(cache, query->path); code; code = next_at(code))
                if (same_content(&code->opened, &st)) {
                        if (!answers(code, query))
                                return -ESTALE;
                        *ret = ptd_code_ref(code);
                        return 0;
                }

        fd = ptd_descriptor_admit(fd, PTD_FD_MAPPED_FILE);
        if (fd < 0)
                return fd;
        made = code_new(cache, query->path);
        if (!made)
                return -ENOMEM;
        made->opened = st;
        if (inspect(made, fd) < 0)
                return -ENOMEM;
        if (!answers(made, query))
                return -ESTALE;
        if (!made->missing)
                made->fd = PTD_STEAL_FD(fd);
        *ret = PTD_STEAL(made);
        return 0;
}

static ptd_code *get_file(ptd_code_cache *cache, const ptd_code_query *query) {
        const pid_t roots[] = { query->tid, query->parent, 1, getpid() };
        const char *reason = WHY_GONE;
        char place[PATH_MAX + 32];
        ptd_code *found = NULL;
        int r;

        snprintf(place, sizeof(place), "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, query->tid, query->start,
                 query->end);
        r = try_file(cache, query, place, &found);
        for (size_t i = 0; i < PTD_ELEMENTS(roots) && r < 0 && r != -ENOMEM && r != -EMFILE; i++) {
                snprintf(place, sizeof(place), "/proc/%d/root%s", roots[i], query->path);
                r = try_file(cache, query, place, &found);
        }
        if (r >= 0 || r == -ENOMEM)
                return found;

        /* Another process may have mapped it while it was still there. */
        for (ptd_code *code = first_at(cache, query->path); code; code = next_at(code))
                if (code->fd >= 0 && answers(code, query) && is_unchanged(code))
                        return ptd_code_ref(code);
        if (r == -EMFILE || r == -ENFILE)
                reason = WHY_NO_DESCRIPTOR;
        else if (r == -EACCES || r == -EPERM)
                reason = "ptd may not read the file";
        return ptd_code_get_missing(cache, query->path, reason);
}

ptd_code *ptd_code_get(ptd_code_cache *cache, const ptd_code_query *query) {
        size_t length = strlen(query->path);
        ptd_code_query named = *query;
        char path[PATH_MAX];

        if (ptd_streq(query->path, VDSO))
                return get_vdso(cache, query);
        if (length == 0 || ptd_streq(query->path, "//anon"))
                return ptd_code_get_missing(cache, "//anon", WHY_JIT);
        if (ptd_streq(query->path, "[uprobes]"))
                return ptd_code_get_missing(cache, query->path, "the kernel provides it");
        if (query->path[0] != '/')
                return ptd_code_get_missing(cache, query->path, WHY_JIT);

        if (length > strlen(DELETED) && ptd_streq(query->path + length - strlen(DELETED), DELETED))
                length -= strlen(DELETED);
        snprintf(path, sizeof(path), "%.*s", (int) length, query->path);
        named.path = path;
        return query->writable ? ptd_code_get_missing(cache, path, PTD_CODE_PATCHED)
                               : get_file(cache, &named);
}

int ptd_code_export(const ptd_code *code, ptd_file *ret) {
        const char *missing = code->missing;

        if (!missing && code->fd < 0) {
                ret->content = code->cache->vdso;
        } else if (!missing && !is_unchanged(code)) {
                missing = "the file was changed in place after it was mapped";
        } else if (!missing) {
                int fd = ptd_descriptor_admit(fcntl(code->fd, F_DUPFD_CLOEXEC, 0), PTD_FD_SNAPSHOT);

                if (fd < 0)
                        missing = WHY_NO_DESCRIPTOR;
                else
                        ret->content = (ptd_blob){ .storage = PTD_BLOB_FD, .fd = fd, .size = code->size };
        }
        if (ptd_set_string(&ret->system_path, code->path) < 0 ||
            ptd_set_string(&ret->build_id, code->build_id) < 0)
                return -ENOMEM;
        return ptd_set_string(&ret->missing, missing);
}
