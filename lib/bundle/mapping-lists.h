/* Mappings that several processes have in common, as forked workers do. A description states them once, and
 * an opened bundle has them in each process. */
#pragma once

#include "lib/bundle/bundle.h"

/* Of all processes together, once their lists are spelled out. */
#define PTD_MAX_MAPPINGS 2000000

/* With those of its lists. */
size_t ptd_process_count_mappings(const ptd_process *process);
/* Appends what the lists give a process to some mappings. */
int ptd_process_spell_out_lists(const ptd_process *process, ptd_mapping **mappings, size_t *count);

/* Gives each process the mappings of its lists, for readers. -E2BIG if they are too many, and -EBADMSG
 * for a list that is not there. */
int ptd_bundle_spell_out_lists(ptd_bundle *bundle);

/* The processes, with the trigger's first and then those that ran last. NULL if memory is short. */
ptd_process **ptd_bundle_rank_processes(const ptd_bundle *bundle);

/* Readies a bundle for a description that states at most max_stated mappings and that a reader takes. The
 * code of the processes that matter least becomes a gap where that is needed. Lists that save little are
 * spelled out. */
int ptd_bundle_fit_mappings(ptd_bundle *bundle, size_t max_stated);
