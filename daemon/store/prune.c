#include "daemon/store/prune.h"

#include <sys/statvfs.h>
#include <time.h>

#include "daemon/base/log.h"
#include "lib/base/units.h"

#define READER_WAIT_USEC 50000
#define READER_WAITS 200
#define RETRY_NS (60 * PTD_NS_PER_SEC)
/* Generous guesses for what the description says of one, and for the blocks of a file and its directory. */
#define ITEM_BYTES 256
#define FILE_BYTES (8 * PTD_KIB)

typedef struct pruning {
        ptd_store *store;
        uint64_t removed, freed_bytes;
        bool failed;
} pruning;

uint64_t ptd_store_floor(const ptd_store *store, const ptd_retention *retention) {
        struct statvfs fs;

        if (retention->keep_free_bytes != PTD_DEFAULT_KEEP_FREE)
                return retention->keep_free_bytes;
        return fstatvfs(store->fd, &fs) < 0
                       ? 0
                       : PTD_MIN((uint64_t) fs.f_blocks * fs.f_frsize / 20, 256 * PTD_MIB);
}

uint64_t ptd_store_capacity(const ptd_store *store, const ptd_retention *retention) {
        uint64_t bytes = ptd_store_free_bytes(store) + store->index.reclaimable_bytes;
        uint64_t floor_bytes = ptd_store_floor(store, retention);

        bytes -= PTD_MIN(bytes, floor_bytes);
        return PTD_MIN(bytes, retention->max_size_bytes ?: bytes);
}

/* The crashes that a pruned bundle stood for go on counting, on the one that will outlast the others. */
static void pass_on_count(const ptd_store *store, const char *heir, const ptd_store_entry *pruned) {
        const ptd_label_update update = {
                .pruned_repeats = 1 + ptd_json_get_u64(pruned->label, "repeats", 0) +
                                  ptd_json_get_u64(pruned->label, "prunedRepeats", 0),
                .first_ns = ptd_json_get_u64(pruned->label, "firstNs", pruned->time_ns),
                .last_ns = ptd_json_get_u64(pruned->label, "lastNs", pruned->time_ns),
        };

        ptd_store_entry_update(store->fd, heir, &update);
}

/* Returns whether to go on. */
static bool prune_bundle(pruning *p, ptd_indexed *victim, bool too_old) {
        PTD_AUTO(ptd_store_entry_clear) ptd_store_entry entry = { 0 };
        const ptd_indexed *heir = too_old ? NULL : victim->older ?: victim->newer;
        ptd_store *store = p->store;
        uint64_t before = store->index.total_bytes;
        int r = ptd_store_entry_load(store->fd, victim->name, &entry);

        /* A person has renamed or removed it while the daemon was at work, and perhaps others too. */
        if (r == -ENOENT || (r >= 0 && (entry.keep || entry.inode != victim->inode))) {
                ptd_store_index_remove(&store->index, victim);
                store->stale = true;
                return false;
        }

        if (r >= 0)
                r = ptd_store_delete(store, entry.name);
        if (r < 0) {
                ptd_log(LOG_WARNING, "Cannot prune %s/%s: %s", store->path, victim->name, strerror(-r));
                /* It is left alone until the index is next made, so that it shields no other. */
                ptd_store_index_remove(&store->index, victim);
                p->failed = true;
                return true;
        }

        ptd_log_with(LOG_INFO, PTD_LOG_AS(BUNDLE_PRUNED, .directory = store->path, .bundle = entry.name),
                     "Pruned %s/%s", store->path, entry.name);
        if (heir)
                pass_on_count(store, heir->name, &entry);
        p->removed++;
        p->freed_bytes += before - store->index.total_bytes;
        return true;
}

/* When a bundle will be too old, or UINT64_MAX. */
static uint64_t expiry_of(const ptd_indexed *bundle, const ptd_retention *retention) {
        uint64_t expiry_ns;

        if (!bundle || retention->max_age_ns == 0 ||
            __builtin_add_overflow(bundle->time_ns, retention->max_age_ns, &expiry_ns))
                return UINT64_MAX;
        return expiry_ns;
}

static bool prune_by_age(pruning *p, const ptd_retention *retention, uint64_t now_ns) {
        ptd_indexed *oldest;

        while (expiry_of(oldest = TAILQ_FIRST(&p->store->index.prunable), retention) <= now_ns)
                if (!prune_bundle(p, oldest, true))
                        return false;
        return true;
}

/* A bundle that is over the limit by itself does not cost the other recordings their last ones. */
static bool prune_by_size(pruning *p, uint64_t limit_bytes, const ptd_indexed *newest) {
        const ptd_store_index *index = &p->store->index;
        ptd_indexed *victim;

        while (limit_bytes > 0 && index->prunable_bytes > limit_bytes &&
               (victim = ptd_store_index_next_victim(index, newest,
                                                     newest->footprint.total_bytes <= limit_bytes)))
                if (!prune_bundle(p, victim, false))
                        return false;
        return true;
}

