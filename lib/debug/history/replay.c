#include "lib/debug/history/replay.h"

#include "lib/decode/timeline/search.h"

/* All threads are searched this far at first, so that a hit nearby is not paid for with a long search. */
#define FIRST_REACH_NS (100 * PTD_NS_PER_USEC)
#define REACH_GROWTH 4

static ptd_item end_of(const ptd_debug_thread *t) {
        return (ptd_item){ .id = PTD_NO_ITEM, .address = t->end_address, .time_ns = t->last.time_ns };
}

static bool is_crash(const ptd_debuggee *d) {
        return d->trigger && d->trigger->signal != 0;
}

void ptd_replay_move(ptd_replay *replay, const ptd_replay_stop *stop) {
        const ptd_debuggee *d = replay->debuggee;

        memset(replay->positions, 0, d->n_threads * sizeof(*replay->positions));
        replay->leader = stop->thread;
        replay->now_ns = stop->all_ended ? UINT64_MAX : stop->item.time_ns;
        replay->positions[stop->thread] =
                (ptd_position){ stop->item.id == PTD_NO_ITEM ? end_of(&d->threads[stop->thread])
                                                             : stop->item,
                                true, stop->item.id == PTD_NO_ITEM && !d->threads[stop->thread].end_known };
        replay->may_cross[stop->direction] = stop->reason == PTD_REPLAY_GAP;
        replay->may_cross[!stop->direction] = false;
        replay->crashed =
                stop->reason == PTD_REPLAY_EVENT ||
                (replay->crashed && stop->reason == PTD_REPLAY_EDGE && stop->direction == PTD_FORWARD);
}

int ptd_replay_init(ptd_replay *replay, const ptd_debuggee *debuggee) {
        ptd_replay_stop start = { .item = debuggee->event,
                                  .reason = PTD_REPLAY_EVENT,
                                  .all_ended = !debuggee->trigger };

        *replay = (ptd_replay){ debuggee,
                                .positions = calloc(debuggee->n_threads, sizeof(*replay->positions)) };
        if (!replay->positions)
                return -ENOMEM;
        if (debuggee->trigger && start.item.id == PTD_NO_ITEM)
                start.item.time_ns = PTD_MAX(debuggee->trigger->time_ns, debuggee->threads[0].last.time_ns);
        ptd_replay_move(replay, &start);
        return 0;
}

void ptd_replay_clear(ptd_replay *replay) {
        free(PTD_STEAL(replay->positions));
}

/* Of two instructions at the same time, that of the thread with the higher number ran first. */
static bool comes_before(const ptd_item *a, size_t thread_a, const ptd_item *b, size_t thread_b) {
        if (thread_a == thread_b)
                return a->id < b->id;
        return a->time_ns != b->time_ns ? a->time_ns < b->time_ns : thread_a > thread_b;
}

static int find_position(const ptd_replay *replay, size_t thread, ptd_position *ret) {
        const ptd_debug_thread *t = &replay->debuggee->threads[thread];
        uint64_t from_ns = replay->now_ns + (thread > replay->leader && replay->now_ns != UINT64_MAX);
        ptd_neighbour back;
        int r;

        *ret = (ptd_position){ end_of(t), true, !t->end_known };
        if (t->last.id == PTD_NO_ITEM || t->last.time_ns < from_ns) {
                /* Its end is where it was at the event. */
                ret->lost |= t->end_gap && replay->positions[replay->leader].item.id != PTD_NO_ITEM;
                return 0;
        }
        r = ptd_thread_instruction_from(t->thread, PTD_MAX(from_ns, replay->debuggee->since_ns), &ret->item)
                    ?: ptd_thread_neighbour(t->thread, ret->item.id, PTD_BACKWARD, &back);
        if (r == 0)
                ret->lost = back.gap || back.instruction.id == PTD_NO_ITEM;
        return r;
}

int ptd_replay_position(ptd_replay *replay, size_t thread, ptd_position *ret) {
        int r = replay->positions[thread].found ? 0
                                                : find_position(replay, thread, &replay->positions[thread]);

        *ret = replay->positions[thread];
        return r;
}

/* The way from a position to the next one. A thread has none if the instruction's id is the same. */
static int find_next(const ptd_debug_thread *t, const ptd_item *from, ptd_direction direction,
                     ptd_neighbour *ret) {
        int r = 0;

        *ret = (ptd_neighbour){ .instruction = *from };
        if (from->id == PTD_NO_ITEM && direction == PTD_BACKWARD)
                *ret = (ptd_neighbour){ t->last, .gap = t->end_gap };
        else if (from->id == t->last.id && from->id != PTD_NO_ITEM && direction == PTD_FORWARD)
                *ret = (ptd_neighbour){ t->end_known ? end_of(t) : *from, .gap = t->end_gap };
        else if (from->id != PTD_NO_ITEM) {
                r = ptd_thread_neighbour(t->thread, from->id, direction, ret);
                if (ret->instruction.id == PTD_NO_ITEM)
                        ret->instruction = *from;
        }
        if (ret->exec)
                ret->gap = "the process began another program";
        return r;
}

