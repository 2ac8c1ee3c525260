#include <ctype.h>
#include <inttypes.h>
#include <zlib.h>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/bundle/description.h"
#include "lib/bundle/mapping-lists.h"
#include "lib/bundle/modules.h"
#include "lib/bundle/pool.h"

#define MAX_MODULE_NAME 128
/* With ordinary paths, these keep a description within what a reader takes. LLDB's part has no lists, so
 * where those are needed it would be most of the bundle. */
#define MAX_STATED_MAPPINGS 300000
#define MAX_MODULES 100000
#define MAX_MODULES_BESIDE_LISTS 8192

typedef struct bundle_writer {
        ptd_bundle *bundle;
        int dir_fd;
        ptd_module_pool *pool;
        const ptd_blob *extra;
        mode_t file_mode, directory_mode;
} bundle_writer;

typedef struct output {
        int fd;
        uint32_t crc;
} output;

static int put_piece(const uint8_t *data, size_t size, void *userdata) {
        output *out = userdata;

        out->crc = crc32_z(out->crc, data, size);
        return ptd_write_all(out->fd, data, size);
}

static int copy_blob(const bundle_writer *w, const ptd_blob *blob, uint32_t *ret_crc) {
        PTD_AUTO(ptd_closep)
        int fd = openat(w->dir_fd, blob->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, w->file_mode);
        output out = { .fd = fd };
        int r = fd < 0 ? ptd_errno() : ptd_blob_read(blob, put_piece, &out);

        if (r < 0)
                return r;

        /* Starts the disk now, so that the fsync() of thousands of files does not wait for each in turn. */
        sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE);
        *ret_crc = out.crc;
        return 0;
}

static int add_checksum(const bundle_writer *w, const ptd_blob *blob, uint32_t crc) {
        ptd_checksum *checksum = PTD_APPEND(w->bundle->checksums, w->bundle->n_checksums);

        if (!checksum)
                return -ENOMEM;
        *checksum = (ptd_checksum){ .size = blob->size, .crc32 = crc };
        return ptd_set_string(&checksum->path, blob->path);
}

/* Takes path over. */
static int name_blob(const bundle_writer *w, ptd_blob *blob, char *path) {
        free(blob->path);
        blob->path = path;
        return path ? ptd_make_parents(w->dir_fd, path, w->directory_mode) : -ENOMEM;
}

static int write_blob(const bundle_writer *w, ptd_blob *blob, char *path) {
        uint32_t crc = 0;
        int r = name_blob(w, blob, path) ?: copy_blob(w, blob, &crc);

        return r ?: add_checksum(w, blob, crc);
}

/* A CPU's files are written even if empty, since LLDB demands them. */
static int write_cpu(const bundle_writer *w, ptd_cpu *cpu) {
        int r = write_blob(w, &cpu->switches, ptd_format("cpus/%" PRIu64 ".switches", cpu->id));

        if (r >= 0 && cpu->waits.size > 0)
                r = write_blob(w, &cpu->waits, ptd_format("cpus/%" PRIu64 ".waits", cpu->id));
        if (r < 0)
                return r;
        if (w->bundle->type == PTD_BUNDLE_SAMPLE)
                return write_blob(w, &cpu->samples, ptd_format("cpus/%" PRIu64 ".samples", cpu->id));
        return write_blob(w, &cpu->stream.packets, ptd_format("cpus/%" PRIu64 ".pt", cpu->id));
}

/* The file of a thread or a process, if it has one. */
static int write_by_id(const bundle_writer *w, ptd_blob *blob, const char *prefix, int64_t id,
                       const char *suffix) {
        int r;

        if (!ptd_blob_present(blob))
                return 0;

        r = write_blob(w, blob, ptd_format("%s%" PRId64 "%s", prefix, id, suffix));
        if (r == -EEXIST) /* The id was used twice. */
                r = write_blob(
                        w, blob,
                        ptd_format("%s%" PRId64 "-%zu%s", prefix, id, w->bundle->n_checksums, suffix));
        return r;
}

