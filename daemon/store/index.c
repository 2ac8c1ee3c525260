#include "daemon/store/index.h"

/* What one recording's prunable bundles use. A file that two recordings share counts for both. */
typedef struct ptd_account {
        LIST_ENTRY(ptd_account) link;
        char *recording;
        size_t n_bundles;
        uint64_t bytes;
        ptd_map file_uses; /* counts, by inode */
        ptd_map newest;    /* by signature */
        ptd_indexed_list ranks[PTD_N_RANKS];
} ptd_account;

typedef struct file_uses {
        uint64_t size_bytes;
        size_t n_kept, n_prunable;
} file_uses;

void ptd_store_index_init(ptd_store_index *index) {
        *index = (ptd_store_index){ 0 };
        TAILQ_INIT(&index->all);
        TAILQ_INIT(&index->prunable);
}

void ptd_store_index_clear(ptd_store_index *index) {
        for (ptd_indexed *next = TAILQ_FIRST(&index->all); next;)
                ptd_store_index_remove(index, PTD_EXCHANGE(next, TAILQ_NEXT(next, by_time)));
        ptd_map_clear(&index->by_inode);
        ptd_map_clear(&index->shared_files);
}

/* Accounts */

static ptd_account *find_account(const ptd_store_index *index, const char *recording) {
        ptd_account *account;

        LIST_FOREACH(account, &index->accounts, link)
                if (ptd_streq(account->recording, recording))
                        break;
        return account;
}

static ptd_account *ensure_account(ptd_store_index *index, const char *recording) {
        ptd_account *account = find_account(index, recording);

        if (account)
                return account;

        account = calloc(1, sizeof(*account));
        if (!account || !(account->recording = strdup(recording))) {
                free(account);
                return NULL;
        }
        for (ptd_prune_rank rank = 0; rank < PTD_N_RANKS; rank++)
                TAILQ_INIT(&account->ranks[rank]);
        LIST_INSERT_HEAD(&index->accounts, account, link);
        return account;
}

static void account_free(ptd_account *account) {
        LIST_REMOVE(account, link);
        ptd_map_clear(&account->file_uses);
        ptd_map_clear(&account->newest);
        free(account->recording);
        free(account);
}

/* Bytes. A step of -1 takes back one of +1. */

static void count_bytes(ptd_store_index *index, const file_uses *uses, int step) {
        uint64_t bytes = step * uses->size_bytes;

        index->total_bytes += uses->n_kept + uses->n_prunable > 0 ? bytes : 0;
        index->prunable_bytes += uses->n_prunable > 0 ? bytes : 0;
        index->reclaimable_bytes += uses->n_prunable > 0 && uses->n_kept == 0 ? bytes : 0;
}

static void count_footprint(ptd_store_index *index, const ptd_indexed *bundle, int step) {
        const ptd_footprint *footprint = &bundle->footprint;
        ptd_account *account = bundle->account;

        count_bytes(index, &(file_uses){ footprint->own_bytes, .n_kept = !account, .n_prunable = !!account },
                    step);
        if (account) {
                account->n_bundles += step;
                account->bytes += step * footprint->own_bytes;
        }

        PTD_FOREACH(file, footprint->shared, footprint->n_shared) {
                file_uses *uses = ptd_map_get(&index->shared_files, file->inode);
                uint64_t *count = account ? &ptd_map_find(&account->file_uses, file->inode)->number : NULL;

                count_bytes(index, uses, -1);
                *(account ? &uses->n_prunable : &uses->n_kept) += step;
                count_bytes(index, uses, +1);
                if (!count)
                        continue;
                if (*count == (step < 0))
                        account->bytes += step * uses->size_bytes;
                *count += step;
        }
}

/* Makes every entry that counting the bundle needs, so that counting cannot fail. */
static bool reserve(ptd_store_index *index, const ptd_indexed *bundle) {
        ptd_account *account = bundle->account;

        PTD_FOREACH(file, bundle->footprint.shared, bundle->footprint.n_shared) {
                ptd_map_entry *entry = ptd_map_ensure(&index->shared_files, file->inode);

                if (!entry || (account && !ptd_map_ensure(&account->file_uses, file->inode)))
                        return false;
                if (entry->pointer)
                        continue;
                entry->pointer = calloc(1, sizeof(file_uses));
                if (!entry->pointer)
                        return false;
                ((file_uses *) entry->pointer)->size_bytes = file->size_bytes;
        }
        return ptd_map_ensure(&index->by_inode, bundle->inode) &&
               (!account || bundle->signature == 0 || ptd_map_ensure(&account->newest, bundle->signature));
}

