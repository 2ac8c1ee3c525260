#include "lib/analysis/stack/slowest.h"

#include "lib/analysis/stack/matcher.h"
#include "lib/analysis/stack/walk.h"

#define MAX_KEPT 65536

typedef struct call_search {
        ptd_slowest *slowest;
        ptd_thread *thread;
        ptd_matcher matcher;
        ptd_call *continued; /* calls that ended in a tail call which is still running, outermost first */
        size_t n_continued;
} call_search;

static void call_search_clear(call_search *s) {
        ptd_matcher_clear(&s->matcher);
        free(s->continued);
}

void ptd_slowest_clear(ptd_slowest *slowest) {
        free(PTD_STEAL(slowest->kept));
}

static int compare_calls(const void *left, const void *right) {
        const ptd_call *a = &((const ptd_timed_call *) left)->call,
                       *b = &((const ptd_timed_call *) right)->call;
        int order = PTD_COMPARE(a->end_ns - a->start_ns, b->end_ns - b->start_ns);

        if (order == 0)
                order = PTD_COMPARE(a->instructions, b->instructions);
        return order != 0 ? order : PTD_COMPARE(b->first_id, a->first_id);
}

/* Reservoir sampling, seeded, so that memory stays flat and every run gives the same answer. */
static int keep(ptd_slowest *slowest, const ptd_timed_call *timed) {
        ptd_timed_call *slot;

        if (++slowest->n_ended > MAX_KEPT) {
                uint64_t index;

                slowest->random = slowest->random * UINT64_C(6364136223846793005) + 1;
                index = (slowest->random >> 16) % slowest->n_ended;
                if (index < MAX_KEPT)
                        slowest->kept[index] = *timed;
                return 0;
        }
        slot = PTD_APPEND(slowest->kept, slowest->n_kept);
        if (!slot)
                return -ENOMEM;
        *slot = *timed;
        return 0;
}

static int rank(call_search *s, const ptd_call *call) {
        ptd_timed_call timed = { s->thread, *call };

        if (s->slowest->count++ == 0 || compare_calls(&timed, &s->slowest->slowest) > 0)
                s->slowest->slowest = timed;
        return call->end < PTD_END_SUSPENDED || call->end == PTD_END_SAMPLED ? keep(s->slowest, &timed) : 0;
}

static ptd_call *last_continued(const call_search *s) {
        return s->n_continued > 0 ? &s->continued[s->n_continued - 1] : NULL;
}

/* Ranks those at this depth or below. */
static int end_continued(call_search *s, uint32_t depth) {
        int r = 0;

        while (r == 0 && s->n_continued > 0 && last_continued(s)->depth >= depth)
                r = rank(s, &s->continued[--s->n_continued]);
        return r;
}

static int consider_step(PTD_UNUSED const ptd_stack *stack, const ptd_step *step, void *userdata) {
        const ptd_call *call = step->call;
        call_search *s = userdata;
        ptd_call *last;
        int r;

        if (step->kind == PTD_STEP_STRETCH)
                return end_continued(s, 0);
        if (step->kind != PTD_STEP_LEAVE)
                return 0;

        r = end_continued(s, call->depth + 1);
        last = last_continued(s);
        if (r == 0 && last && ptd_call_continues(last, call)) {
                ptd_call_extend(last, call);
                return call->end == PTD_END_TAIL_CALL ? 0 : end_continued(s, call->depth);
        }
        r = r ?: end_continued(s, call->depth);
        if (r < 0 || call->start == PTD_START_EARLIER || call->start == PTD_START_RESUMED ||
            !ptd_matcher_accepts(&s->matcher, call))
                return r;
        if (call->end != PTD_END_TAIL_CALL)
                return rank(s, call);

        last = PTD_APPEND(s->continued, s->n_continued);
        if (!last)
                return -ENOMEM;
        *last = *call;
        return 0;
}

int ptd_slowest_add_thread(ptd_slowest *slowest, ptd_analysis *analysis, ptd_thread *thread,
                           ptd_window window, ptd_error *err) {
        PTD_AUTO(call_search_clear) call_search s = { slowest, thread, .matcher.name = slowest->name };
        ptd_walk_options options = { .window = window, .waits = true, .fn = consider_step, .userdata = &s };
        int r = ptd_walk(analysis, thread, &options, err);

        if (r < 0)
                return r;
        return end_continued(&s, 0) < 0 ? ptd_error_oom(err) : 0;
}

const ptd_timed_call *ptd_slowest_median(ptd_slowest *slowest) {
        PTD_SORT(slowest->kept, slowest->n_kept, compare_calls);
        return slowest->n_kept > 0 ? &slowest->kept[(slowest->n_kept - 1) / 2] : NULL;
}