/* Keeps the file's own name, which debuggers show, as far as it is harmless. */
static char *module_path(const ptd_file *file, size_t index) {
        const char *own = basename(file->system_path ?: "");
        char name[MAX_MODULE_NAME];

        snprintf(name, sizeof(name), "%s", ptd_streq(own, "[vdso]") ? "vdso.so" : *own ? own : "code");
        for (char *c = name; *c; c++)
                if (!(isascii(*c) && isalnum(*c)) && (c == name || !strchr("._+-", *c)))
                        *c = '_';
        return ptd_format("modules/%zu/%s", index, name);
}

static int write_module(const bundle_writer *w, ptd_file *file) {
        ptd_blob *blob = &file->content;
        uint32_t crc = 0;
        int r;

        if (!ptd_blob_present(blob)) {
                ptd_blob_clear(blob);
                return 0;
        }

        r = name_blob(w, blob, module_path(file, file - w->bundle->files));
        if (r < 0)
                return r;
        if (w->pool && ptd_module_pool_link(w->pool, blob, w->dir_fd, &crc))
                return add_checksum(w, blob, crc);

        r = copy_blob(w, blob, &crc);
        if (r == -ENODATA) {
                unlinkat(w->dir_fd, blob->path, 0);
                return ptd_file_set_missing(
                        file, "it was overwritten, truncated or unreadable when the bundle was written");
        }
        if (r == 0 && w->pool)
                ptd_module_pool_adopt(w->pool, blob, crc, w->dir_fd, w->directory_mode);
        return r ?: add_checksum(w, blob, crc);
}

/* Of the processes, and then of the lists. NULL after the last. */
static ptd_mapping *next_mapping(const ptd_bundle *bundle, size_t *owner, size_t *index) {
        for (; *owner < bundle->n_processes + bundle->n_mapping_lists; ++*owner, *index = 0) {
                ptd_mapping_list list = *owner < bundle->n_processes
                                                ? (ptd_mapping_list){ bundle->processes[*owner].mappings,
                                                                      bundle->processes[*owner].n_mappings }
                                                : bundle->mapping_lists[*owner - bundle->n_processes];

                if (*index < list.n_mappings)
                        return &list.mappings[(*index)++];
        }
        return NULL;
}

static int drop_unused_files(ptd_bundle *bundle) {
        PTD_AUTO(ptd_freep) size_t *renumbered = calloc(bundle->n_files + 1, sizeof(*renumbered));
        ptd_mapping *mapping;
        size_t kept = 0;

        if (!renumbered)
                return -ENOMEM;

        for (size_t owner = 0, index = 0; (mapping = next_mapping(bundle, &owner, &index));) {
                if (mapping->file >= bundle->n_files)
                        return -EINVAL;
                renumbered[mapping->file] = true;
        }

        for (size_t i = 0; i < bundle->n_files; i++)
                if (renumbered[i]) {
                        renumbered[i] = kept;
                        bundle->files[kept++] = bundle->files[i];
                } else
                        ptd_file_clear(&bundle->files[i]);
        bundle->n_files = kept;

        for (size_t owner = 0, index = 0; (mapping = next_mapping(bundle, &owner, &index));)
                mapping->file = renumbered[mapping->file];
        return 0;
}

static int write_description(const bundle_writer *w) {
        PTD_AUTO(ptd_json_freep) ptd_json *json = ptd_json_new(NULL, true);
        ptd_blob blob = { .storage = PTD_BLOB_BORROWED, .path = PTD_BUNDLE_DESCRIPTION };
        const char *text;
        uint32_t crc;
        int r;

        ptd_description_write(w->bundle, json);
        r = ptd_json_text(json, &text, &blob.size);
        if (r < 0)
                return r;
        /* Such a bundle could never be opened. */
        if (blob.size > PTD_DESCRIPTION_MAX_BYTES)
                return -E2BIG;

        blob.data = (const uint8_t *) text;
        return copy_blob(w, &blob, &crc);
}

