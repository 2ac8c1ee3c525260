#include "daemon/store/store.h"

#include <time.h>

#include "daemon/base/errors.h"
#include "daemon/store/old-code.h"
#include "lib/base/units.h"
#include "lib/control/paths.h"

/* One bundle's binaries of ended processes may take this part of the store. */
#define OLD_CODE_SHARE 8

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

int ptd_store_check_name(const char *name, ptd_error *err) {
        if (ptd_streq(name, PTD_STORE_LAST))
                return ptd_error_set(err, -EINVAL,
                                     "\"" PTD_STORE_LAST
                                     "\" stands for the newest bundle; choose another name");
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
        for (unsigned serial = 2; ptd_store_has(store, name); serial++)
                snprintf(name + length, NAME_MAX + 1 - length, "-%u", serial);
}

static int choose_name(const ptd_store *store, const ptd_bundle *bundle, const ptd_save_options *options,
                       char name[NAME_MAX + 1], ptd_error *err) {
        if (options->mode == PTD_SAVE_TEMPORARY)
                ptd_store_make_scratch_name(store, PTD_STORE_TEMPORARY_PREFIX, name);
        else if (!options->name)
                make_name(store, bundle->recording.name, ptd_trigger_kind_name(bundle->trigger.kind), name);
        else if (!ptd_store_has(store, options->name))
                snprintf(name, NAME_MAX + 1, "%s", options->name);
        else
                return ptd_error_set(err, -EEXIST,
                                     "%s/%s already exists; choose another name, or remove it with ptctl rm",
                                     store->path, options->name);
        return 0;
}

static int make_room(ptd_store *store, ptd_bundle *bundle, const ptd_retention *retention,
                     ptd_save_result *result, ptd_error *err) {
        int r = ptd_limit_old_code(bundle, ptd_store_capacity(store, retention) / OLD_CODE_SHARE)
                        ?: ptd_store_make_room(store, retention, bundle, &result->entry, &result->n_pruned);

        result->below_floor = r == -ENOSPC;
        if (r == -ENOSPC)
                return ptd_error_set(err, r,
                                     "It would leave less than %s free in %s; make room, or lower keep-free",
                                     ptd_format_size(ptd_store_floor(store, retention)).text, store->path);
        return r < 0 ? ptd_error_set(err, r, "Cannot make room in %s: %m", store->path) : 0;
}

/* The label appears with the bundle, since one without it would never be pruned. */
static int save(ptd_store *store, ptd_bundle *bundle, const ptd_save_options *options,
                ptd_save_result *result, ptd_error *err) {
        PTD_AUTO(ptd_blob_clear) ptd_blob label = { 0 };
        /* The umask decides whether the group may read. */
        const ptd_write_options how = { .module_pool = &store->pool,
                                        .group_readable = true,
                                        .extra = &label };
        ptd_store_entry *entry = &result->entry;
        char path[PATH_MAX + NAME_MAX + 1];
        int r;

        r = choose_name(store, bundle, options, entry->name, err);
        if (r < 0)
                return r;
        if (ptd_store_entry_label(entry, bundle, options->unit, &label) < 0)
                return ptd_error_oom(err);
        r = options->mode == PTD_SAVE_PRUNABLE ? make_room(store, bundle, &options->retention, result, err)
                                               : 0;
        if (r < 0)
                return r;

        snprintf(path, sizeof(path), "%s/%s", store->path, entry->name);
        r = ptd_bundle_write(bundle, AT_FDCWD, path, &how, err);
        if (r < 0)
                ptd_module_pool_collect(&store->pool);
        else
                ptd_store_add(store, entry);
        return r;
}

int ptd_store_save(ptd_store *store, ptd_bundle *bundle, const ptd_save_options *options,
                   ptd_save_result *ret, ptd_error *err) {
        int r;

        *ret = (ptd_save_result){ .entry = { .keep = options->mode == PTD_SAVE_KEPT,
                                             .time_ns = ptd_now_ns(CLOCK_REALTIME),
                                             .signature = options->signature } };
        r = ptd_store_begin(store, err);
        if (r < 0)
                return r;

        r = save(store, bundle, options, ret, err);
        ptd_store_end(store);
        return r;
}

