#include "daemon/store/directory.h"

#include <sys/file.h>
#include <sys/statvfs.h>

#include "daemon/base/log.h"
#include "lib/base/text.h"
#include "lib/control/paths.h"

#define DIRECTORY_MODE 0750

/* A bundle that the index does not have yet. */
typedef struct newcomer {
        char *name;
        uint64_t time_ns;
} newcomer;

typedef struct newcomers {
        newcomer *items;
        size_t count;
} newcomers;

bool ptd_store_has(const ptd_store *store, const char *name) {
        return faccessat(store->fd, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

void ptd_store_make_scratch_name(const ptd_store *store, const char *prefix, char name[NAME_MAX + 1]) {
        static unsigned serial;

        do
                snprintf(name, NAME_MAX + 1, "%s%d-%u", prefix, getpid(), ++serial);
        while (ptd_store_has(store, name));
}

/* Makes "last" lead to the newest bundle. Replaces only a link: a file that somebody else called so stays.
 */
static void update_last(const ptd_store *store, const char *name) {
        char draft[NAME_MAX + 1], old[NAME_MAX + 1] = "";

        if (readlinkat(store->fd, PTD_STORE_LAST, old, NAME_MAX) < 0 && errno == EINVAL)
                return;
        if (!name) {
                unlinkat(store->fd, PTD_STORE_LAST, 0);
                return;
        }
        if (ptd_streq(old, name))
                return;

        ptd_store_make_scratch_name(store, PTD_STAGE_PREFIX, draft);
        if (symlinkat(name, store->fd, draft) == 0 &&
            renameat(store->fd, draft, store->fd, PTD_STORE_LAST) == 0)
                return;

        /* No link is better than one that leads to an older bundle. */
        ptd_log(LOG_WARNING, "Cannot update %s/" PTD_STORE_LAST ": %m", store->path);
        unlinkat(store->fd, draft, 0);
        unlinkat(store->fd, PTD_STORE_LAST, 0);
}

static void mend_last(const ptd_store *store) {
        const ptd_indexed *newest = TAILQ_LAST(&store->index.all, ptd_indexed_list);

        update_last(store, newest ? newest->name : NULL);
}

static void sweep(ptd_store *store) {
        PTD_AUTO(closedirp) DIR *dir = ptd_open_directory(store->fd, ".");
        const struct dirent *child;

        while (dir && (child = readdir(dir)))
                if (ptd_skip_prefix(child->d_name, PTD_STAGE_PREFIX) ||
                    ptd_skip_prefix(child->d_name, PTD_STORE_TEMPORARY_PREFIX))
                        ptd_remove_tree(store->fd, child->d_name);

        ptd_module_pool_collect(&store->pool);
}

int ptd_store_open(ptd_store *store, const char *path, ptd_error *err) {
        PTD_AUTO(ptd_freep) char *absolute = NULL;
        int fd;

        /* If this fails, mkdir() says why. */
        ptd_make_parents(AT_FDCWD, path, 0755);
        if (mkdir(path, DIRECTORY_MODE) < 0 && errno != EEXIST)
                return ptd_error_set(err, -errno, "Cannot create %s: %m; choose another with --state-dir",
                                     path);

        absolute = realpath(path, NULL);
        fd = absolute ? open(absolute, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
        if (fd < 0)
                return ptd_error_set(err, -errno, "Cannot open %s: %m; choose another with --state-dir",
                                     path);

        *store = (ptd_store){ .fd = fd, .path = PTD_STEAL(absolute), .stale = true };
        ptd_store_index_init(&store->index);
        store->pool.path = store->pool_path = ptd_format("%s/" PTD_STORE_POOL, store->path);
        if (!store->pool_path)
                return ptd_error_oom(err);

        /* Unfinished work is garbage only if no other daemon uses the directory. */
        if (flock(fd, LOCK_EX | LOCK_NB) == 0)
                sweep(store);
        flock(fd, LOCK_SH | LOCK_NB);
        return 0;
}

void ptd_store_close(ptd_store *store) {
        ptd_store_index_clear(&store->index);
        ptd_module_pool_clear(&store->pool);
        ptd_closep(&store->fd);
        free(PTD_STEAL(store->pool_path));
        free(PTD_STEAL(store->path));
}

static bool is_displaced(const ptd_store *store) {
        struct stat held, named;

        if (stat(store->path, &named) < 0)
                return errno == ENOENT;
        return fstat(store->fd, &held) == 0 && (held.st_dev != named.st_dev || held.st_ino != named.st_ino);
}

static int follow_path(ptd_store *store, ptd_error *err) {
        PTD_AUTO(ptd_closep) int fd = -1;

        if (!is_displaced(store))
                return 0;

        if (mkdir(store->path, DIRECTORY_MODE) == 0 || errno == EEXIST)
                fd = open(store->path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (fd < 0 || dup3(fd, store->fd, O_CLOEXEC) < 0)
                return ptd_error_set(err, -EIO, "%s is gone, and cannot be made again (%s); restart ptd",
                                     store->path, strerror(errno));

        ptd_store_index_clear(&store->index);
        ptd_module_pool_clear(&store->pool);
        store->stale = true;
        flock(store->fd, LOCK_SH | LOCK_NB);
        ptd_log(LOG_NOTICE, "%s was removed or replaced; going on with the new one", store->path);
        return 0;
}

static int index_entry(ptd_store *store, ptd_store_entry *entry) {
        PTD_AUTO(ptd_footprint_clear) ptd_footprint footprint = { 0 };
        int r = ptd_footprint_measure(&footprint, store->fd, entry->name);

        entry->size_bytes = footprint.total_bytes;
        if (r < 0 || entry->name[0] == '.')
                return r;
        return ptd_store_index_add(&store->index, entry, &footprint) ? 0 : -ENOMEM;
}

static void newcomers_clear(newcomers *list) {
        PTD_FOREACH(item, list->items, list->count)
                free(item->name);
        free(list->items);
}

static int compare_newcomers(const void *left, const void *right) {
        const newcomer *a = left, *b = right;

        return PTD_COMPARE(a->time_ns, b->time_ns) ?: strcmp(a->name, b->name);
}

static void keep_first_error(int *first, int r) {
        if (*first == 0 && r != -ENOENT && r != -EACCES)
                *first = r;
}

/* One without a label is measured anew each time, since somebody may still be copying it in. */
static int visit(ptd_store *store, const struct dirent *child, newcomers *list) {
        PTD_AUTO(ptd_store_entry_clear) ptd_store_entry entry = { 0 };
        ptd_indexed *known = ptd_map_get(&store->index.by_inode, child->d_ino);
        PTD_AUTO(ptd_freep) char *name = NULL;
        newcomer *item;
        int r;

        if (known && known->labelled && ptd_streq(known->name, child->d_name)) {
                known->seen = true;
                return 0;
        }

        r = ptd_store_entry_load(store->fd, child->d_name, &entry);
        if (r < 0)
                return r;
        name = strdup(entry.name);
        item = name ? PTD_APPEND(list->items, list->count) : NULL;
        if (!item)
                return -ENOMEM;
        *item = (newcomer){ .name = PTD_STEAL(name), .time_ns = entry.time_ns };
        return 0;
}

static int update_index(ptd_store *store) {
        PTD_AUTO(newcomers_clear) newcomers list = { 0 };
        PTD_AUTO(closedirp) DIR *dir = ptd_open_directory(store->fd, ".");
        const struct dirent *child;
        int r = dir ? 0 : ptd_errno();
        ptd_indexed *bundle, *next;

        TAILQ_FOREACH(bundle, &store->index.all, by_time)
                bundle->seen = false;
        if (!dir)
                return r;
        while ((child = readdir(dir)))
                if (child->d_name[0] != '.')
                        keep_first_error(&r, visit(store, child, &list));

        for (bundle = TAILQ_FIRST(&store->index.all); bundle; bundle = next) {
                next = TAILQ_NEXT(bundle, by_time);
                if (!bundle->seen)
                        ptd_store_index_remove(&store->index, bundle);
        }

        PTD_SORT(list.items, list.count, compare_newcomers);
        for (size_t i = 0; i < list.count; i++) {
                PTD_AUTO(ptd_store_entry_clear) ptd_store_entry entry = { 0 };

                keep_first_error(&r, ptd_store_entry_load(store->fd, list.items[i].name, &entry)
                                             ?: index_entry(store, &entry));
        }
        return r;
}

static bool has_changed(const ptd_store *store) {
        struct stat now;

        return fstat(store->fd, &now) < 0 || now.st_nlink != store->indexed.st_nlink ||
               now.st_ctim.tv_sec != store->indexed.st_ctim.tv_sec ||
               now.st_ctim.tv_nsec != store->indexed.st_ctim.tv_nsec;
}

int ptd_store_begin(ptd_store *store, ptd_error *err) {
        int r = follow_path(store, err);

        if (r < 0 || (!store->stale && !has_changed(store)))
                return r;

        ptd_log(LOG_DEBUG, "Reading %s", store->path);
        store->index_error = update_index(store);
        store->stale = store->index_error < 0;
        /* One unreadable bundle must not keep new ones from being saved. */
        if (store->stale)
                return 0;

        ptd_module_pool_collect(&store->pool);
        mend_last(store);
        ptd_store_end(store);
        return 0;
}

void ptd_store_end(ptd_store *store) {
        store->stale |= fstat(store->fd, &store->indexed) < 0;
}

void ptd_store_add(ptd_store *store, ptd_store_entry *entry) {
        struct stat st = { 0 };

        store->stale |= fstatat(store->fd, entry->name, &st, AT_SYMLINK_NOFOLLOW) < 0;
        entry->inode = st.st_ino;
        store->stale |= index_entry(store, entry) < 0;
        if (entry->name[0] != '.')
                update_last(store, entry->name);
}

int ptd_store_delete(ptd_store *store, const char *name) {
        PTD_AUTO(ptd_footprint_clear) ptd_footprint footprint = { 0 };
        char doomed[NAME_MAX + 1];
        ptd_indexed *bundle;
        struct stat st;
        int r;

        if (fstatat(store->fd, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
                return ptd_errno();
        store->stale |= ptd_footprint_measure(&footprint, store->fd, name) < 0;

        /* Half a bundle must never be seen under its name. On a full disk, even a rename may fail. */
        ptd_store_make_scratch_name(store, PTD_STAGE_PREFIX, doomed);
        if (renameat(store->fd, name, store->fd, doomed) == 0)
                name = doomed;
        else if (errno != ENOSPC)
                return ptd_errno();
        r = ptd_remove_tree(store->fd, name);
        if (r < 0)
                return r;

        bundle = ptd_map_get(&store->index.by_inode, st.st_ino);
        if (bundle) {
                bool was_last = !TAILQ_NEXT(bundle, by_time);

                ptd_store_index_remove(&store->index, bundle);
                if (was_last)
                        mend_last(store);
        }
        PTD_FOREACH(file, footprint.shared, footprint.n_shared)
                if (!ptd_store_index_uses_file(&store->index, file->inode))
                        ptd_module_pool_release(&store->pool, file->inode);
        return 0;
}

uint64_t ptd_store_free_bytes(const ptd_store *store) {
        struct statvfs fs;

        return fstatvfs(store->fd, &fs) < 0 ? 0 : (uint64_t) fs.f_bavail * fs.f_frsize;
}
