#include "ctl/fleet/spool.h"

#include <sys/file.h>
#include <sys/statvfs.h>
#include <time.h>

#include "ctl/output.h"
#include "ctl/store/label.h"
#include "lib/base/array.h"
#include "lib/base/file.h"
#include "lib/base/stage.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/control/paths.h"
#include "lib/control/program.h"

#define OUTBOX "outbox"
#define PACKED "packed"
#define OUTBOX_LIMIT_BYTES PTD_GIB
/* Well above the store's floor, so that an outage does not make the daemon prune. */
#define KEEP_FREE_BYTES PTD_GIB
#define RETRY_NS (300 * PTD_NS_PER_SEC)

/* A bundle in the store that is not packed yet. */
typedef struct candidate {
        char name[NAME_MAX + 1];
        uint64_t time_ns;
        bool is_repeat;
        uint64_t signature;
} candidate;

typedef struct filling {
        ctl_spool *spool;
        const char *store;
        candidate *candidates;
        size_t n_candidates;
        ptd_map signatures; /* of which a bundle is packed, or ahead in the line */
} filling;

typedef struct spool_path {
        char text[PATH_MAX + 2 * NAME_MAX];
} spool_path;

static spool_path path_of(const char *directory, const char *name, const char *suffix) {
        spool_path path;

        snprintf(path.text, sizeof(path.text), "%s/%s%s", directory, name, suffix);
        return path;
}

/* Removes what a killed ptctl left unfinished and, given the store, what is named after no bundle in it. */
static void sweep(const ctl_spool *spool, const char *folder, const char *store) {
        PTD_AUTO(closedirp) DIR *dir = ptd_open_directory(spool->fd, folder);
        const struct dirent *child;

        while (dir && (child = readdir(dir)))
                if (ptd_skip_prefix(child->d_name, PTD_STAGE_PREFIX) ||
                    (store && access(path_of(store, child->d_name, "").text, F_OK) < 0 && errno == ENOENT))
                        ptd_remove_tree(dirfd(dir), child->d_name);
}