/* A bundle that no longer has the name in its label is never pruned. */
int ptd_store_keep(ptd_store *store, const char *temporary, ptd_store_entry *ret, ptd_error *err) {
        PTD_AUTO(ptd_store_entry_clear) ptd_store_entry entry = { 0 };
        int r = ptd_store_begin(store, NULL) ?: ptd_store_entry_load(store->fd, temporary, &entry);

        if (r >= 0) {
                make_name(store, ptd_json_get_string(entry.label, "recording") ?: "kept",
                          ptd_json_get_string(entry.label, "trigger") ?: "manual", entry.name);
                r = renameat(store->fd, temporary, store->fd, entry.name) < 0 ? ptd_errno() : 0;
        }
        if (r < 0)
                return ptd_error_set(err, r, "Cannot keep %s/%s: %m", store->path, temporary);

        fsync(store->fd);
        entry.keep = true;
        ptd_store_add(store, &entry);
        ptd_store_end(store);
        *ret = PTD_EXCHANGE(entry, (ptd_store_entry){ 0 });
        return 0;
}

int ptd_store_discard(ptd_store *store, const char *name) {
        int r;

        /* Removing must work even if the index cannot be made. */
        ptd_store_begin(store, NULL);
        r = ptd_store_delete(store, name);
        ptd_store_end(store);
        return r;
}

int ptd_store_remove(ptd_store *store, char name[NAME_MAX + 1], ptd_error *err) {
        PTD_AUTO(ptd_store_entry_clear) ptd_store_entry entry = { 0 };
        char last[NAME_MAX + 1] = "";
        int r;

        r = ptd_store_begin(store, err);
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

        return 0;
}

void ptd_store_count_repeats(ptd_store *store, const char *recording, uint64_t signature,
                             const ptd_label_update *update) {
        const ptd_indexed *newest;

        if (ptd_store_begin(store, NULL) < 0)
                return;
        newest = ptd_store_index_find(&store->index, recording, signature);
        if (newest)
                ptd_store_entry_update(store->fd, newest->name, update);
        ptd_store_end(store);
}

void ptd_store_add_summary(ptd_store *store, const char *name, yajl_val summary) {
        if (ptd_store_begin(store, NULL) < 0)
                return;
        ptd_store_entry_update(store->fd, name, &(ptd_label_update){ .summary = summary });
        ptd_store_end(store);
}

void ptd_listing_clear(ptd_listing *listing) {
        PTD_FOREACH(entry, listing->entries, listing->n_entries)
                ptd_store_entry_clear(entry);
        free(listing->entries);
        *listing = (ptd_listing){ 0 };
}

static int add_to_listing(const ptd_store *store, const ptd_indexed *bundle, ptd_listing *listing) {
        ptd_store_entry *entry = PTD_APPEND(listing->entries, listing->n_entries);
        int r = entry ? ptd_store_entry_load(store->fd, bundle->name, entry) : -ENOMEM;

        if (r >= 0)
                entry->size_bytes = bundle->footprint.total_bytes;
        else if (entry)
                listing->n_entries--;
        return r == -ENOENT || r == -EACCES ? 0 : r;
}

int ptd_store_list(ptd_store *store, bool with_entries, ptd_listing *ret, ptd_error *err) {
        PTD_AUTO(ptd_listing_clear) ptd_listing listing = { 0 };
        const ptd_indexed *bundle;
        int r;

        /* This also finds what was changed in the very moments at which the daemon was at work. */
        store->stale = true;
        r = ptd_store_begin(store, err);
        if (r < 0)
                return r;
        if (store->stale)
                return ptd_error_set(err, store->index_error, "Cannot list %s: %m", store->path);

        TAILQ_FOREACH(bundle, &store->index.all, by_time) {
                r = with_entries ? add_to_listing(store, bundle, &listing) : 0;
                if (r < 0)
                        return ptd_error_set(err, r, "Cannot list %s: %m", store->path);
                listing.n_bundles++;
        }
        listing.size_bytes = store->index.total_bytes;
        listing.free_bytes = ptd_store_free_bytes(store);

        *ret = PTD_EXCHANGE(listing, (ptd_listing){ 0 });
        return 0;
}

int ptd_store_check(ptd_store *store, const ptd_retention *retention, ptd_error *finding) {
        int r = ptd_store_begin(store, finding);
        uint64_t free_bytes = ptd_store_free_bytes(store);

        if (r < 0)
                return r;
        if (faccessat(store->fd, ".", W_OK, AT_EACCESS) < 0)
                return ptd_error_set(finding, -errno, "ptd cannot write to %s: %m; make it writable",
                                     store->path);
        if (free_bytes < ptd_store_floor(store, retention)) {
                ptd_error_format(
                        finding, -ENOSPC,
                        "%s has only %s free, so triggers save nothing; make room, or lower keep-free",
                        store->path, ptd_format_size(free_bytes).text);
                return 0;
        }

        ptd_error_format(finding, 0, "%s has %s free", store->path, ptd_format_size(free_bytes).text);
        return 1;
}
