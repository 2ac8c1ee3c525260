#include "daemon/store/store.h"

#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <time.h>

#include "daemon/base/errors.h"
#include "daemon/base/log.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/control/paths.h"

#define DIRECTORY_MODE 0750

static bool exists(const ptd_store *store, const char *name) {
        return faccessat(store->fd, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

/* A hidden name that is free. The next daemon removes whatever has such a name. */
static void make_scratch_name(const ptd_store *store, const char *prefix, char name[NAME_MAX + 1]) {
        static unsigned serial;

        do
                snprintf(name, NAME_MAX + 1, "%s%d-%u", prefix, getpid(), ++serial);
        while (exists(store, name));
}

static void collect_modules(const ptd_store *store) {
        PTD_AUTO(closedirp) DIR *pool = ptd_open_directory(store->fd, PTD_STORE_POOL);
        const struct dirent *module;
        struct stat st;

        while (pool && (module = readdir(pool)))
                if (fstatat(dirfd(pool), module->d_name, &st, AT_SYMLINK_NOFOLLOW) == 0 &&
                    S_ISREG(st.st_mode) && st.st_nlink == 1)
                        unlinkat(dirfd(pool), module->d_name, 0);

        /* This succeeds only once the pool is empty. */
        unlinkat(store->fd, PTD_STORE_POOL, AT_REMOVEDIR);
}

static void sweep(const ptd_store *store) {
        PTD_AUTO(closedirp) DIR *dir = ptd_open_directory(store->fd, ".");
        const struct dirent *child;

        while (dir && (child = readdir(dir)))
                if (ptd_skip_prefix(child->d_name, PTD_STAGE_PREFIX) ||
                    ptd_skip_prefix(child->d_name, PTD_STORE_TEMPORARY_PREFIX))
                        ptd_remove_tree(store->fd, child->d_name);

        collect_modules(store);
        ptd_store_mend_last(store);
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

        *store = (ptd_store){ .fd = fd, .path = PTD_STEAL(absolute) };

        /* Unfinished work is garbage only if no other daemon uses the directory. */
        if (flock(fd, LOCK_EX | LOCK_NB) == 0)
                sweep(store);
        flock(fd, LOCK_SH | LOCK_NB);
        return 0;
}

static bool is_displaced(const ptd_store *store) {
        struct stat held, named;

        if (stat(store->path, &named) < 0)
                return errno == ENOENT;
        return fstat(store->fd, &held) == 0 && (held.st_dev != named.st_dev || held.st_ino != named.st_ino);
}

int ptd_store_refresh(const ptd_store *store, ptd_error *err) {
        PTD_AUTO(ptd_closep) int fd = -1;

        if (!is_displaced(store))
                return 0;

        if (mkdir(store->path, DIRECTORY_MODE) == 0 || errno == EEXIST)
                fd = open(store->path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        /* The number stays, since another thread may be using it. */
        if (fd < 0 || dup3(fd, store->fd, O_CLOEXEC) < 0)
                return ptd_error_set(err, -EIO, "%s is gone, and cannot be made again (%s); restart ptd",
                                     store->path, strerror(errno));

        flock(store->fd, LOCK_SH | LOCK_NB);
        ptd_log(LOG_NOTICE, "%s was removed or replaced; going on with the new one", store->path);
        return 0;
}

void ptd_store_close(ptd_store *store) {
        ptd_closep(&store->fd);
        free(PTD_STEAL(store->path));
}

static void strip_trailing_slashes(char *path) {
        for (size_t n = strlen(path); n > 1 && path[n - 1] == '/'; n--)
                path[n - 1] = '\0';
}

/* By text alone: even a stat() of a client's path could hang the loop on a dead mount. */
int ptd_store_resolve(const ptd_store *store, const char *text, char ret_name[NAME_MAX + 1],
                      ptd_error *err) {
        PTD_AUTO(ptd_freep) char *path = strdup(text);
        char *name = path, *slash;

        if (!path)
                return ptd_error_oom(err);

        strip_trailing_slashes(path);
        slash = strrchr(path, '/');
        if (slash) {
                *slash = '\0';
                name = slash + 1;
                strip_trailing_slashes(path);
                if (!ptd_streq(slash == path ? "/" : path, store->path))
                        return ptd_error_set(err, PTD_OUTSIDE_STORE,
                                             "%s is not directly in %s; name a bundle there", text,
                                             store->path);
        }

        if (name[0] == '\0' || name[0] == '.' || strlen(name) > NAME_MAX)
                return ptd_error_set(err, -EINVAL,
                                     "A bundle's name must have 1 to %d bytes and not start with a dot",
                                     NAME_MAX);

        snprintf(ret_name, NAME_MAX + 1, "%s", name);
        return 0;
}

int ptd_store_check_name(const ptd_store *store, const char *name, ptd_error *err) {
        if (ptd_streq(name, PTD_STORE_LAST))
                return ptd_error_set(err, -EINVAL,
                                     "\"" PTD_STORE_LAST
                                     "\" stands for the newest bundle; choose another name");
        if (!is_displaced(store) && exists(store, name))
                return ptd_error_set(err, -EEXIST,
                                     "%s/%s already exists; choose another name, or remove it with ptctl rm",
                                     store->path, name);
        return 0;
}

/* As in web-crash-20250131T235959Z. */
static void make_name(const ptd_store *store, const char *recording, const char *trigger,
                      char name[NAME_MAX + 1]) {
        time_t now = time(NULL);
        char stamp[32];
        struct tm tm;
        int length;

        strftime(stamp, sizeof(stamp), "%Y%m%dT%H%M%SZ", gmtime_r(&now, &tm));
        length = snprintf(name, NAME_MAX + 1, "%.128s-%.16s-%s", recording, trigger, stamp);
        for (unsigned serial = 2; exists(store, name); serial++)
                snprintf(name + length, NAME_MAX + 1 - length, "-%u", serial);
}

/* Replaces only a link: a file that somebody else called "last" stays. */
static void set_last(const ptd_store *store, const char *name) {
        char draft[NAME_MAX + 1];
        struct stat st;

        if (fstatat(store->fd, PTD_STORE_LAST, &st, AT_SYMLINK_NOFOLLOW) == 0 && !S_ISLNK(st.st_mode))
                return;
        if (!name) {
                unlinkat(store->fd, PTD_STORE_LAST, 0);
                return;
        }

        make_scratch_name(store, PTD_STAGE_PREFIX, draft);
        if (symlinkat(name, store->fd, draft) == 0 &&
            renameat(store->fd, draft, store->fd, PTD_STORE_LAST) == 0)
                return;

        /* No link is better than one that leads to an older bundle. */
        ptd_log(LOG_WARNING, "Cannot update %s/" PTD_STORE_LAST ": %m", store->path);
        unlinkat(store->fd, draft, 0);
        unlinkat(store->fd, PTD_STORE_LAST, 0);
}

void ptd_store_mend_last(const ptd_store *store) {
        PTD_AUTO(ptd_listing_clear) ptd_listing listing = { 0 };

        if (ptd_store_list(store, &listing, NULL) >= 0)
                set_last(store, listing.n_entries > 0 ? listing.entries[listing.n_entries - 1].name : NULL);
}

/* The label appears with the bundle, since one without it would never be pruned. */
static int write_bundle(const ptd_store *store, ptd_bundle *bundle, ptd_store_entry *entry, ptd_error *err) {
        PTD_AUTO(ptd_freep) char *pool = ptd_format("%s/" PTD_STORE_POOL, store->path);
        PTD_AUTO(ptd_freep) char *path = ptd_format("%s/%s", store->path, entry->name);
        PTD_AUTO(ptd_blob_clear) ptd_blob label = { 0 };
        /* The umask decides whether the group may read. */
        const ptd_write_options options = { .module_pool = pool, .group_readable = true, .extra = &label };

        if (!pool || !path || ptd_store_entry_label(entry, bundle, &label) < 0)
                return ptd_error_oom(err);
        return ptd_bundle_write(bundle, AT_FDCWD, path, &options, err);
}

int ptd_store_save(const ptd_store *store, ptd_bundle *bundle, const char *name, ptd_save_mode mode,
                   ptd_store_entry *ret, ptd_error *err) {
        PTD_AUTO(ptd_store_entry_clear)
        ptd_store_entry entry = { .keep = mode == PTD_SAVE_KEPT, .time_ns = ptd_now_ns(CLOCK_REALTIME) };
        int r;

        r = ptd_store_refresh(store, err);
        if (r < 0)
                return r;

        if (mode == PTD_SAVE_TEMPORARY)
                make_scratch_name(store, PTD_STORE_TEMPORARY_PREFIX, entry.name);
        else if (name)
                snprintf(entry.name, sizeof(entry.name), "%s", name);
        else
                make_name(store, bundle->recording.name, ptd_trigger_kind_name(bundle->trigger.kind),
                          entry.name);

        r = write_bundle(store, bundle, &entry, err);
        if (r < 0) {
                collect_modules(store);
                return r;
        }

        /* The bundle is whole and visible by now, so nothing below may fail the snapshot. */
        entry.size_bytes = ptd_store_measure(store->fd, entry.name, NULL);
        if (mode != PTD_SAVE_TEMPORARY)
                set_last(store, entry.name);

        *ret = PTD_EXCHANGE(entry, (ptd_store_entry){ 0 });
        return 0;
}

/* A bundle that no longer has the name in its label is never pruned. */
int ptd_store_keep(const ptd_store *store, const char *temporary, ptd_store_entry *ret, ptd_error *err) {
        PTD_AUTO(ptd_store_entry_clear) ptd_store_entry entry = { 0 };
        int r = ptd_store_entry_load(store->fd, temporary, &entry);

        if (r >= 0) {
                make_name(store, ptd_json_get_string(entry.label, "recording") ?: "kept",
                          ptd_json_get_string(entry.label, "trigger") ?: "manual", entry.name);
                r = renameat(store->fd, temporary, store->fd, entry.name) < 0 ? ptd_errno() : 0;
        }
        if (r < 0)
                return ptd_error_set(err, r, "Cannot keep %s/%s: %m", store->path, temporary);

        fsync(store->fd);
        set_last(store, entry.name);
        entry.keep = true;
        *ret = PTD_EXCHANGE(entry, (ptd_store_entry){ 0 });
        return 0;
}

int ptd_store_discard(const ptd_store *store, const char *name) {
        char doomed[NAME_MAX + 1];
        int r;

        /* Half a bundle must never be seen under its name. On a full disk, even a rename may fail. */
        make_scratch_name(store, PTD_STAGE_PREFIX, doomed);
        if (renameat(store->fd, name, store->fd, doomed) == 0)
                name = doomed;
        else if (errno != ENOSPC)
                return ptd_errno();

        r = ptd_remove_tree(store->fd, name);
        collect_modules(store);
        return r;
}

int ptd_store_remove(const ptd_store *store, char name[NAME_MAX + 1], ptd_error *err) {
        PTD_AUTO(ptd_store_entry_clear) ptd_store_entry entry = { 0 };
        char last[NAME_MAX + 1] = "";
        int r;

        r = ptd_store_refresh(store, err);
        if (r < 0)
                return r;

        if (readlinkat(store->fd, PTD_STORE_LAST, last, NAME_MAX) > 0 && !strchr(last, '/') &&
            last[0] != '.' && ptd_streq(name, PTD_STORE_LAST))
                memcpy(name, last, sizeof(last));

        r = ptd_store_entry_load(store->fd, name, &entry);
        if (r == -ENOENT)
                return ptd_error_set(err, PTD_NO_SUCH_BUNDLE, "%s has no bundle named %s; see ptctl list",
                                     store->path, name);
        if (r >= 0)
                r = ptd_store_discard(store, name);
        if (r < 0)
                return ptd_error_set(err, r, "Cannot remove %s/%s: %m", store->path, name);

        if (ptd_streq(name, last))
                ptd_store_mend_last(store);
        return 0;
}

uint64_t ptd_store_free_bytes(const ptd_store *store) {
        struct statvfs fs;

        return fstatvfs(store->fd, &fs) < 0 ? 0 : (uint64_t) fs.f_bavail * fs.f_frsize;
}

uint64_t ptd_store_default_floor(const ptd_store *store) {
        struct statvfs fs;

        return fstatvfs(store->fd, &fs) < 0
                       ? 0
                       : PTD_MIN((uint64_t) fs.f_blocks * fs.f_frsize / 20, 256 * PTD_MIB);
}

bool ptd_store_has_room(const ptd_store *store, const ptd_retention *retention, uint64_t bytes) {
        uint64_t free_bytes = ptd_store_free_bytes(store);

        return free_bytes >= bytes && free_bytes - bytes >= retention->keep_free_bytes;
}