int ctl_spool_open(ctl_spool *spool, const char *path, ptd_error *err) {
        int r = ptd_make_parents(AT_FDCWD, path_of(path, OUTBOX "/", "-").text, 0700)
                        ?: ptd_make_parents(AT_FDCWD, path_of(path, PACKED "/", "-").text, 0700);

        spool->path = r < 0 ? NULL : realpath(path, NULL);
        spool->fd = spool->path ? open(spool->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
        if (spool->fd < 0)
                return ptd_error_set(err, r ?: ptd_errno(), "Cannot use %s: %m; choose another --spool",
                                     path);
        if (flock(spool->fd, LOCK_EX | LOCK_NB) < 0)
                return ptd_error_set(err, -EBUSY,
                                     "Another ptctl ships from %s; stop it, or choose another --spool",
                                     path);

        spool->outbox = strdup(path_of(spool->path, OUTBOX, "").text);
        if (!spool->outbox)
                return ptd_error_oom(err);
        sweep(spool, OUTBOX, NULL);
        return 0;
}

void ctl_spool_close(ctl_spool *spool) {
        ptd_closep(&spool->fd);
        ptd_map_clear(&spool->retries);
        free(spool->outbox);
        free(spool->path);
}

static int replace_file(const ctl_spool *spool, const char *path, const ptd_blob *content, ptd_error *err) {
        PTD_AUTO(ptd_stage_freep) ptd_stage *stage = NULL;
        int r = ptd_stage_new(spool->fd, path, 0600, true, &stage, err);

        if (r < 0)
                return r;
        r = ptd_write_all(ptd_stage_fd(stage), content->data, content->size);
        return r < 0 ? ptd_stage_explain(path, r, err) : ptd_stage_commit(stage, err);
}

/* sent is the label that last went to the outbox, or NULL. */
static int queue_label(const ctl_spool *spool, const char *name, yajl_val label, const char *sent,
                       ptd_error *err) {
        PTD_AUTO(ptd_blob_clear) ptd_blob file = { 0 };

        if (ctl_label_to_file(label, &file) < 0)
                return ptd_error_oom(err);
        if (sent && ptd_streq(sent, (const char *) file.data))
                return 0;
        return replace_file(spool, path_of(spool->outbox, name, PTD_STORE_LABEL).text, &file, err)
                       ?: replace_file(spool, path_of(PACKED, name, "").text, &file, err);
}

/* NULL unless a trigger saved the bundle under this name. */
static yajl_val read_label(const filling *f, const char *name) {
        PTD_AUTO(yajl_tree_freep) yajl_val label = NULL;

        if (name[0] == '.' || ctl_label_read(path_of(f->store, name, "").text, &label) < 0 ||
            ptd_json_get_bool(label, "keep") || !ptd_streq(ptd_json_get_string(label, "name") ?: "", name))
                return NULL;
        return PTD_STEAL(label);
}

static int look_at(filling *f, const char *name, ptd_error *err) {
        PTD_AUTO(yajl_tree_freep) yajl_val label = read_label(f, name);
        PTD_AUTO(ptd_freep) char *sent = NULL;
        uint64_t signature = strtoull(ptd_json_get_string(label, "signature") ?: "0", NULL, 16);
        candidate *added;

        if (!label)
                return 0;
        if (ptd_read_file(f->spool->fd, path_of(PACKED, name, "").text, PTD_STORE_LABEL_LIMIT_BYTES, &sent,
                          NULL) >= 0)
                return ptd_map_ensure(&f->signatures, signature)
                               ? queue_label(f->spool, name, label, sent, err)
                               : ptd_error_oom(err);

        added = PTD_APPEND(f->candidates, f->n_candidates);
        if (!added)
                return ptd_error_oom(err);
        snprintf(added->name, sizeof(added->name), "%s", name);
        added->time_ns = ptd_json_get_u64(label, "timeNs", 0);
        added->signature = signature;
        return 0;
}

static int compare_candidates(const void *left, const void *right) {
        const candidate *a = left, *b = right;

        return PTD_COMPARE(a->is_repeat, b->is_repeat) ?: PTD_COMPARE(a->time_ns, b->time_ns);
}

/* The first of each signature goes ahead of a crash loop's repeats. */
static int line_up(filling *f, ptd_error *err) {
        PTD_AUTO(closedirp) DIR *dir = opendir(f->store);
        const struct dirent *child;

        if (!dir)
                return ptd_error_set(err, ptd_errno(), "Cannot read %s: %m%s", f->store,
                                     errno == EACCES ? "; use sudo, or join the group ptd" : "");
        while ((child = readdir(dir))) {
                int r = look_at(f, child->d_name, err);

                if (r < 0)
                        return r;
        }

        PTD_SORT(f->candidates, f->n_candidates, compare_candidates);
        PTD_FOREACH(c, f->candidates, f->n_candidates) {
                c->is_repeat = ptd_map_find(&f->signatures, c->signature);
                if (!ptd_map_ensure(&f->signatures, c->signature))
                        return ptd_error_oom(err);
        }
        PTD_SORT(f->candidates, f->n_candidates, compare_candidates);
        return 0;
}

/* The name without the suffix, in ret; false if it does not end so. */
static bool stem_of(const char *name, const char *suffix, char ret[NAME_MAX + 1]) {
        int length = (int) strlen(name) - (int) strlen(suffix);

        snprintf(ret, NAME_MAX + 1, "%.*s", PTD_MAX(length, 0), name);
        return length > 0 && ptd_streq(name + length, suffix);
}

/* There is always room for one bundle. */
static bool has_room(const ctl_spool *spool) {
        PTD_AUTO(closedirp) DIR *dir = ptd_open_directory(spool->fd, OUTBOX);
        const struct dirent *child;
        char stem[NAME_MAX + 1];
        uint64_t bytes = 0;
        struct statvfs fs;
        struct stat st;

        while (dir && (child = readdir(dir)))
                if (stem_of(child->d_name, CTL_PACKED_SUFFIX, stem) &&
                    fstatat(dirfd(dir), child->d_name, &st, 0) == 0)
                        bytes += st.st_size;
        return bytes == 0 || (bytes < OUTBOX_LIMIT_BYTES && fstatvfs(spool->fd, &fs) == 0 &&
                              (uint64_t) fs.f_bavail * fs.f_frsize > KEEP_FREE_BYTES);
}

/* In another ptctl, since that confines itself before it reads the bundle. */
static int pack(const filling *f, const char *name) {
        const spool_path bundle = path_of(f->store, name, ""),
                         file = path_of(f->spool->outbox, name, CTL_PACKED_SUFFIX);
        PTD_AUTO(ptd_freep) char *output = NULL;
        char program[PATH_MAX];

        if (access(file.text, F_OK) == 0)
                return 0;
        return ptd_find_program("ptctl", program)
                       ?: ptd_run_program((const char *[]){ program, "pack", "--output", file.text, "--",
                                                            bundle.text, NULL },
                                          PTD_RUN_DEFAULTS, &output);
}

static int queue_bundle(filling *f, const candidate *c, ctl_spool_backlog *backlog, ptd_error *err) {
        const ptd_map_entry *earlier = ptd_map_find(&f->spool->retries, c->time_ns);
        PTD_AUTO(yajl_tree_freep) yajl_val label = NULL;
        ptd_map_entry *retry;
        int r;

        if (earlier && earlier->number > ptd_now_ns(CLOCK_MONOTONIC)) {
                backlog->n_failed++;
                return 0;
        }

        r = pack(f, c->name);
        label = read_label(f, c->name);
        /* It was pruned meanwhile. */
        if (!label)
                return 0;
        if (r == 0)
                return queue_label(f->spool, c->name, label, NULL, err);

        ctl_warn("Cannot pack %s%s%s; it stays in the store", c->name, r < 0 ? ": " : "",
                 r < 0 ? strerror(-r) : "");
        backlog->n_failed++;
        retry = ptd_map_ensure(&f->spool->retries, c->time_ns);
        if (!retry)
                return ptd_error_oom(err);
        retry->number = ptd_now_ns(CLOCK_MONOTONIC) + RETRY_NS;
        return 0;
}

static void filling_clear(filling *f) {
        free(f->candidates);
        ptd_map_clear(&f->signatures);
}

int ctl_spool_fill(ctl_spool *spool, const char *store, ctl_spool_backlog *ret, ptd_error *err) {
        PTD_AUTO(filling_clear) filling f = { .spool = spool, .store = store };
        int r = line_up(&f, err);
        size_t next = 0;

        *ret = (ctl_spool_backlog){ 0 };
        if (r < 0)
                return r;

        sweep(spool, PACKED, store);
        while (r >= 0 && next < f.n_candidates && has_room(spool))
                r = queue_bundle(&f, &f.candidates[next++], ret, err);
        ret->n_deferred = f.n_candidates - next;
        if (ret->n_failed + ret->n_deferred == 0)
                ptd_map_clear(&spool->retries);
        return r;
}

int ctl_spool_list(const ctl_spool *spool, ctl_parcel_kind kind, FILE *names, ptd_error *err) {
        PTD_AUTO(closedirp) DIR *dir = ptd_open_directory(spool->fd, OUTBOX);
        const struct dirent *child;
        char stem[NAME_MAX + 1];
        int count = 0;

        if (!dir)
                return ptd_error_set(err, ptd_errno(), "Cannot read %s: %m", spool->outbox);
        while ((child = readdir(dir)))
                if (stem_of(child->d_name, kind == CTL_PARCEL_BUNDLE ? CTL_PACKED_SUFFIX : PTD_STORE_LABEL,
                            stem) &&
                    (kind == CTL_PARCEL_BUNDLE ||
                     access(path_of(spool->outbox, stem, CTL_PACKED_SUFFIX).text, F_OK) < 0)) {
                        fprintf(names, "%s\n", child->d_name);
                        count++;
                }
        return count;
}
