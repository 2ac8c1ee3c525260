#include "daemon/capture/source/sharing.h"

#include "daemon/capture/host/cgroup.h"
#include "lib/base/text.h"

bool ptd_target_contains(const ptd_target *outer, const ptd_target *inner) {
        if (!outer->cgroup || !inner->cgroup)
                return !outer->cgroup;
        if (outer->kind == PTD_TARGET_CGROUP)
                return ptd_cgroup_contains(outer->cgroup, inner->cgroup);
        return inner->kind == PTD_TARGET_PROCESS && inner->pids.items[0] == outer->pids.items[0];
}

/* The widest one that runs and contains it; of equals, the oldest. */
static size_t find_lender(const ptd_share *shares, size_t count, size_t index) {
        size_t best = index;

        for (size_t i = 0; i < count; i++)
                if (!shares[i].paused && ptd_target_contains(shares[i].target, shares[best].target) &&
                    (i < best || !ptd_target_contains(shares[best].target, shares[i].target)))
                        best = i;
        return best;
}

static bool overlaps_another(const ptd_share *shares, size_t count, const ptd_share *share) {
        PTD_FOREACH(other, shares, count)
                if (other != share && (ptd_target_contains(other->target, share->target) ||
                                       ptd_target_contains(share->target, other->target)))
                        return true;
        return false;
}

/* For too many threads: the oldest that runs traces a cgroup that holds them all. */
static void merge(ptd_share *shares, size_t count) {
        ptd_share *first = NULL;

        PTD_FOREACH(share, shares, count) {
                if (share->paused) {
                        share->tracing = PTD_TRACING_NONE;
                        continue;
                }
                first = first ?: share;
                share->tracing = share == first ? PTD_TRACING_CPUS : PTD_TRACING_BORROWED;
                share->lender = first - shares;
                if (share->cgroup && first->cgroup)
                        ptd_cgroup_widen(first->cgroup, share->cgroup);
        }
}

static bool is_foreign(const ptd_share *share, const ptd_share *lender) {
        if (share->tracing == PTD_TRACING_NONE || lender->tracing == PTD_TRACING_TASKS)
                return !ptd_target_contains(share->target, lender->target);
        if (share->target->kind == PTD_TARGET_CGROUP)
                return !share->cgroup || !ptd_streq(share->cgroup, share->target->cgroup);
        return share->target->kind != PTD_TARGET_ALL;
}

int ptd_shares_decide(ptd_share *shares, size_t count, size_t max_threads) {
        size_t n_owners = 0, n_threads = 0;
        ptd_share *owner = NULL;

        for (size_t i = 0; i < count; i++) {
                ptd_share *share = &shares[i];

                if (ptd_set_string(&share->cgroup, share->target->cgroup) < 0)
                        return -ENOMEM;
                share->lender = share->paused ? i : find_lender(shares, count, i);
                /* Its rings could not stand still while another's run. */
                if (share->paused && overlaps_another(shares, count, share)) {
                        share->tracing = PTD_TRACING_NONE;
                } else if (share->lender != i) {
                        share->tracing = PTD_TRACING_BORROWED;
                } else {
                        share->tracing = PTD_TRACING_TASKS;
                        owner = share;
                        n_owners++;
                        n_threads += share->n_threads;
                }
        }

        /* A process has company in its cgroup, which must not overwrite its history. */
        if (n_owners == 1 &&
            (owner->target->kind == PTD_TARGET_CGROUP || !owner->cgroup || n_threads > max_threads))
                owner->tracing = PTD_TRACING_CPUS;
        else if (n_threads > max_threads)
                merge(shares, count);

        PTD_FOREACH(share, shares, count) {
                const ptd_share *lender = &shares[share->lender];

                if (share->tracing == PTD_TRACING_NONE)
                        share->lender = share - shares;
                else if (lender != share && ptd_set_string(&share->cgroup, lender->cgroup) < 0)
                        return -ENOMEM;
                share->foreign = is_foreign(share, &shares[share->lender]);
        }
        return 0;
}
