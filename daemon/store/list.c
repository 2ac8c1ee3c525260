/* Listing the store, and pruning it. */
#include <time.h>

#include "daemon/base/log.h"
#include "daemon/store/store.h"
#include "lib/base/units.h"

#define RETRY_NS (60 * PTD_NS_PER_SEC)

static int compare_entries(const void *left, const void *right) {
        const ptd_store_entry *a = left, *b = right;

        return a->time_ns != b->time_ns ? PTD_COMPARE(a->time_ns, b->time_ns) : strcmp(a->name, b->name);
}

void ptd_listing_clear(ptd_listing *listing) {
        PTD_FOREACH(entry, listing->entries, listing->n_entries)
                ptd_store_entry_clear(entry);
        free(listing->entries);
        *listing = (ptd_listing){ 0 };
}

static int add_entry(const ptd_store *store, const char *name, ptd_listing *listing) {
        ptd_store_entry *entry = PTD_APPEND(listing->entries, listing->n_entries);
        int r;

        if (!entry)
                return -ENOMEM;

        r = ptd_store_entry_load(store->fd, name, entry);
        if (r < 0)
                listing->n_entries--;
        return r == -ENOENT || r == -EACCES ? 0 : r;
}

int ptd_store_list(const ptd_store *store, ptd_listing *ret, ptd_error *err) {
        PTD_AUTO(ptd_listing_clear) ptd_listing listing = { 0 };
        PTD_AUTO(closedirp) DIR *dir = NULL;
        PTD_AUTO(ptd_map_clear) ptd_map seen = { 0 };
        const struct dirent *child;
        int r;

        r = ptd_store_refresh(store, err);
        if (r < 0)
                return r;

        listing.free_bytes = ptd_store_free_bytes(store);
        dir = ptd_open_directory(store->fd, ".");
        r = dir ? 0 : ptd_errno();
        while (r >= 0 && (child = readdir(dir)))
                if (child->d_name[0] != '.')
                        r = add_entry(store, child->d_name, &listing);
        if (r < 0)
                return ptd_error_set(err, r, "Cannot list %s: %m", store->path);

        PTD_SORT(listing.entries, listing.n_entries, compare_entries);
        PTD_FOREACH(entry, listing.entries, listing.n_entries)
                listing.size_bytes += ptd_store_measure(store->fd, entry->name, &seen);

        *ret = PTD_EXCHANGE(listing, (ptd_listing){ 0 });
        return 0;
}

/* The index from which on the prunable bundles fit the size limit together. Going from the newest back
 * charges each shared module to the bundle that will hold it longest. */
static size_t first_that_fits(const ptd_store *store, const ptd_listing *listing, uint64_t limit_bytes) {
        PTD_AUTO(ptd_map_clear) ptd_map seen = { 0 };
        bool newest = true;
        uint64_t bytes = 0;

        for (size_t i = listing->n_entries; limit_bytes > 0 && i > 0; i--) {
                if (listing->entries[i - 1].keep)
                        continue;

                bytes += ptd_store_measure(store->fd, listing->entries[i - 1].name, &seen);
                if (bytes > limit_bytes && !newest)
                        return i;
                newest = false;
        }
        return 0;
}

static const ptd_store_entry *newest_prunable(const ptd_listing *listing) {
        for (size_t i = listing->n_entries; i > 0; i--)
                if (!listing->entries[i - 1].keep)
                        return &listing->entries[i - 1];
        return NULL;
}

/* When an entry will be too old, or UINT64_MAX. */
static uint64_t expiry_of(const ptd_store_entry *entry, const ptd_retention *retention) {
        uint64_t expiry_ns;

        if (retention->max_age_ns == 0 ||
            __builtin_add_overflow(entry->time_ns, retention->max_age_ns, &expiry_ns))
                return UINT64_MAX;
        return expiry_ns;
}

static bool prune_entry(const ptd_store *store, const ptd_store_entry *entry) {
        int r = ptd_store_discard(store, entry->name);

        if (r < 0)
                ptd_log(LOG_WARNING, "Cannot prune %s/%s: %s", store->path, entry->name, strerror(-r));
        else
                ptd_log_with(LOG_INFO,
                             PTD_LOG_AS(BUNDLE_PRUNED, .directory = store->path, .bundle = entry->name),
                             "Pruned %s/%s", store->path, entry->name);
        return r >= 0;
}

void ptd_store_prune(const ptd_store *store, const ptd_retention *retention, uint64_t incoming_bytes,
                     ptd_prune_result *ret) {
        PTD_AUTO(ptd_listing_clear) ptd_listing listing = { 0 };
        uint64_t now_ns = ptd_now_ns(CLOCK_REALTIME), next_ns = UINT64_MAX, removed = 0;
        const ptd_store_entry *newest;
        ptd_error err;
        size_t fitting;

        if (ptd_store_list(store, &listing, &err) < 0) {
                ptd_log(LOG_WARNING, "%s", err.message);
                next_ns = now_ns + RETRY_NS;
        }
        fitting = first_that_fits(store, &listing, retention->max_size_bytes);
        newest = newest_prunable(&listing);

        PTD_FOREACH(entry, listing.entries, listing.n_entries) {
                uint64_t expiry_ns = expiry_of(entry, retention);

                if (entry->keep)
                        continue;

                if (expiry_ns > now_ns && entry >= listing.entries + fitting &&
                    (entry == newest || ptd_store_has_room(store, retention, incoming_bytes))) {
                        next_ns = PTD_MIN(next_ns, expiry_ns);
                        break;
                }

                if (prune_entry(store, entry))
                        removed++;
                else
                        next_ns = now_ns + RETRY_NS;
        }

        if (removed > 0)
                ptd_store_mend_last(store);
        *ret = (ptd_prune_result){ .removed = removed, .next_ns = next_ns == UINT64_MAX ? 0 : next_ns };
}
