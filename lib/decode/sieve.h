/* Remembers which nodes hold something that a scan for calls delivers. */
#pragma once

#include "lib/decode/path.h"
#include "lib/decode/scan.h"

#define PTD_SIFT_STEPS 512

enum {
        PTD_SIEVE_PLAIN = 1, /* no block of the node needs a look */
        PTD_SIEVE_NOTABLE = 2,
        PTD_SIEVE_STAYS = 4, /* the jump or branch that ends its first block stays in the function */
        PTD_SIEVE_LEAVES = 8,
};

typedef struct ptd_sieve {
        const ptd_graph *graph;
        ptd_view view; /* the caller keeps it on the code that is asked about */
        bool (*leaves_function)(const ptd_file *file, uint64_t from, uint64_t to, void *userdata);
        void *userdata;
        uint8_t *marks; /* for each node */
        ptd_map lone;   /* answers for lone nodes, by the address of the code in memory */
} ptd_sieve;

/* Keeps what it knows if the question is the same as last time. */
int ptd_sieve_prepare(ptd_sieve *sieve, const ptd_graph *graph, const ptd_spaces *spaces,
                      const ptd_scan_options *options);
void ptd_sieve_clear(ptd_sieve *sieve);

/* Whether the direct jump or branch that ends a block leaves its function on the way to target. */
bool ptd_sieve_leaves(ptd_sieve *sieve, uint32_t block, uint64_t bias, uint64_t target);

/* Lists those of at most PTD_SIFT_STEPS steps that need a look, and returns how many. */
size_t ptd_sieve_sift(ptd_sieve *sieve, const ptd_step *step, const ptd_step *end, const ptd_step **ret);
