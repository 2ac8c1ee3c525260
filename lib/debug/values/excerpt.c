#include "lib/debug/values/excerpt.h"

#include "lib/base/bisect.h"

/* Enough to hold the instruction that sets a system call's number. */
#define LEAD_IN_STEPS 32

typedef struct gathering {
        ptd_excerpt *excerpt;
        size_t n_wanted;
        uint64_t since_ns; /* the steps are complete from then on */
        bool mixed;        /* they are of several threads */
} gathering;

void ptd_excerpt_clear(ptd_excerpt *excerpt) {
        free(excerpt->steps);
        *excerpt = (ptd_excerpt){ 0 };
}

/* Of two at the same time, the event's thread comes last. */
static int compare_steps(const void *a, const void *b) {
        const ptd_excerpt_step *x = a, *y = b;

        return PTD_COMPARE(x->time_ns, y->time_ns) ?: PTD_COMPARE(y->thread, x->thread)
                                                          ?: PTD_COMPARE(x->id, y->id);
}

static bool to_step(const ptd_item *item, uint32_t thread, ptd_excerpt_step *ret) {
        *ret = (ptd_excerpt_step){ item->id, item->address, item->time_ns, 0, thread, PTD_EXCERPT_GAP };

        if (item->kind == PTD_ITEM_INSTRUCTION) {
                ret->kind = PTD_EXCERPT_INSTRUCTION;
                ret->next = ptd_item_next_address(item);
        } else if (item->event == PTD_EVENT_DISABLED_HARDWARE)
                ret->kind = PTD_EXCERPT_INTERRUPT;
        return ret->kind != PTD_EXCERPT_GAP || ptd_item_is_gap(item);
}

/* Adds a thread's steps, newest first. */
static int gather_thread(gathering *g, const ptd_dump *dump, uint32_t thread, ptd_cursor *cursor) {
        ptd_excerpt *excerpt = g->excerpt;
        uint64_t cut_id = dump->threads[thread].cut_id;
        size_t n_taken = 0, n_earlier = 0;
        bool ran = false;
        int r = cut_id == PTD_NO_ITEM ? 0 : ptd_cursor_go_to_id(cursor, cut_id - 1);

        if (r == 0)
                r = ptd_cursor_seek(cursor, 0, PTD_SEEK_END);

        for (; r > 0 && n_earlier < LEAD_IN_STEPS; r = ptd_cursor_next(cursor, PTD_BACKWARD)) {
                const ptd_item *item = ptd_cursor_item(cursor);
                ptd_excerpt_step step;

                if (item->event == PTD_EVENT_EXEC) {
                        g->since_ns = PTD_MAX(g->since_ns, item->time_ns);
                        return 0;
                }
                if (item->id >= cut_id || !to_step(item, thread, &step))
                        continue;
                if (step.kind == PTD_EXCERPT_GAP && thread == 0 && ran) {
                        g->since_ns = excerpt->steps[excerpt->n_steps - 1].time_ns;
                        return 0;
                }
                if (n_taken++ == g->n_wanted) {
                        g->since_ns = PTD_MAX(g->since_ns, step.time_ns + (step.time_ns != 0));
                        excerpt->whole = false;
                }
                n_earlier += step.time_ns < g->since_ns || n_taken > g->n_wanted;
                ran |= step.kind == PTD_EXCERPT_INSTRUCTION;

                if (!PTD_APPEND(excerpt->steps, excerpt->n_steps))
                        return -ENOMEM;
                excerpt->steps[excerpt->n_steps - 1] = step;
        }
        return PTD_MIN(r, 0);
}

static void put_in_order(gathering *g) {
        ptd_excerpt *excerpt = g->excerpt;

        if (g->mixed) {
                PTD_SORT(excerpt->steps, excerpt->n_steps, compare_steps);
                return;
        }
        for (size_t i = 0, k = excerpt->n_steps; i + 1 < k; i++, k--)
                excerpt->steps[i] = PTD_EXCHANGE(excerpt->steps[k - 1], excerpt->steps[i]);
}

static size_t first_since(const ptd_excerpt *excerpt, uint64_t time_ns) {
        return PTD_BISECT(i, 0, excerpt->n_steps, excerpt->steps[i].time_ns < time_ns);
}

/* Puts the steps in order, and drops the oldest but for each thread's lead-in. */
static int trim(gathering *g, size_t n_threads) {
        PTD_AUTO(ptd_freep) uint8_t *n_earlier = calloc(n_threads, 1);
        ptd_excerpt *excerpt = g->excerpt;
        size_t first, kept;

        if (!n_earlier)
                return -ENOMEM;
        put_in_order(g);
        if (excerpt->n_steps - first_since(excerpt, g->since_ns) > g->n_wanted) {
                g->since_ns = excerpt->steps[excerpt->n_steps - g->n_wanted].time_ns;
                excerpt->whole = false;
        }

        kept = first = first_since(excerpt, g->since_ns);
        for (size_t i = first; i-- > 0;)
                if (n_earlier[excerpt->steps[i].thread] < LEAD_IN_STEPS) {
                        n_earlier[excerpt->steps[i].thread]++;
                        excerpt->steps[--kept] = excerpt->steps[i];
                }
        excerpt->n_steps -= kept;
        excerpt->first = first - kept;
        if (kept > 0)
                memmove(excerpt->steps, excerpt->steps + kept, excerpt->n_steps * sizeof(*excerpt->steps));
        return 0;
}

int ptd_excerpt_read(ptd_excerpt *excerpt, const ptd_dump *dump, size_t n_wanted, ptd_error *err) {
        const ptd_debuggee *debuggee = dump->debuggee;
        gathering g = { excerpt, n_wanted, 0, false };

        excerpt->whole = true;
        for (size_t i = 0; i < debuggee->n_threads; i++) {
                PTD_AUTO(ptd_cursor_freep) ptd_cursor *cursor = NULL;
                size_t n_before = excerpt->n_steps;
                int r = ptd_cursor_new(debuggee->threads[i].thread, &cursor, err);

                if (r < 0)
                        return r;
                r = gather_thread(&g, dump, i, cursor);
                g.mixed |= n_before > 0 && excerpt->n_steps > n_before;
                if (r == 0 && (i + 1 == debuggee->n_threads ||
                               (g.mixed && excerpt->n_steps - excerpt->first > 2 * n_wanted)))
                        r = trim(&g, debuggee->n_threads);
                if (r < 0)
                        return ptd_cursor_failure(err, r);
        }
        return 0;
}
