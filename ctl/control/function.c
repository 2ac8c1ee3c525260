#include "ctl/control/function.h"

#include <inttypes.h>
#include <limits.h>

#include "lib/base/file.h"
#include "lib/base/map.h"
#include "lib/base/text.h"
#include "lib/format/elf.h"
#include "lib/symbols/symbols.h"

typedef struct function_search {
        ptd_json *json;
        const char *name;
        ptd_map seen; /* files, by device and inode */
        size_t n_found;
        bool denied; /* a process or a file could not be read */
} function_search;

static void search_clear(function_search *s) {
        ptd_map_clear(&s->seen);
}

/* A symbol may have an @ of its own, before a version, but never a slash after that. */
static const char *find_separator(const char *function) {
        const char *at = strchr(function, '@');

        return at && strchr(at, '/') ? at : NULL;
}

bool ctl_function_names_file(const char *function) {
        return find_separator(function);
}

/* path opens the file here; mapped_path is what the target calls it. Returns -ENOENT if the function is not
 * in it. */
static int search_file(function_search *s, const char *path, const char *mapped_path, ptd_error *err) {
        PTD_AUTO(ptd_blob_clear) ptd_blob blob = { 0 };
        PTD_AUTO(ptd_elf_clear) ptd_elf elf = { 0 };
        uint64_t offset;
        int r;

        r = ptd_blob_map(&blob, AT_FDCWD, path);
        if (r >= 0)
                r = ptd_elf_inspect(&blob, &elf);
        if (r < 0)
                return ptd_error_set(err, r, "Cannot read symbols from %s: %m", mapped_path);

        r = ptd_find_function(path, s->name, &offset, err);
        if (r < 0)
                return r;

        ptd_json_begin_object(s->json, NULL);
        ptd_json_string(s->json, "path", mapped_path);
        ptd_json_string(s->json, "buildId", elf.build_id);
        ptd_json_u64(s->json, "offset", offset);
        ptd_json_end_object(s->json);
        s->n_found++;
        return 0;
}

static int search_maps_line(function_search *s, uint64_t pid, const char *line, ptd_error *err) {
        uint64_t start, end, major, minor, inode;
        char permissions[5], path[PATH_MAX + 64];
        ptd_map_entry *entry;
        int name_at = 0, r;

        if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %*x %" SCNx64 ":%" SCNx64 " %" SCNu64 " %n", &start,
                   &end, permissions, &major, &minor, &inode, &name_at) != 6 ||
            !strchr(permissions, 'x') || line[name_at] != '/')
                return 0;

        entry = ptd_map_ensure(&s->seen, inode ^ (major << 52) ^ (minor << 36));
        if (!entry)
                return ptd_error_oom(err);
        if (entry->number++ > 0)
                return 0;

        /* map_files reaches even a deleted file, but only with privileges. Both see into containers. */
        snprintf(path, sizeof(path), "/proc/%" PRIu64 "/map_files/%" PRIx64 "-%" PRIx64, pid, start, end);
        if (access(path, R_OK) < 0)
                snprintf(path, sizeof(path), "/proc/%" PRIu64 "/root%s", pid, line + name_at);

        r = search_file(s, path, line + name_at, err);
        s->denied |= r == -EACCES;
        return r == -ENOTUNIQ || r == -ENOMEM ? r : 0;
}

static int search_process(function_search *s, uint64_t pid, ptd_error *err) {
        PTD_AUTO(ptd_freep) char *maps = NULL;
        char path[64], *rest, *line;
        int r;

        snprintf(path, sizeof(path), "/proc/%" PRIu64 "/maps", pid);
        r = ptd_read_file(AT_FDCWD, path, PTD_GIB, &maps, NULL);
        if (r < 0) {
                /* It may also have exited since it was listed. */
                s->denied |= r == -EACCES;
                return r == -ENOMEM ? ptd_error_oom(err) : 0;
        }

        for (rest = maps; r >= 0 && (line = strsep(&rest, "\n"));)
                r = search_maps_line(s, pid, line, err);
        return r;
}

static int search_processes(function_search *s, yajl_val pids, ptd_error *err) {
        PTD_JSON_FOREACH(element, pids) {
                uint64_t pid;
                int r = ptd_json_to_u64(element, &pid) < 0 ? 0 : search_process(s, pid, err);

                if (r < 0)
                        return r;
        }

        if (s->n_found > 0)
                return 0;
        if (s->denied)
                return ptd_error_set(err, -EACCES,
                                     "You may not read the target's programs to look for %s; run as root, "
                                     "or name the file, as in function:%s@/usr/bin/PROGRAM",
                                     s->name, s->name);
        return ptd_error_set(err, -ENOENT,
                             "No program or library that the target has loaded has a function %s; check "
                             "the name, or name the file, as in function:%s@/usr/bin/PROGRAM",
                             s->name, s->name);
}

static int search_named_file(function_search *s, const char *path, ptd_error *err) {
        PTD_AUTO(ptd_freep) char *real_path = realpath(path, NULL);

        if (!real_path)
                return ptd_error_set(err, -errno, "Cannot read symbols from %s: %m", path);
        return search_file(s, real_path, real_path, err);
}

int ctl_function_write(ptd_json *json, const char *function, yajl_val pids, ptd_error *err) {
        const char *at = find_separator(function);
        PTD_AUTO(ptd_freep) char *name = at ? strndup(function, at - function) : strdup(function);
        PTD_AUTO(search_clear) function_search s = { .json = json, .name = name };
        int r;

        if (!name)
                return ptd_error_oom(err);

        ptd_json_string(json, "function", name);
        ptd_json_begin_array(json, "locations");
        r = at ? search_named_file(&s, at + 1, err) : search_processes(&s, pids, err);
        ptd_json_end_array(json);
        return r;
}
