#include "daemon/capture/process/code.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/auxv.h>
#include <zlib.h>

#include "daemon/capture/host/system.h"
#include "lib/base/text.h"
#include "lib/format/elf.h"

#define VDSO "[vdso]"

#define WHY_JIT "a JIT wrote it"
#define WHY_HUNG "its file system did not answer in time"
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

static void code_free(ptd_backing *backing) {
        ptd_code *code = (ptd_code *) backing;
        ptd_map *map = &code->cache->by_path;
        ptd_map_entry *entry;
        ptd_code *before;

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

        if (ptd_blob_present(&code->copy))
                code->cache->remove_copy(&code->copy, code->cache->remover);
        ptd_blob_clear(&code->copy);
        ptd_mapped_file_clear(&code->file);
        ptd_blob_clear(&code->bytes);
        free(code->path);
        free(code);
}

static ptd_code *code_new(ptd_code_cache *cache, const char *path) {
        PTD_AUTO(ptd_freep) ptd_code *code = malloc(sizeof(*code));
        PTD_AUTO(ptd_freep) char *copy = strdup(path);
        ptd_map_entry *entry = code && copy ? ptd_map_ensure(&cache->by_path, hash_path(path)) : NULL;

        if (!entry)
                return NULL;
        *code = (ptd_code){ .path = PTD_STEAL(copy),
                            .file.fd = -1,
                            .backing = { .n_references = 1, .free = code_free },
                            .cache = cache,
                            .next = entry->pointer };
        return entry->pointer = PTD_STEAL(code);
}

ptd_code *ptd_code_get_missing(ptd_code_cache *cache, const char *path, const char *reason) {
        ptd_code *made;

        for (ptd_code *code = first_at(cache, path); code; code = next_at(code))
                if (code->file.missing && !code->file.opened.st_ino && ptd_streq(code->file.missing, reason))
                        return ptd_code_ref(code);
        made = code_new(cache, path);
        if (made) {
                made->file.missing = reason;
                made->backing.missing = true;
        }
        return made;
}

static int copy_bytes(const uint8_t *bytes, size_t size, ptd_blob *ret) {
        uint8_t *copy = malloc(size);

        if (!copy)
                return -ENOMEM;
        *ret = (ptd_blob){ .storage = PTD_BLOB_HEAP, .data = memcpy(copy, bytes, size), .size = size };
        return 0;
}

ptd_code *ptd_code_from_memory(const ptd_code *original, const uint8_t *bytes, size_t size) {
        PTD_AUTO(ptd_freep) char *path = ptd_format("%s (patched)", original->path);
        PTD_AUTO(ptd_code_unrefp) ptd_code *made = path ? code_new(original->cache, path) : NULL;

        return made && copy_bytes(bytes, size, &made->bytes) >= 0 ? PTD_STEAL(made) : NULL;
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
                if (!code->file.missing)
                        return ptd_code_ref(code);

        if (!ptd_blob_present(&cache->vdso))
                ptd_maps_read(getpid(), getpid(), find_own_vdso, &cache->vdso);
        if (!ptd_blob_present(&cache->vdso) || ptd_elf_inspect(&cache->vdso, &elf) < 0)
                return ptd_code_get_missing(cache, VDSO, "ptd could not read its own vdso");
        made = code_new(cache, VDSO);
        if (made)
                made->file.build_id = PTD_STEAL(elf.build_id);
        return made;
}

ptd_code *ptd_code_adopt(ptd_code_cache *cache, const char *path, ptd_mapped_file *file) {
        ptd_code *made;

        for (ptd_code *code = first_at(cache, path); code; code = next_at(code))
                if (ptd_mapped_file_same(&code->file, &file->opened)) {
                        if (code->released && file->fd >= 0) {
                                code->file.fd = PTD_STEAL_FD(file->fd);
                                code->released = false;
                        }
                        return ptd_code_ref(code);
                }
        made = code_new(cache, path);
        if (made) {
                made->file = PTD_EXCHANGE(*file, (ptd_mapped_file){ .fd = -1 });
                made->backing.missing = made->file.missing;
        }
        return made;
}

static const char *why_not_found(int r) {
        if (r == -EMFILE || r == -ENFILE)
                return WHY_NO_DESCRIPTOR;
        if (r == -ENODATA)
                return "the file changed or went away after its last process, and ptd could keep no copy";
        if (r == -EACCES || r == -EPERM)
                return "ptd may not read the file";
        return r == -ETIMEDOUT ? WHY_HUNG : PTD_CODE_REPLACED;
}

