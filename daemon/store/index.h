/* The store's bundles in memory, in the orders that pruning needs. A bundle is added, found for pruning and
 * removed at a cost that does not depend on how many others there are. Nothing here touches the disk. */
#pragma once

#include <sys/queue.h>

#include "daemon/store/entry.h"
#include "lib/base/map.h"

/* A prunable bundle's place among those of its recording that have its signature. Lower ranks go first. */
typedef enum ptd_prune_rank {
        PTD_RANK_REPEAT, /* there is an older and a newer one */
        PTD_RANK_FIRST,
        PTD_RANK_NEWEST, /* which may be the only one */
        PTD_N_RANKS,
} ptd_prune_rank;

typedef struct ptd_indexed ptd_indexed;
typedef TAILQ_HEAD(ptd_indexed_list, ptd_indexed) ptd_indexed_list;

struct ptd_indexed {
        char *name;
        uint64_t inode, time_ns, signature;
        bool labelled;
        bool seen; /* for whoever compares the index with the disk */
        ptd_footprint footprint;
        TAILQ_ENTRY(ptd_indexed) by_time;

        /* The rest is for prunable ones. */
        struct ptd_account *account; /* NULL if it is kept */
        ptd_prune_rank rank;
        ptd_indexed *older, *newer; /* of the same signature */
        TAILQ_ENTRY(ptd_indexed) by_age, by_rank;
};

typedef struct ptd_store_index {
        ptd_indexed_list all, prunable; /* oldest first */
        ptd_map by_inode;
        ptd_map shared_files;
        LIST_HEAD(, ptd_account) accounts; /* one for each recording */

        /* With each shared file counted once. */
        uint64_t total_bytes, prunable_bytes;
        uint64_t reclaimable_bytes; /* prunable, and held by no kept bundle */
        uint64_t repeat_bytes;      /* the own files of PTD_RANK_REPEAT */
} ptd_store_index;

void ptd_store_index_init(ptd_store_index *index);
void ptd_store_index_clear(ptd_store_index *index);

/* Takes the footprint's content. Adding in the order of time is fastest. NULL if memory is short. */
ptd_indexed *ptd_store_index_add(ptd_store_index *index, const ptd_store_entry *entry,
                                 ptd_footprint *footprint);
void ptd_store_index_remove(ptd_store_index *index, ptd_indexed *bundle);

/* The newest prunable bundle of a recording with a signature, or NULL. */
ptd_indexed *ptd_store_index_find(const ptd_store_index *index, const char *recording, uint64_t signature);
bool ptd_store_index_uses_file(const ptd_store_index *index, uint64_t inode);
/* What removing every other prunable bundle would free. */
uint64_t ptd_store_index_reclaimable(const ptd_store_index *index, const ptd_indexed *spared);
/* Whether removing all of PTD_RANK_REPEAT would free so much. It looks at them only if their own files are
 * too small, so never at many. */
bool ptd_store_index_repeats_hold(const ptd_store_index *index, uint64_t bytes);

/* The bundle that is missed least, or NULL: of the lowest rank, from the recording that uses most. A
 * recording's last bundle comes after all others, and only with may_empty. */
ptd_indexed *ptd_store_index_next_victim(const ptd_store_index *index, const ptd_indexed *spared,
                                         bool may_empty);
