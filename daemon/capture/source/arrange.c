#include "daemon/capture/source/arrange.h"

#include <sys/resource.h>

#include "daemon/capture/host/cgroup.h"
#include "lib/base/text.h"

#define FOREACH_TRACER(tracer, unit)                                     \
        for (ptd_tracer *tracer = TAILQ_FIRST(&(unit)->tracers); tracer; \
             tracer = TAILQ_NEXT(tracer, siblings))

typedef struct arrangement {
        ptd_tracer **tracers;
        ptd_share *shares;
        size_t count;
} arrangement;

static void arrangement_clear(arrangement *a) {
        PTD_FOREACH(share, a->shares, a->count)
                free(share->cgroup);
        free(a->shares);
        free(a->tracers);
}

static size_t max_threads(const ptd_cpus *cpus) {
        struct rlimit limit = { 0 };

        getrlimit(RLIMIT_NOFILE, &limit);
        return PTD_MIN(PTD_MAX_TASK_EVENTS, limit.rlim_cur / 4) / cpus->n_online;
}

static int add_share(arrangement *a, ptd_tracer *tracer) {
        const ptd_processes *table = &tracer->source->tracker->table;
        size_t count = a->count;
        ptd_tracer **slot = PTD_APPEND(a->tracers, count);
        ptd_share *share = slot ? PTD_APPEND(a->shares, a->count) : NULL;

        if (!share)
                return -ENOMEM;
        *slot = tracer;
        share->target = ptd_source_target(tracer->source);
        share->paused = tracer->stops.by_reason[PTD_STOP_PAUSE];
        share->n_threads = table->by_tid.count - table->n_exited_threads;
        return 0;
}

static void take_share(const arrangement *a, size_t index) {
        ptd_tracer *tracer = a->tracers[index];
        ptd_share *share = &a->shares[index];
        const char *mount = ptd_source_target(tracer->source)->mount;

        tracer->next = (ptd_tracer_setup){
                .tracing = share->tracing,
                .lender = a->tracers[share->lender],
                .cgroup_id = share->cgroup ? ptd_cgroup_id(mount, share->cgroup) : 0,
                .buffer_bytes = tracer->buffer_bytes,
                .foreign = share->foreign,
        };
        tracer->next.cgroup = PTD_STEAL(share->cgroup);
        /* A CPU's return stack spans tasks, so calls that a bundle lacks would spoil it. So do those of a
         * JIT's code. */
        tracer->next.no_return_compression = tracer->source->pt.no_return_compression || share->foreign ||
                                             share->tracing == PTD_TRACING_TASKS ||
                                             tracer->source->tracker->table.jit_ns;
}

/* Sets each tracer's next setup. */
static int plan(ptd_pt_unit *unit, const ptd_tracer *leaving) {
        PTD_AUTO(arrangement_clear) arrangement a = { 0 };

        FOREACH_TRACER(tracer, unit) {
                tracer->next = (ptd_tracer_setup){ .lender = tracer, .buffer_bytes = tracer->buffer_bytes };
                if (tracer != leaving && !tracer->stops.by_reason[PTD_STOP_YIELD] &&
                    add_share(&a, tracer) < 0)
                        return -ENOMEM;
        }
        if (a.count > 0 && ptd_shares_decide(a.shares, a.count, max_threads(a.tracers[0]->source->cpus)) < 0)
                return -ENOMEM;
        for (size_t i = 0; i < a.count; i++)
                take_share(&a, i);

        FOREACH_TRACER(tracer, unit) {
                ptd_tracer_setup *lent = &tracer->next.lender->next;

                lent->n_borrowers += tracer->next.lender != tracer;
                lent->buffer_bytes = PTD_MAX(lent->buffer_bytes, tracer->buffer_bytes);
                lent->no_return_compression |= tracer->next.no_return_compression;
        }
        return 0;
}

static bool must_reopen(const ptd_tracer *tracer) {
        const ptd_tracer_setup *old = &tracer->setup, *new = &tracer->next;

        /* Events on a cgroup that is gone are as good as any until it is back. Those on tasks outlast it. */
        if (new->tracing != PTD_TRACING_TASKS &&new->cgroup_id != old->cgroup_id &&
            (new->cgroup_id != 0 || !new->cgroup))
                return true;
        return tracer->stale || tracer->reopening || new->tracing != old->tracing ||
               new->lender != old->lender || new->n_borrowers != old->n_borrowers ||
               new->foreign != old->foreign || !ptd_streq(new->cgroup ?: "", old->cgroup ?: "");
}