static ptd_code *get_file(ptd_code_cache *cache, const ptd_code_query *query) {
        PTD_AUTO(ptd_mapped_file_clear) ptd_mapped_file found = { .fd = -1 };
        ptd_known_files known = { 0 };
        int r;

        for (ptd_code *code = first_at(cache, query->path); code; code = next_at(code))
                if (known.count < PTD_ELEMENTS(known.items) && !code->released &&
                    ptd_mapped_file_answers(&code->file, query))
                        known.items[known.count++] = code->file.opened;
        r = ptd_mapped_file_find(query, &known, &found);
        /* A JIT changes its file all the time. Nothing is kept of it, so its versions need not be told
         * apart. */
        if (r >= 0 && found.missing && !found.build_id)
                return ptd_code_get_missing(cache, query->path, found.missing);
        if (r >= 0)
                return ptd_code_adopt(cache, query->path, &found);
        if (r == -ENOMEM)
                return NULL;

        /* Another process may have mapped it while it could still be had. The inode of a closed file may be
         * another's by now. */
        for (ptd_code *code = first_at(cache, query->path); code; code = next_at(code))
                if (ptd_mapped_file_answers(&code->file, query) &&
                    (code->released
                             ? query->build_id && ptd_blob_present(&code->copy)
                             : code->file.fd >= 0 && ptd_mapped_file_check(&code->file, NULL) != -ESTALE))
                        return ptd_code_ref(code);
        /* A JIT's file is mostly a memfd or deleted, and /proc has it only while the mapping keeps its
         * bounds. */
        for (ptd_code *code = first_at(cache, query->path); code && !query->build_id; code = next_at(code))
                if (ptd_code_is_jit(code))
                        return ptd_code_ref(code);
        return ptd_code_get_missing(cache, query->path, why_not_found(r));
}

ptd_code *ptd_code_get(ptd_code_cache *cache, const ptd_code_query *query) {
        size_t length = strlen(query->path);
        ptd_code_query named = *query;
        char path[PATH_MAX];

        if (cache->on_mapping)
                cache->on_mapping(query->start, query->end, cache->userdata);
        if (ptd_streq(query->path, VDSO))
                return get_vdso(cache, query);
        if (length == 0 || ptd_streq(query->path, "//anon"))
                return ptd_code_get_missing(cache, "//anon", WHY_JIT);
        if (ptd_streq(query->path, "[uprobes]") || ptd_streq(query->path, "[uprobes-trampoline]"))
                return ptd_code_get_missing(cache, query->path, "the kernel provides it");
        if (query->path[0] != '/')
                return ptd_code_get_missing(cache, query->path, WHY_JIT);

        if (length > strlen(PTD_DELETED) &&
            ptd_streq(query->path + length - strlen(PTD_DELETED), PTD_DELETED))
                length -= strlen(PTD_DELETED);
        snprintf(path, sizeof(path), "%.*s", (int) length, query->path);
        named.path = path;
        return query->writable ? ptd_code_get_missing(cache, path, PTD_CODE_PATCHED)
                               : get_file(cache, &named);
}

static int export_copy(const ptd_code *code, ptd_blob *ret) {
        int fd = ptd_descriptor_admit(fcntl(code->copy.fd, F_DUPFD_CLOEXEC, 0), PTD_FD_SNAPSHOT);

        if (fd < 0)
                return -EMFILE;
        *ret = (ptd_blob){
                .storage = PTD_BLOB_FD, .fd = fd, .size = code->copy.size, .version = code->copy.version
        };
        return 0;
}

/* For a file that there was no room to copy. It may still be where it was. */
static int export_by_path(const ptd_code *code, ptd_blob *ret) {
        PTD_AUTO(ptd_mapped_file_clear) ptd_mapped_file found = { .fd = -1 };
        ptd_code_query query = { .path = code->path,
                                 .inode = code->file.backing_inode ?: code->file.opened.st_ino };
        int r = ptd_mapped_file_find(&query, &(ptd_known_files){ 0 }, &found);

        if (r == -ENOMEM)
                return r;
        return r >= 0 && found.fd >= 0 && ptd_mapped_file_same(&code->file, &found.opened)
                       ? ptd_mapped_file_check(&found, ret)
                       : -ENODATA;
}

bool ptd_code_is_jit(const ptd_code *code) {
        return code->file.missing && strstr(code->file.missing, WHY_JIT);
}

int ptd_code_export(const ptd_code *code, ptd_file *ret) {
        const char *missing = code->file.missing;
        int r = 0;

        if (ptd_blob_present(&code->copy))
                r = export_copy(code, &ret->content);
        else if (code->released)
                r = export_by_path(code, &ret->content);
        else if (code->file.fd >= 0)
                r = ptd_mapped_file_check(&code->file, &ret->content);
        else if (ptd_blob_present(&code->bytes))
                r = copy_bytes(code->bytes.data, code->bytes.size, &ret->content);
        else if (!missing)
                ret->content = code->cache->vdso;
        if (r == -ENOMEM)
                return r;
        if (r < 0)
                missing = r == -ESTALE ? PTD_FILE_CHANGED : why_not_found(r);

        ret->modified_realtime_ns =
                code->file.opened.st_mtim.tv_sec * PTD_NS_PER_SEC + code->file.opened.st_mtim.tv_nsec;
        if (ptd_set_string(&ret->system_path, code->path) < 0 ||
            ptd_set_string(&ret->build_id, code->file.build_id) < 0)
                return -ENOMEM;
        return ptd_set_string(&ret->missing, missing);
}