/* -ENOSPC if so much cannot be made free, or -ESTALE. */
static int prune_for_space(pruning *p, uint64_t wanted_bytes, const ptd_indexed *spared, bool only_repeats) {
        const ptd_store_index *index = &p->store->index;
        uint64_t free_bytes = ptd_store_free_bytes(p->store), missing_bytes, before = p->freed_bytes;

        if (free_bytes >= wanted_bytes)
                return 0;
        missing_bytes = wanted_bytes - free_bytes;
        if (only_repeats ? !ptd_store_index_repeats_hold(index, missing_bytes)
                         : missing_bytes > ptd_store_index_reclaimable(index, spared))
                return -ENOSPC;

        /* Some file systems report freed space only seconds later, so the sum counts too. */
        while (p->freed_bytes - before < missing_bytes && ptd_store_free_bytes(p->store) < wanted_bytes) {
                ptd_indexed *victim = ptd_store_index_next_victim(index, spared, true);

                if (!victim || (only_repeats && victim->rank != PTD_RANK_REPEAT))
                        return -ENOSPC;
                if (!prune_bundle(p, victim, false))
                        return -ESTALE;
        }
        return 0;
}

/* Returns false if the index turned out stale. */
static bool prune_once(pruning *p, const ptd_retention *retention, uint64_t now_ns) {
        const ptd_indexed *newest;

        if (!prune_by_age(p, retention, now_ns))
                return false;

        newest = TAILQ_LAST(&p->store->index.prunable, ptd_indexed_list);
        return !newest ||
               (prune_by_size(p, retention->max_size_bytes, newest) &&
                prune_for_space(p, ptd_store_floor(p->store, retention), newest, false) != -ESTALE);
}

void ptd_store_prune(ptd_store *store, const ptd_retention *retention, ptd_prune_result *ret) {
        uint64_t now_ns = ptd_now_ns(CLOCK_REALTIME), next_ns = UINT64_MAX;
        pruning p = { .store = store };
        bool done = false;
        ptd_error err;

        for (int attempt = 0; attempt < 2 && !done; attempt++) {
                if (ptd_store_begin(store, &err) < 0) {
                        ptd_log(LOG_WARNING, "%s", err.message);
                        break;
                }
                done = prune_once(&p, retention, now_ns) && !store->stale;
                ptd_store_end(store);
        }

        if (done)
                next_ns = expiry_of(TAILQ_FIRST(&store->index.prunable), retention);
        if (!done || p.failed) {
                store->stale = true;
                next_ns = PTD_MIN(next_ns, now_ns + RETRY_NS);
        }
        *ret = (ptd_prune_result){ .removed = p.removed, .next_ns = next_ns == UINT64_MAX ? 0 : next_ns };
}

static int add_trace_bytes(ptd_blob *blob, void *total) {
        *(uint64_t *) total += blob->size + FILE_BYTES;
        return 0;
}

/* Yields the bytes that writing will take, and the modules that the pool already has. */
static int estimate(const ptd_store *store, const ptd_bundle *bundle, ptd_footprint *pooled,
                    uint64_t *ret_bytes) {
        uint64_t bytes = 2 * FILE_BYTES;

        ptd_bundle_each_trace((ptd_bundle *) bundle, add_trace_bytes, &bytes);
        PTD_FOREACH(process, bundle->processes, bundle->n_processes)
                bytes += (1 + process->n_tasks) * ITEM_BYTES;

        PTD_FOREACH(file, bundle->files, bundle->n_files) {
                uint64_t inode = ptd_module_pool_find(&store->pool, &file->content);

                bytes += FILE_BYTES + (inode ? 0 : file->content.size);
                if (inode && ptd_footprint_add_shared(pooled, inode, file->content.size) < 0)
                        return -ENOMEM;
        }
        *ret_bytes = bytes;
        return 0;
}

/* A pruned bundle keeps its space while someone reads it, such as the helper that explains it. */
static void await_space(const ptd_store *store, uint64_t bytes) {
        for (int i = 0; i < READER_WAITS && ptd_store_free_bytes(store) < bytes; i++)
                usleep(READER_WAIT_USEC);
}

/* The bundle stands in the index meanwhile. So the modules that it will link to stay, and its predecessor
 * ranks as it will afterwards. */
static int make_room_once(pruning *p, uint64_t floor_bytes, const ptd_bundle *bundle,
                          const ptd_store_entry *entry) {
        PTD_AUTO(ptd_footprint_clear) ptd_footprint pooled = { 0 };
        ptd_store *store = p->store;
        ptd_indexed *incoming;
        uint64_t bytes;
        int r;

        r = estimate(store, bundle, &pooled, &bytes);
        if (r < 0)
                return r;
        incoming = ptd_store_index_add(&store->index, entry, &pooled);
        if (!incoming)
                return -ENOMEM;

        r = prune_for_space(p, floor_bytes + PTD_MIN(bytes, ~floor_bytes), incoming, incoming->older);
        ptd_store_index_remove(&store->index, incoming);
        if (r == 0 && p->removed > 0)
                await_space(store, bytes);
        return r;
}

int ptd_store_make_room(ptd_store *store, const ptd_retention *retention, const ptd_bundle *bundle,
                        const ptd_store_entry *entry, uint64_t *n_removed) {
        uint64_t floor_bytes = ptd_store_floor(store, retention);
        pruning p = { .store = store };
        int r = make_room_once(&p, floor_bytes, bundle, entry);

        if (r == -ESTALE)
                r = ptd_store_begin(store, NULL) ?: make_room_once(&p, floor_bytes, bundle, entry);
        store->stale |= p.failed;
        *n_removed += p.removed;
        return r;
}