/* All who read a ring are reopened together, so that each keeps the packets up to then and none twice. */
static void mark_stale(ptd_pt_unit *unit) {
        bool spread = true;

        FOREACH_TRACER(tracer, unit)
        tracer->stale = must_reopen(tracer);
        while (PTD_EXCHANGE(spread, false))
                FOREACH_TRACER(tracer, unit) {
                        ptd_tracer *old = tracer->setup.lender, *new = tracer->next.lender;

                        if (old->stale != tracer->stale || new->stale != tracer->stale)
                                spread = tracer->stale = old->stale = new->stale = true;
                }
}

static void retire(ptd_pt_unit *unit, bool borrowers, const ptd_tracer *leaving) {
        FOREACH_TRACER(tracer, unit)
        if (tracer->stale && tracer != leaving && borrowers == (tracer->setup.lender != tracer))
                ptd_tracer_retire(tracer, tracer->stops.by_reason[PTD_STOP_YIELD] ? PTD_STOP_YIELD
                                                                                  : PTD_STOP_REOPEN);
}

static bool halve_history(ptd_tracer *tracer) {
        bool had_some = false;

        PTD_FOREACH(ring, tracer->rings, tracer->source->cpus->n_possible)
                had_some |= ptd_pt_ring_halve_history(ring);
        return had_some;
}

/* Old history makes way for new rings. If that is not enough, as when a borrower's lender has gone, the
 * rings shrink. */
static void make_room(ptd_tracer *tracer) {
        const ptd_budget *own = tracer->source->budget;

        while (ptd_tracer_cost(tracer) > ptd_budget_available(own)) {
                bool own_limit = ptd_tracer_cost(tracer) <= ptd_budget_available(own->parent), freed = false;

                FOREACH_TRACER(other, tracer->source->unit)
                if (other == tracer || !own_limit)
                        freed |= halve_history(other);
                if (freed)
                        continue;
                if (tracer->setup.buffer_bytes <= PTD_PAGE_BYTES)
                        return;
                tracer->setup.buffer_bytes /= 2;
        }
}

static int reopen(ptd_tracer *tracer, ptd_error *err) {
        int r;

        make_room(tracer);
        r = ptd_tracer_open(tracer, PTD_ANY_CPU, err);
        /* The return of its cgroup opens the rest. */
        if (r == -ENOENT) {
                tracer->setup.cgroup_id = 0;
        } else if (r < 0) {
                ptd_tracer_retire(tracer, PTD_STOP_REOPEN);
                return r;
        }
        tracer->reopening = false;
        ptd_stop_count_remove(&tracer->stops, PTD_STOP_REOPEN);
        return 0;
}

int ptd_tracers_arrange(ptd_pt_unit *unit, ptd_tracer *leaving, ptd_error *err) {
        /* Short of memory, all are left with only their history. */
        int r = plan(unit, leaving) < 0 ? ptd_error_oom(err) : 0;
        bool planned = r >= 0;

        if (!planned)
                FOREACH_TRACER(tracer, unit) tracer->next = (ptd_tracer_setup){ .lender = tracer };
        mark_stale(unit);
        FOREACH_TRACER(tracer, unit)
        if (tracer->stale && !PTD_EXCHANGE(tracer->reopening, true))
                ptd_stop_count_add(&tracer->stops, PTD_STOP_REOPEN, ptd_clock_now(tracer->source->clock));
        ptd_tracers_apply_stops(unit);

        retire(unit, true, leaving);
        if (leaving)
                ptd_tracer_free(leaving);
        retire(unit, false, NULL);
        FOREACH_TRACER(tracer, unit) {
                if (tracer->stale)
                        tracer->setup = PTD_EXCHANGE(tracer->next, tracer->setup);
                free(PTD_STEAL(tracer->next.cgroup));
        }

        FOREACH_TRACER(tracer, unit) {
                int result = PTD_EXCHANGE(tracer->stale, false) && planned
                                     ? reopen(tracer, r < 0 ? NULL : err)
                                     : 0;

                r = r ?: result;
        }
        ptd_tracers_apply_stops(unit);
        return r;
}