static void drop_if_empty(ptd_map *map, uint64_t key) {
        if (!ptd_map_get(map, key))
                ptd_map_remove(map, key);
}

/* Frees a bundle that is not counted, and the entries that only it needed. */
static void release(ptd_store_index *index, ptd_indexed *bundle) {
        ptd_account *account = bundle->account;

        PTD_FOREACH(file, bundle->footprint.shared, bundle->footprint.n_shared) {
                file_uses *uses = ptd_map_get(&index->shared_files, file->inode);

                if (!uses || uses->n_kept + uses->n_prunable == 0) {
                        ptd_map_remove(&index->shared_files, file->inode);
                        free(uses);
                }
                if (account)
                        drop_if_empty(&account->file_uses, file->inode);
        }
        drop_if_empty(&index->by_inode, bundle->inode);
        if (account && account->n_bundles == 0)
                account_free(account);
        else if (account)
                drop_if_empty(&account->newest, bundle->signature);

        ptd_footprint_clear(&bundle->footprint);
        free(bundle->name);
        free(bundle);
}

/* Ranks */

static ptd_prune_rank rank_of(const ptd_indexed *bundle) {
        return !bundle->newer ? PTD_RANK_NEWEST : !bundle->older ? PTD_RANK_FIRST : PTD_RANK_REPEAT;
}

static void enter_rank(ptd_store_index *index, ptd_indexed *bundle) {
        bundle->rank = rank_of(bundle);
        TAILQ_INSERT_TAIL(&bundle->account->ranks[bundle->rank], bundle, by_rank);
        if (bundle->rank == PTD_RANK_REPEAT)
                index->repeat_bytes += bundle->footprint.own_bytes;
}

static void leave_rank(ptd_store_index *index, ptd_indexed *bundle) {
        TAILQ_REMOVE(&bundle->account->ranks[bundle->rank], bundle, by_rank);
        if (bundle->rank == PTD_RANK_REPEAT)
                index->repeat_bytes -= bundle->footprint.own_bytes;
}

static void update_rank(ptd_store_index *index, ptd_indexed *bundle) {
        if (bundle && bundle->rank != rank_of(bundle)) {
                leave_rank(index, bundle);
                enter_rank(index, bundle);
        }
}

/* Makes two bundles of a signature neighbours. Either may be NULL. */
static void chain(const ptd_indexed *of, ptd_indexed *older, ptd_indexed *newer) {
        if (older)
                older->newer = newer;
        if (newer)
                newer->older = older;
        else if (of->signature != 0)
                ptd_map_find(&of->account->newest, of->signature)->pointer = older;
}

static void add_prunable(ptd_store_index *index, ptd_indexed *bundle) {
        ptd_indexed *older = ptd_map_get(&bundle->account->newest, bundle->signature), *newer = NULL;

        for (; older && older->time_ns > bundle->time_ns; older = older->older)
                newer = older;
        chain(bundle, older, bundle);
        chain(bundle, bundle, newer);
        update_rank(index, older);
        update_rank(index, newer);
        enter_rank(index, bundle);
}

#define INSERT_BY_TIME(list, bundle, field)                                   \
        do {                                                                  \
                ptd_indexed *before = TAILQ_LAST((list), ptd_indexed_list);   \
                while (before && before->time_ns > (bundle)->time_ns)         \
                        before = TAILQ_PREV(before, ptd_indexed_list, field); \
                if (before)                                                   \
                        TAILQ_INSERT_AFTER((list), before, (bundle), field);  \
                else                                                          \
                        TAILQ_INSERT_HEAD((list), (bundle), field);           \
        } while (0)

ptd_indexed *ptd_store_index_add(ptd_store_index *index, const ptd_store_entry *entry,
                                 ptd_footprint *footprint) {
        ptd_indexed *bundle = malloc(sizeof(*bundle));

        if (!bundle)
                return NULL;

        *bundle = (ptd_indexed){
                .name = strdup(entry->name),
                .inode = entry->inode,
                .time_ns = entry->time_ns,
                .signature = entry->signature,
                .labelled = entry->label,
                .footprint = PTD_EXCHANGE(*footprint, (ptd_footprint){ 0 }),
                .account = entry->keep ? NULL
                                       : ensure_account(index, ptd_json_get_string(entry->label, "recording")
                                                                       ?: ""),
        };
        if (!bundle->name || (!entry->keep && !bundle->account) || !reserve(index, bundle)) {
                release(index, bundle);
                return NULL;
        }

        ptd_map_find(&index->by_inode, bundle->inode)->pointer = bundle;
        count_footprint(index, bundle, +1);
        INSERT_BY_TIME(&index->all, bundle, by_time);
        if (bundle->account) {
                INSERT_BY_TIME(&index->prunable, bundle, by_age);
                add_prunable(index, bundle);
        }
        return bundle;
}

