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
        ptd_walk_options options = { .window = window, .fn = consider_step, .userdata = &s };
        int r = ptd_walk(analysis, thread, &options, err);

        if (r < 0)
                return r;
        return end_continued(&s, 0) < 0 ? ptd_error_oom(err) : 0;
}

const ptd_timed_call *ptd_slowest_median(ptd_slowest *slowest) {
        PTD_SORT(slowest->kept, slowest->n_kept, compare_calls);
        return slowest->n_kept > 0 ? &slowest->kept[(slowest->n_kept - 1) / 2] : NULL;
}

typedef struct call_reader {
        const ptd_timed_call *timed;
        ptd_cursor *cursor;
} call_reader;

static void call_reader_clear(call_reader *r) {
        ptd_cursor_freep(&r->cursor);
}

/* Returns 1 on the call's next instruction, or 0 at its end. */
static int next_instruction(call_reader *r) {
        int found;

        do
                found = ptd_cursor_next(r->cursor, PTD_FORWARD);
        while (found > 0 && ptd_cursor_kind(r->cursor) != PTD_ITEM_INSTRUCTION);
        return found > 0 ? ptd_cursor_id(r->cursor) <= r->timed->call.last_id : found;
}

static ptd_location locate_current(ptd_analysis *analysis, const call_reader *r) {
        const ptd_item *item = ptd_cursor_item(r->cursor);
        ptd_location location;

        ptd_symbols_locate(analysis->symbols, ptd_thread_process(r->timed->thread), item->address,
                           item->time_ns, &location);
        return location;
}

/* A call's first item is mostly the caller's, which made it. */
static int go_to_entry(ptd_analysis *analysis, call_reader *r) {
        int found = ptd_cursor_go_to_id(r->cursor, r->timed->call.first_id);
        ptd_location location;

        if (found <= 0)
                return found;
        location = locate_current(analysis, r);
        return location.entry && location.function == r->timed->call.function ? 1 : next_instruction(r);
}

/* Two processes have the same code at different addresses. */
static bool at_same_code(ptd_analysis *analysis, const call_reader *a, const call_reader *b) {
        ptd_location one, other;

        if (ptd_cursor_address(a->cursor) == ptd_cursor_address(b->cursor))
                return true;
        one = locate_current(analysis, a);
        other = locate_current(analysis, b);
        return one.file && one.file == other.file && one.file_offset == other.file_offset;
}

int ptd_find_divergence(ptd_analysis *analysis, const ptd_timed_call *a, const ptd_timed_call *b,
                        ptd_divergence *ret, ptd_error *err) {
        PTD_AUTO(call_reader_clear) call_reader one = { .timed = a }, other = { .timed = b };
        ptd_divergence divergence = { 0 };
        int r;

        r = ptd_cursor_new(a->thread, &one.cursor, err);
        if (r >= 0)
                r = ptd_cursor_new(b->thread, &other.cursor, err);
        if (r < 0)
                return r;

        r = go_to_entry(analysis, &one);
        if (r > 0)
                r = go_to_entry(analysis, &other);
        while (r > 0 && at_same_code(analysis, &one, &other)) {
                divergence.common_instructions++;
                divergence.paths[0].last_common = *ptd_cursor_item(one.cursor);
                divergence.paths[1].last_common = *ptd_cursor_item(other.cursor);
                r = next_instruction(&one);
                if (r > 0)
                        r = next_instruction(&other);
        }
        if (r < 0)
                return ptd_cursor_failure(err, r);

        divergence.found = r > 0 && divergence.common_instructions > 0;
        if (divergence.found) {
                divergence.paths[0].next = *ptd_cursor_item(one.cursor);
                divergence.paths[1].next = *ptd_cursor_item(other.cursor);
        }
        *ret = divergence;
        return 0;
}
