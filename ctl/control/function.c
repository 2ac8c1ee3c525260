#include "ctl/control/function.h"

#include <inttypes.h>
#include <limits.h>

#include "lib/base/file.h"
#include "lib/base/map.h"
#include "lib/base/text.h"
#include "lib/symbols/find-function.h"

typedef struct function_search {
        ptd_json *json;
        const char *name;
        ptd_map seen; /* files, by device and inode */
        size_t n_found;
        ptd_near_names near;
        bool denied; /* a process or a file could not be read */
} function_search;

static void search_clear(function_search *s) {
        ptd_map_clear(&s->seen);
}

/* path opens the file here; mapped_path is what the target calls it. Returns -ENOENT if the function is not
 * in it. */
static int search_file(function_search *s, const char *path, const char *mapped_path, ptd_error *err) {
        PTD_AUTO(ptd_file_clear) ptd_file file = { 0 };
        PTD_AUTO(ptd_module_clear) ptd_module module = { 0 };
        ptd_function_entry entry;
        int r;

        if (ptd_set_string(&file.system_path, mapped_path) < 0)
                return ptd_error_oom(err);
        r = ptd_blob_map(&file.content, AT_FDCWD, path);
        if (r < 0)
                return ptd_error_set(err, r, "Cannot read symbols from %s: %m", mapped_path);
        ptd_module_load(&module, &file, NULL);
        r = ptd_find_function(&module, s->name, &entry, &s->near, err);
        if (r < 0)
                return r;

        s->n_found++;
        /* Only the daemon may look into a process to see what an IFUNC has chosen. */
        if (entry.indirect)
                return 0;
        ptd_json_begin_object(s->json, NULL);
        ptd_json_string(s->json, "path", mapped_path);
        ptd_json_string(s->json, "buildId", module.layout.build_id);
        ptd_json_u64(s->json, "offset", entry.offset);
        ptd_json_end_object(s->json);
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
        return r == -ENOTUNIQ || r == -EOPNOTSUPP || r == -ENOMEM ? r : 0;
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
        if (s->near.count > 0 && !s->denied)
                return ptd_error_set(
                        err, -ENOENT,
                        "No program or library that the target has loaded has a function %s; %s", s->name,
                        ptd_near_names_phrase(&s->near).text);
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

/* Links stay, since a deploy may point them elsewhere. */
static int write_file(ptd_json *json, const char *file, ptd_error *err) {
        PTD_AUTO(ptd_freep) char *directory = file[0] == '/' ? strdup("") : getcwd(NULL, 0);
        PTD_AUTO(ptd_freep)
        char *path = directory ? ptd_format("%s%s%s", directory, *directory ? "/" : "", file) : NULL;

        if (!path)
                return ptd_error_set(err, ptd_errno(), "Cannot tell where %s is: %m", file);
        ptd_json_string(json, "file", path);
        return 0;
}

int ctl_function_write(ptd_json *json, const ptd_function_spec *function, yajl_val pids, bool may_be_idle,
                       ptd_error *err) {
        PTD_AUTO(search_clear) function_search s = { .json = json, .name = function->name };
        int r = function->file ? write_file(json, function->file, err) : 0;

        ptd_json_string(json, "function", function->name);
        if (function->slow_ns)
                ptd_json_u64(json, "slowNs", function->slow_ns);
        if (r < 0 || (!function->file && may_be_idle && (!YAJL_IS_ARRAY(pids) || pids->u.array.len == 0)))
                return r;

        ptd_json_begin_array(json, "locations");
        r = function->file ? search_named_file(&s, function->file, err) : search_processes(&s, pids, err);
        ptd_json_end_array(json);
        return r;
}
