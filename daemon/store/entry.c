#include "daemon/store/entry.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "lib/base/text.h"
#include "lib/control/paths.h"

/* A function's name could make a label too long to be read back. */
#define LABEL_REASON_BYTES 1024
#define MAX_DEPTH 8

static void describe(ptd_json *json, const ptd_bundle *bundle) {
        const ptd_trigger_record *trigger = &bundle->trigger;
        char reason[LABEL_REASON_BYTES + 1];

        snprintf(reason, sizeof(reason), "%s", trigger->reason ?: "");
        ptd_json_string(json, "recording", bundle->recording.name);
        ptd_json_string(json, "host", bundle->host.name);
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

int ptd_store_entry_label(ptd_store_entry *entry, const ptd_bundle *bundle, const char *unit,
                          ptd_blob *ret) {
        PTD_AUTO(ptd_json_freep) ptd_json *json = ptd_json_new(NULL, false);
        PTD_AUTO(ptd_blob_clear) ptd_blob file = { .storage = PTD_BLOB_HEAP };
        char signature[17];
        const char *text;
        int r;

        ptd_json_begin_object(json, NULL);
        ptd_json_string(json, "name", entry->name);
        ptd_json_bool(json, "keep", entry->keep);
        ptd_json_decimal(json, "timeNs", entry->time_ns);
        describe(json, bundle);
        ptd_json_string(json, "unit", unit);
        snprintf(signature, sizeof(signature), "%016" PRIx64, entry->signature);
        ptd_json_string(json, "signature", entry->signature ? signature : NULL);
        ptd_json_end_object(json);

        r = ptd_json_text(json, &text, &file.size);
        if (r < 0)
                return r;

        file.data = (const uint8_t *) strdup(text);
        file.path = strdup(PTD_STORE_LABEL);
        r = file.data && file.path ? ptd_json_parse(text, &entry->label, NULL) : -ENOMEM;
        if (r >= 0)
                *ret = PTD_EXCHANGE(file, (ptd_blob){ 0 });
        return r;
}

int ptd_store_entry_load(int store_fd, const char *name, ptd_store_entry *ret) {
        PTD_AUTO(closedirp) DIR *dir = ptd_open_directory(store_fd, name);
        PTD_AUTO(ptd_freep) char *text = NULL;
        ptd_store_entry entry = { 0 };
        const char *given_name;
        struct stat directory, st;
        int r;

        if (!dir || fstat(dirfd(dir), &directory) < 0 ||
            fstatat(dirfd(dir), PTD_BUNDLE_DESCRIPTION, &st, AT_SYMLINK_NOFOLLOW) < 0)
                return errno == ENOTDIR || errno == ELOOP ? -ENOENT : ptd_errno();

        /* A bundle with no readable label is somebody else's: it is listed and kept. */
        r = ptd_read_file(dirfd(dir), PTD_STORE_LABEL, PTD_STORE_LABEL_LIMIT_BYTES, &text, NULL);
        if (r >= 0)
                r = ptd_json_parse(text, &entry.label, NULL);
        if (r == -ENOMEM || r == -EMFILE)
                return r;

        snprintf(entry.name, sizeof(entry.name), "%s", name);
        entry.time_ns = ptd_json_get_u64(entry.label, "timeNs", st.st_mtim.tv_sec * PTD_NS_PER_SEC);
        entry.inode = directory.st_ino;
        entry.signature = strtoull(ptd_json_get_string(entry.label, "signature") ?: "0", NULL, 16);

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
        static const char *const strings[] = { "recording", "source", "trigger",
                                               "reason",    "unit",   "signature" };
        static const char *const numbers[] = { "pid", "tid", "signal", "repeats", "prunedRepeats" };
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
        ptd_json_string(json, "explanation",
                        ptd_json_get_string(ptd_json_get(entry->label, "summary"), "explanation"));
        ptd_json_end_object(json);
}

static void write_updated(const ptd_store_entry *entry, const ptd_label_update *update, ptd_json *json) {
        static const char *const changing[] = { "repeats", "prunedRepeats", "firstNs", "lastNs", "summary" };
        yajl_val label = entry->label, summary = update->summary ?: ptd_json_get(label, "summary");
        uint64_t first_ns = ptd_json_get_u64(label, "firstNs", entry->time_ns);
        uint64_t last_ns = ptd_json_get_u64(label, "lastNs", entry->time_ns);

        ptd_json_begin_object(json, NULL);
        for (size_t i = 0; i < label->u.object.len; i++) {
                bool stays = true;

                PTD_FOREACH(key, changing, PTD_ELEMENTS(changing))
                        stays &= !ptd_streq(*key, label->u.object.keys[i]);
                if (stays)
                        ptd_json_value(json, label->u.object.keys[i], label->u.object.values[i]);
        }
        ptd_json_u64(json, "repeats", ptd_json_get_u64(label, "repeats", 0) + update->repeats);
        ptd_json_u64(json, "prunedRepeats",
                     ptd_json_get_u64(label, "prunedRepeats", 0) + update->pruned_repeats);
        ptd_json_decimal(json, "firstNs", PTD_MIN(first_ns, update->first_ns ?: first_ns));
        ptd_json_decimal(json, "lastNs", PTD_MAX(last_ns, update->last_ns));
        if (summary)
                ptd_json_value(json, "summary", summary);
        ptd_json_end_object(json);
}

/* The draft lies outside the bundle, where it cannot trip up somebody who is copying that. */
static int replace_file(int store_fd, const char *path, const char *text, size_t size) {
        PTD_AUTO(ptd_closep) int fd = -1;
        char draft[64];
        int r;

        snprintf(draft, sizeof(draft), PTD_STAGE_PREFIX "%d-label", getpid());
        fd = openat(store_fd, draft, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0640);
        r = fd < 0 ? ptd_errno() : ptd_write_all(fd, text, size);
        if (r >= 0 && (fsync(fd) < 0 || renameat(store_fd, draft, store_fd, path) < 0))
                r = ptd_errno();
        if (r < 0)
                unlinkat(store_fd, draft, 0);
        return r;
}

int ptd_store_entry_update(int store_fd, const char *name, const ptd_label_update *update) {
        PTD_AUTO(ptd_store_entry_clear) ptd_store_entry entry = { 0 };
        PTD_AUTO(ptd_json_freep) ptd_json *json = ptd_json_new(NULL, false);
        PTD_AUTO(ptd_freep) char *path = ptd_format("%s/" PTD_STORE_LABEL, name);
        const char *text;
        size_t size;
        int r;

        r = path ? ptd_store_entry_load(store_fd, name, &entry) : -ENOMEM;
        if (r < 0 || !YAJL_IS_OBJECT(entry.label))
                return r ?: -ENOENT;

        write_updated(&entry, update, json);
        r = ptd_json_text(json, &text, &size);
        if (r < 0 || size > PTD_STORE_LABEL_LIMIT_BYTES)
                return r ?: -EFBIG;

        return replace_file(store_fd, path, text, size);
}

int ptd_footprint_add_shared(ptd_footprint *footprint, uint64_t inode, uint64_t size_bytes) {
        ptd_shared_file *file = PTD_APPEND(footprint->shared, footprint->n_shared);

        if (!file)
                return -ENOMEM;
        *file = (ptd_shared_file){ .inode = inode, .size_bytes = size_bytes };
        footprint->total_bytes += size_bytes;
        return 0;
}

static int measure(ptd_footprint *footprint, int dir_fd, const char *name, int depth) {
        PTD_AUTO(closedirp) DIR *dir = ptd_open_directory(dir_fd, name);
        int r = !dir && (errno == ENOMEM || errno == EMFILE) ? ptd_errno() : 0;
        const struct dirent *child;
        struct stat st;

        while (dir && r >= 0 && (child = readdir(dir))) {
                if (child->d_name[0] == '.' ||
                    fstatat(dirfd(dir), child->d_name, &st, AT_SYMLINK_NOFOLLOW) < 0)
                        continue;
                if (S_ISDIR(st.st_mode) && depth < MAX_DEPTH) {
                        r = measure(footprint, dirfd(dir), child->d_name, depth + 1);
                } else if (S_ISREG(st.st_mode) && st.st_nlink > 1) {
                        r = ptd_footprint_add_shared(footprint, st.st_ino, st.st_size);
                } else if (S_ISREG(st.st_mode)) {
                        footprint->own_bytes += st.st_size;
                        footprint->total_bytes += st.st_size;
                }
        }
        return r;
}

int ptd_footprint_measure(ptd_footprint *footprint, int store_fd, const char *name) {
        return measure(footprint, store_fd, name, 0);
}

void ptd_footprint_clear(ptd_footprint *footprint) {
        free(footprint->shared);
        *footprint = (ptd_footprint){ 0 };
}