int ptd_replay_plan_step(ptd_replay *replay, size_t thread, ptd_direction direction, ptd_replay_stop *ret) {
        ptd_position position;
        ptd_neighbour next;
        int r = ptd_replay_position(replay, thread, &position);

        if (r >= 0)
                r = find_next(&replay->debuggee->threads[thread], &position.item, direction, &next);
        if (r < 0)
                return r;
        *ret = (ptd_replay_stop){ thread, next.instruction, PTD_REPLAY_STEP, direction, next.gap, false };
        if (next.instruction.id == position.item.id)
                ret->reason = thread == 0 && direction == PTD_FORWARD && is_crash(replay->debuggee) &&
                                              !replay->crashed &&
                                              position.item.id == replay->debuggee->event.id
                                      ? PTD_REPLAY_EVENT
                                      : PTD_REPLAY_EDGE;
        else if (next.gap && !(thread == replay->leader && replay->may_cross[direction]))
                ret->reason = PTD_REPLAY_GAP;

        if (ret->reason != PTD_REPLAY_STEP) {
                ret->item = position.item;
                ret->all_ended = replay->now_ns == UINT64_MAX;
        }
        if (ret->reason != PTD_REPLAY_STEP && position.item.id == PTD_NO_ITEM && !ret->all_ended)
                ret->item.time_ns = replay->now_ns;
        return 0;
}

typedef struct thread_search {
        ptd_search_range range;
        bool done;
} thread_search;

typedef struct run_plan {
        ptd_replay *replay;
        ptd_direction direction;
        ptd_search *search;
        thread_search *threads;
        ptd_replay_stop best;
        bool has_best;
} run_plan;

static void run_plan_clear(run_plan *plan) {
        ptd_search_free(plan->search);
        free(plan->threads);
}

static void offer(run_plan *plan, ptd_replay_stop stop) {
        const ptd_replay_stop *best = &plan->best;

        if (plan->has_best && (plan->direction == PTD_FORWARD
                                       ? !comes_before(&stop.item, stop.thread, &best->item, best->thread)
                                       : !comes_before(&best->item, best->thread, &stop.item, stop.thread)))
                return;
        plan->best = stop;
        plan->best.direction = plan->direction;
        plan->has_best = true;
}

static int take_first_hit(uint64_t id, void *ret_id) {
        *(uint64_t *) ret_id = id;
        return 1;
}

/* A gap stops the thread at the instruction on its near side. */
static int search_thread(run_plan *plan, size_t thread, uint64_t limit_ns) {
        const ptd_debuggee *d = plan->replay->debuggee;
        ptd_thread *t = d->threads[thread].thread;
        thread_search *s = &plan->threads[thread];
        ptd_replay_stop stop = { thread, .reason = PTD_REPLAY_BREAKPOINT };
        ptd_neighbour near, far;
        uint64_t id;
        int r;

        s->range.limit_ns = limit_ns;
        r = ptd_search_thread(plan->search, t, &s->range, take_first_hit, &id);
        s->done = r != 0 || s->range.first_id > s->range.last_id;
        if (r <= 0 || (r = ptd_thread_item(t, id, &stop.item)) <= 0 || stop.item.time_ns < d->since_ns)
                return PTD_MIN(r, 0);

        if (stop.item.kind != PTD_ITEM_INSTRUCTION) {
                r = ptd_thread_neighbour(t, id, !plan->direction, &near)
                            ?: find_next(&d->threads[thread], &near.instruction, plan->direction, &far);
                if (r < 0 || near.instruction.id == PTD_NO_ITEM)
                        return r;
                stop = (ptd_replay_stop){ thread, near.instruction, PTD_REPLAY_GAP, .cause = far.gap };
        }
        offer(plan, stop);
        return 0;
}

static int search_threads(run_plan *plan) {
        const ptd_debuggee *d = plan->replay->debuggee;
        bool forward = plan->direction == PTD_FORWARD;
        uint64_t now_ns = plan->replay->now_ns, last_ns = 0;
        size_t n_open = d->n_threads;

        PTD_FOREACH(t, d->threads, d->n_threads)
                last_ns = PTD_MAX(last_ns, t->last.time_ns);
        now_ns = PTD_MIN(now_ns, last_ns);

        for (uint64_t reach_ns = FIRST_REACH_NS; n_open > 0; reach_ns *= REACH_GROWTH) {
                bool bounded = n_open > 1 && reach_ns < (forward ? last_ns - now_ns : now_ns);
                uint64_t limit_ns = !bounded ? 0 : forward ? now_ns + reach_ns : now_ns - reach_ns;
                bool last_round = plan->has_best || !bounded;

                n_open = 0;
                for (size_t i = 0; i < d->n_threads; i++) {
                        uint64_t until_ns =
                                last_round && plan->has_best ? plan->best.item.time_ns : limit_ns;
                        int r = plan->threads[i].done ? 0 : search_thread(plan, i, until_ns);

                        if (r < 0)
                                return r;
                        n_open += !plan->threads[i].done && !last_round;
                }
        }
        return 0;
}

