#include "daemon/store/entry.h"

#include <sys/stat.h>

#include "lib/base/file.h"

/* Lets a listing do without descriptions, which can be large. */
#define LABEL ".ptd-label.json"
#define LABEL_LIMIT_BYTES (64 * PTD_KIB)
/* A function's name could make a label too long to be read back. */
#define LABEL_REASON_BYTES 1024
#define MAX_DEPTH 8

static void describe(ptd_json *json, const ptd_bundle *bundle) {
        const ptd_trigger_record *trigger = &bundle->trigger;
        char reason[LABEL_REASON_BYTES + 1];

        snprintf(reason, sizeof(reason), "%s", trigger->reason ?: "");
        ptd_json_string(json, "recording", bundle->recording.name);
        ptd_json_string(json, "source", bundle->type == PTD_BUNDLE_SAMPLE ? "sample" : "intel-pt");
        ptd_json_string(json, "trigger", ptd_trigger_record_kind_name(trigger));
        ptd_json_string(json, "reason", trigger->reason ? reason : NULL);
        if (trigger->pid > 0)
                ptd_json_i64(json, "pid", trigger->pid);
        if (trigger->tid > 0)
                ptd_json_i64(json, "tid", trigger->tid);
        if (trigger->signal > 0)
                ptd_json_u64(json, "signal", trigger->signal);
}

int ptd_store_entry_label(ptd_store_entry *entry, const ptd_bundle *bundle, ptd_blob *ret) {
        PTD_AUTO(ptd_json_freep) ptd_json *json = ptd_json_new(NULL, false);
        PTD_AUTO(ptd_blob_clear) ptd_blob file = { .storage = PTD_BLOB_HEAP };
        const char *text;
        int r;

        ptd_json_begin_object(json, NULL);
        ptd_json_string(json, "name", entry->name);
        ptd_json_bool(json, "keep", entry->keep);
        ptd_json_decimal(json, "timeNs", entry->time_ns);
        describe(json, bundle);
        ptd_json_end_object(json);

        r = ptd_json_text(json, &text, &file.size);
        if (r < 0)
                return r;

        file.data = (const uint8_t *) strdup(text);
        file.path = strdup(LABEL);
        r = file.data && file.path ? ptd_json_parse(text, &entry->label, NULL) : -ENOMEM;
        if (r >= 0)
                *ret = PTD_EXCHANGE(file, (ptd_blob){ 0 });
        return r;
}

static bool is_first_sight(ptd_map *seen, const struct stat *st) {
        if (!seen || st->st_nlink == 1)
                return true;
        if (ptd_map_find(seen, st->st_ino))
                return false;

        ptd_map_ensure(seen, st->st_ino);
        return true;
}

static uint64_t measure(int dir_fd, const char *name, ptd_map *seen, int depth) {
        PTD_AUTO(closedirp) DIR *dir = ptd_open_directory(dir_fd, name);
        const struct dirent *child;
        uint64_t bytes = 0;
        struct stat st;

        while (dir && (child = readdir(dir))) {
                if (child->d_name[0] == '.' ||
                    fstatat(dirfd(dir), child->d_name, &st, AT_SYMLINK_NOFOLLOW) < 0)
                        continue;
                if (S_ISDIR(st.st_mode) && depth < MAX_DEPTH)
                        bytes += measure(dirfd(dir), child->d_name, seen, depth + 1);
                else if (S_ISREG(st.st_mode) && is_first_sight(seen, &st))
                        bytes += st.st_size;
        }
        return bytes;
}

uint64_t ptd_store_measure(int store_fd, const char *name, ptd_map *seen) {
        return measure(store_fd, name, seen, 0);
}

int ptd_store_entry_load(int store_fd, const char *name, ptd_store_entry *ret) {
        PTD_AUTO(closedirp) DIR *dir = ptd_open_directory(store_fd, name);
        PTD_AUTO(ptd_freep) char *text = NULL;
        ptd_store_entry entry = { 0 };
        const char *given_name;
        struct stat st;

        if (!dir || fstatat(dirfd(dir), PTD_BUNDLE_DESCRIPTION, &st, AT_SYMLINK_NOFOLLOW) < 0)
                return errno == ENOTDIR || errno == ELOOP ? -ENOENT : ptd_errno();

        /* A bundle with no readable label is somebody else's: it is listed and kept. */
        if (ptd_read_file(dirfd(dir), LABEL, LABEL_LIMIT_BYTES, &text, NULL) >= 0)
                ptd_json_parse(text, &entry.label, NULL);

        snprintf(entry.name, sizeof(entry.name), "%s", name);
        entry.time_ns = ptd_json_get_u64(entry.label, "timeNs", st.st_mtim.tv_sec * PTD_NS_PER_SEC);
        entry.size_bytes = ptd_store_measure(store_fd, name, NULL);

        /* Renaming a triggered snapshot makes it one that a person named. */
        given_name = ptd_json_get_string(entry.label, "name");
        entry.keep = !given_name || !ptd_streq(given_name, name) || ptd_json_get_bool(entry.label, "keep");

        *ret = entry;
        return 0;
}

void ptd_store_entry_clear(ptd_store_entry *entry) {
        yajl_tree_free(PTD_STEAL(entry->label));
}

void ptd_store_entry_write(const char *store_path, const ptd_store_entry *entry, ptd_json *json,
                           const char *key) {
        static const char *const strings[] = { "recording", "source", "trigger", "reason" };
        static const char *const numbers[] = { "pid", "tid", "signal" };
        char path[PATH_MAX + NAME_MAX + 1];

        snprintf(path, sizeof(path), "%s/%s", store_path, entry->name);

        ptd_json_begin_object(json, key);
        ptd_json_string(json, "name", entry->name);
        ptd_json_string(json, "path", path);
        ptd_json_u64(json, "time", entry->time_ns / PTD_NS_PER_SEC);
        ptd_json_u64(json, "sizeBytes", entry->size_bytes);
        ptd_json_bool(json, "keep", entry->keep);
        for (size_t i = 0; i < PTD_ELEMENTS(strings); i++)
                ptd_json_string(json, strings[i], ptd_json_get_string(entry->label, strings[i]));
        for (size_t i = 0; i < PTD_ELEMENTS(numbers); i++)
                if (ptd_json_get(entry->label, numbers[i]))
                        ptd_json_u64(json, numbers[i], ptd_json_get_u64(entry->label, numbers[i], 0));
        ptd_json_end_object(json);
}
