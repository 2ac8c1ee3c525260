#include "lib/analysis/stack/comparison.h"

#define MAX_DIFFERENCES 8

void ptd_comparison_clear(ptd_comparison *c) {
        ptd_slowest_clear(&c->found);
        free(c->differences);
}

static int add_side(ptd_comparison *c, int side, ptd_error *err) {
        PTD_AUTO(ptd_profile_clear) ptd_profile profile = { 0 };
        const ptd_timed_call *timed = c->sides[side];
        int r = ptd_profile_add_call(&profile, c->analysis, timed->thread, &timed->call, err);

        if (r < 0)
                return r;
        while (c->n_differences < profile.n_rows)
                if (!PTD_APPEND(c->differences, c->n_differences))
                        return ptd_error_oom(err);

        PTD_FOREACH(row, profile.rows, profile.n_rows) {
                ptd_difference *d = &c->differences[row - profile.rows];

                /* The caller has a row too, for the instruction that made the call. */
                if (!row->function ||
                    (timed->call.start == PTD_START_SAMPLED ? row->self.time_ns : row->calls) == 0)
                        continue;
                d->function = row->function;
                d->calls[side] = row->calls;
                d->self[side] = row->self;
        }
        return 0;
}

static int64_t extra_time(const ptd_difference *d) {
        return (int64_t) (d->self[PTD_SLOWEST].time_ns - d->self[PTD_MEDIAN].time_ns);
}

static int64_t extra_count(const ptd_difference *d) {
        return (int64_t) (d->self[PTD_SLOWEST].count - d->self[PTD_MEDIAN].count);
}

static int compare_differences(const void *left, const void *right) {
        const ptd_difference *a = left, *b = right;

        if (!a->function || !b->function)
                return !a->function - !b->function;
        if (extra_time(a) != extra_time(b))
                return PTD_COMPARE(extra_time(b), extra_time(a));
        if (extra_count(a) != extra_count(b))
                return PTD_COMPARE(extra_count(b), extra_count(a));
        return ptd_function_compare(a->function, b->function);
}

static int compare_sides(ptd_comparison *c, ptd_error *err) {
        size_t kept = 0;
        int r = add_side(c, PTD_SLOWEST, err);

        if (r >= 0)
                r = add_side(c, PTD_MEDIAN, err);
        if (r < 0)
                return r;

        PTD_SORT(c->differences, c->n_differences, compare_differences);
        while (kept < PTD_MIN(c->n_differences, MAX_DIFFERENCES) &&
               (extra_time(&c->differences[kept]) > 0 || extra_count(&c->differences[kept]) > 0))
                kept++;
        c->n_differences = kept;

        if (c->sides[PTD_SLOWEST]->call.start == PTD_START_SAMPLED)
                return 0;
        return ptd_find_divergence(c->analysis, c->sides[PTD_SLOWEST], c->sides[PTD_MEDIAN], &c->divergence,
                                   err);
}

int ptd_comparison_finish(ptd_comparison *c, ptd_error *err) {
        c->sides[PTD_SLOWEST] = &c->found.slowest;
        c->sides[PTD_MEDIAN] = c->found.count > 1 ? ptd_slowest_median(&c->found) : NULL;
        return c->sides[PTD_MEDIAN] ? compare_sides(c, err) : 0;
}