/* The leader is searched from the position that one step takes it to, and the others from where they are. */
static int prepare_thread(run_plan *plan, size_t thread, const ptd_replay_stop *step, bool has_breakpoints) {
        const ptd_debug_thread *t = &plan->replay->debuggee->threads[thread];
        bool leads = thread == step->thread, forward = plan->direction == PTD_FORWARD;
        thread_search *s = &plan->threads[thread];
        ptd_position position = { .item = step->item };
        int r = 0;

        s->done = t->last.id == PTD_NO_ITEM || (leads ? step->reason != PTD_REPLAY_STEP : !has_breakpoints);
        if (!s->done && !leads)
                r = ptd_replay_position(plan->replay, thread, &position);
        s->range = (ptd_search_range){ plan->direction, forward ? position.item.id : 0,
                                       forward ? t->last.id : PTD_MIN(position.item.id - !leads, t->last.id),
                                       .gaps = leads };
        return r;
}

/* Where the history of all threads together begins or ends. */
static int offer_edge(run_plan *plan, const ptd_replay_stop *step) {
        const ptd_debuggee *d = plan->replay->debuggee;

        plan->best = (ptd_replay_stop){ step->thread, .item.id = PTD_NO_ITEM, .reason = PTD_REPLAY_EDGE,
                                        .direction = plan->direction, .all_ended = true };
        if (plan->direction == PTD_FORWARD) {
                if (!d->threads[step->thread].end_known) {
                        plan->best.item = d->threads[step->thread].last;
                        plan->best.all_ended = false;
                }
                return 0;
        }
        for (size_t i = 0; i < d->n_threads; i++) {
                ptd_neighbour back;
                ptd_item first;
                int r = ptd_thread_instruction_from(d->threads[i].thread, d->since_ns, &first);

                if (r == 0 && first.id != PTD_NO_ITEM &&
                    (plan->best.all_ended || comes_before(&first, i, &plan->best.item, plan->best.thread)) &&
                    (r = find_next(&d->threads[i], &first, PTD_BACKWARD, &back)) == 0)
                        plan->best = (ptd_replay_stop){ i,        first, PTD_REPLAY_EDGE, PTD_BACKWARD,
                                                        back.gap, false };
                if (r < 0)
                        return r;
        }
        return 0;
}

/* A crash is a stop of its own, and the only one at a thread's end. */
static void offer_ends(run_plan *plan, size_t leader, const uint64_t *breakpoints, size_t n_breakpoints) {
        const ptd_replay *replay = plan->replay;
        const ptd_debuggee *d = replay->debuggee;
        const ptd_debug_thread *t = &d->threads[leader];
        ptd_replay_stop event = { 0, d->event.id == PTD_NO_ITEM ? end_of(&d->threads[0]) : d->event,
                                  .reason = PTD_REPLAY_EVENT };
        ptd_position now = replay->positions[leader];

        if (t->end_gap && now.item.id < t->last.id)
                offer(plan, (ptd_replay_stop){ leader, t->last, PTD_REPLAY_GAP, .cause = t->end_gap });
        if (!is_crash(d))
                return;

        if (event.item.id == PTD_NO_ITEM)
                event.item.time_ns = PTD_MAX(d->trigger->time_ns, event.item.time_ns);
        for (size_t i = 0; i < n_breakpoints; i++)
                if (breakpoints[i] == event.item.address && replay->positions[0].item.id != event.item.id)
                        event.reason = PTD_REPLAY_BREAKPOINT;
        if (!replay->crashed && (replay->leader == 0 ? replay->positions[0].item.id <= event.item.id
                                                     : replay->now_ns <= event.item.time_ns))
                offer(plan, event);
}

int ptd_replay_plan_run(ptd_replay *replay, size_t thread, ptd_direction direction,
                        const uint64_t *breakpoints, size_t n_breakpoints, ptd_replay_stop *ret) {
        const ptd_debuggee *d = replay->debuggee;
        PTD_AUTO(run_plan_clear)
        run_plan plan = { replay, direction, ptd_search_new(d->analysis->trace, breakpoints, n_breakpoints),
                          .threads = calloc(d->n_threads, sizeof(*plan.threads)) };
        ptd_replay_stop step;
        int r = plan.search && plan.threads ? ptd_replay_plan_step(replay, thread, direction, &step)
                                            : -ENOMEM;

        if (r < 0)
                return r;
        if (step.reason == PTD_REPLAY_GAP || step.reason == PTD_REPLAY_EVENT) {
                *ret = step;
                return 0;
        }
        for (size_t i = 0; r == 0 && i < d->n_threads; i++)
                r = prepare_thread(&plan, i, &step, n_breakpoints > 0);
        if (r == 0 && direction == PTD_FORWARD)
                offer_ends(&plan, thread, breakpoints, n_breakpoints);
        if (r == 0)
                r = search_threads(&plan);
        if (r == 0 && !plan.has_best)
                r = offer_edge(&plan, &step);
        *ret = plan.best;
        return r;
}