void ptd_store_index_remove(ptd_store_index *index, ptd_indexed *bundle) {
        if (bundle->account) {
                TAILQ_REMOVE(&index->prunable, bundle, by_age);
                leave_rank(index, bundle);
                chain(bundle, bundle->older, bundle->newer);
                update_rank(index, bundle->older);
                update_rank(index, bundle->newer);
        }
        TAILQ_REMOVE(&index->all, bundle, by_time);
        count_footprint(index, bundle, -1);
        if (ptd_map_get(&index->by_inode, bundle->inode) == bundle)
                ptd_map_remove(&index->by_inode, bundle->inode);
        release(index, bundle);
}

/* Questions */

ptd_indexed *ptd_store_index_find(const ptd_store_index *index, const char *recording, uint64_t signature) {
        const ptd_account *account = find_account(index, recording);

        return account ? ptd_map_get(&account->newest, signature) : NULL;
}

bool ptd_store_index_uses_file(const ptd_store_index *index, uint64_t inode) {
        return ptd_map_find(&index->shared_files, inode);
}

uint64_t ptd_store_index_reclaimable(const ptd_store_index *index, const ptd_indexed *spared) {
        uint64_t held = spared->footprint.own_bytes;

        PTD_FOREACH(file, spared->footprint.shared, spared->footprint.n_shared) {
                const file_uses *uses = ptd_map_get(&index->shared_files, file->inode);

                held += uses->n_kept == 0 ? uses->size_bytes : 0;
        }
        return index->reclaimable_bytes - PTD_MIN(held, index->reclaimable_bytes);
}

/* The shared files of a bundle that no other uses but those counted in seen. */
static uint64_t count_last_uses(const ptd_store_index *index, const ptd_indexed *bundle, ptd_map *seen) {
        uint64_t bytes = 0;

        PTD_FOREACH(file, bundle->footprint.shared, bundle->footprint.n_shared) {
                const file_uses *uses = ptd_map_get(&index->shared_files, file->inode);
                ptd_map_entry *count = ptd_map_ensure(seen, file->inode);

                if (count && ++count->number == uses->n_prunable && uses->n_kept == 0)
                        bytes += uses->size_bytes;
        }
        return bytes;
}

bool ptd_store_index_repeats_hold(const ptd_store_index *index, uint64_t bytes) {
        PTD_AUTO(ptd_map_clear) ptd_map seen = { 0 };
        uint64_t held = index->repeat_bytes;
        const ptd_account *account;
        const ptd_indexed *bundle;

        LIST_FOREACH(account, &index->accounts, link)
                for (bundle = TAILQ_FIRST(&account->ranks[PTD_RANK_REPEAT]); bundle && held < bytes;
                     bundle = TAILQ_NEXT(bundle, by_rank))
                        held += count_last_uses(index, bundle, &seen);
        return held >= bytes;
}

static ptd_indexed *victim_of_rank(const ptd_store_index *index, ptd_prune_rank rank, size_t min_bundles,
                                   const ptd_indexed *spared) {
        ptd_indexed *victim = NULL;
        const ptd_account *account;

        LIST_FOREACH(account, &index->accounts, link) {
                ptd_indexed *first = TAILQ_FIRST(&account->ranks[rank]);

                if (first && first == spared)
                        first = TAILQ_NEXT(first, by_rank);
                if (first && account->n_bundles >= min_bundles &&
                    (!victim || account->bytes >= victim->account->bytes))
                        victim = first;
        }
        return victim;
}

ptd_indexed *ptd_store_index_next_victim(const ptd_store_index *index, const ptd_indexed *spared,
                                         bool may_empty) {
        ptd_indexed *victim = NULL;

        for (ptd_prune_rank rank = 0; rank < PTD_N_RANKS && !victim; rank++)
                victim = victim_of_rank(index, rank, 2, spared);
        return victim || !may_empty ? victim : victim_of_rank(index, PTD_RANK_NEWEST, 1, spared);
}