/* Says less about the processes' code until a reader would take it. */
static int write_fitting_description(const bundle_writer *w) {
        size_t max_stated = MAX_STATED_MAPPINGS;
        size_t max_modules = w->bundle->n_mapping_lists > 0 ? MAX_MODULES_BESIDE_LISTS : MAX_MODULES;

        for (;;) {
                int r = ptd_modules_derive(w->bundle, max_modules) ?: write_description(w);

                if (r != -E2BIG)
                        return r;
                if (max_stated == 0)
                        return -EFBIG;
                max_stated /= 4;
                max_modules /= 16;
                r = ptd_bundle_fit_mappings(w->bundle, max_stated);
                if (r < 0)
                        return r;
        }
}

static int sync_path(int dir_fd, const char *path) {
        PTD_AUTO(ptd_closep) int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC);

        return fd < 0 || fsync(fd) < 0 ? ptd_errno() : 0;
}

/* Syncs a file, and those directories above it that the previous file did not have. */
static int sync_with_parents(int dir_fd, const char *path, const char *previous) {
        char parent[64];
        int r = sync_path(dir_fd, path);

        for (const char *slash = path; r == 0 && (slash = strchr(slash + 1, '/'));)
                if (strncmp(path, previous, slash - path + 1) != 0) {
                        snprintf(parent, sizeof(parent), "%.*s", (int) (slash - path), path);
                        r = sync_path(dir_fd, parent);
                }
        return r;
}

static int sync_contents(const bundle_writer *w) {
        const char *previous = "";

        PTD_FOREACH(checksum, w->bundle->checksums, w->bundle->n_checksums) {
                int r = sync_with_parents(w->dir_fd, checksum->path, previous);

                if (r < 0)
                        return r;
                previous = checksum->path;
        }
        return sync_path(w->dir_fd, PTD_BUNDLE_DESCRIPTION);
}

static int write_extra(const bundle_writer *w) {
        uint32_t crc;

        return w->extra ? copy_blob(w, w->extra, &crc) ?: sync_path(w->dir_fd, w->extra->path) : 0;
}

static int write_contents(const bundle_writer *w) {
        ptd_bundle *bundle = w->bundle;
        int r = ptd_bundle_fit_mappings(bundle, MAX_STATED_MAPPINGS) ?: drop_unused_files(bundle);

        while (bundle->n_checksums > 0)
                free(bundle->checksums[--bundle->n_checksums].path);

        if (ptd_blob_present(&w->bundle->stacks))
                r = r ?: write_blob(w, &w->bundle->stacks, strdup("stacks"));
        PTD_FOREACH(cpu, bundle->cpus, bundle->n_cpus)
                r = r ?: write_cpu(w, cpu);
        PTD_FOREACH(process, bundle->processes, bundle->n_processes)
                PTD_FOREACH(task, process->tasks, process->n_tasks)
                        r = r ?: write_by_id(w, &task->stream.packets, "threads/", task->tid, ".pt");
        PTD_FOREACH(process, bundle->processes, bundle->n_processes)
                r = r ?: write_by_id(w, &process->perf_map.text, "jit/perf-", process->pid, ".map");
        PTD_FOREACH(file, bundle->files, bundle->n_files)
                r = r ?: write_module(w, file);
        r = r ?: write_fitting_description(w);
        r = r ?: write_extra(w);
        return r ?: sync_contents(w);
}

int ptd_bundle_write(ptd_bundle *bundle, int dir_fd, const char *path, const ptd_write_options *options,
                     ptd_error *err) {
        PTD_AUTO(ptd_stage_freep) ptd_stage *stage = NULL;
        bool shared = options && options->group_readable;
        bundle_writer w = {
                .bundle = bundle,
                .pool = options ? options->module_pool : NULL,
                .extra = options ? options->extra : NULL,
                .file_mode = shared ? 0640 : 0600,
                .directory_mode = shared ? 0750 : 0700,
        };
        int r;

        r = ptd_stage_new(dir_fd, path, S_IFDIR | w.directory_mode, false, &stage, err);
        if (r < 0)
                return r;

        w.dir_fd = ptd_stage_fd(stage);
        r = write_contents(&w);
        return r < 0 ? ptd_stage_explain(path, r, err) : ptd_stage_commit(stage, err);
}
