#include "lib/analysis/stack/profile.h"

#include "lib/analysis/stack/paired-block.h"
#include "lib/analysis/stack/walk.h"

#define MAX_CAUSES 16

void ptd_profile_clear(ptd_profile *profile) {
        free(profile->rows);
        free(profile->causes);
        *profile = (ptd_profile){ 0 };
}

static void add_cost(ptd_cost *sum, ptd_cost cost) {
        sum->count += cost.count;
        sum->time_ns += cost.time_ns;
        sum->off_cpu_ns += cost.off_cpu_ns;
}

/* A thread may wait many times between two samples, and then only the frames that both have are known to
 * last. So the time on the CPU is shared out by the samples, or their common caller would get it all. */
static inline ptd_cost weigh(const ptd_profile *profile, ptd_cost cost) {
        if (profile->sample_period_ns != 0)
                cost.time_ns = cost.off_cpu_ns + cost.count * profile->sample_period_ns;
        return cost;
}

/* What has been spent since the last step. */
static inline ptd_cost take_cost(ptd_profile *profile, const ptd_stack *stack) {
        ptd_cost *counted = &profile->counted;
        const ptd_moment *now = &stack->now;

        return (ptd_cost){
                .count = now->position - PTD_EXCHANGE(counted->count, now->position),
                .time_ns = now->time_ns -
                           (PTD_EXCHANGE(counted->time_ns, now->time_ns) ?: stack->first_tick_ns),
                .off_cpu_ns = now->off_cpu_ns - PTD_EXCHANGE(counted->off_cpu_ns, now->off_cpu_ns),
        };
}

static void charge(ptd_profile *profile, const ptd_function *function, ptd_cost cost) {
        cost = weigh(profile, cost);
        add_cost(&profile->rows[function->id].self, cost);
        add_cost(&profile->all, cost);
}

/* NULL if memory is short. Rows may move. */
static PTD_NOINLINE ptd_profile_row *open_row(ptd_profile *profile, const ptd_function *function) {
        ptd_profile_row *row;

        while (profile->n_rows <= function->id)
                if (!PTD_APPEND(profile->rows, profile->n_rows))
                        return NULL;
        row = &profile->rows[function->id];
        row->function = function;
        row->stretch = profile->stretch;
        row->total_before_stretch = row->total;
        return row;
}

static inline bool has_open_row(const ptd_profile *profile, uint32_t id) {
        return PTD_LIKELY(id < profile->n_rows && profile->rows[id].stretch == profile->stretch);
}

static inline int enter(ptd_profile *profile, const ptd_stack *stack, const ptd_call *call, bool revealed) {
        ptd_cost cost = take_cost(profile, stack);
        ptd_profile_row *row;

        if (call->depth > 0)
                charge(profile, stack->frames[call->depth - 1].call.function, cost);

        if (!has_open_row(profile, call->function->id) && !open_row(profile, call->function))
                return -ENOMEM;
        row = &profile->rows[call->function->id];
        row->open_calls++;
        row->last_inside = UINT64_MAX;
        row->calls += call->start < PTD_START_EARLIER;

        /* Its calls so far in this stretch turn out to lie inside this one. */
        if (revealed)
                row->total = row->total_before_stretch;
        return 0;
}

/* A count and a time, which lie side by side in a ptd_cost. */
typedef uint64_t cost_pair __attribute__((vector_size(16)));

static inline void add_pair(ptd_cost *sum, cost_pair cost) {
        cost_pair old;

        memcpy(&old, sum, sizeof(old));
        cost += old;
        memcpy(sum, &cost, sizeof(cost));
}

/* Each call's cost is taken from its caller's own. The top frame is charged all of it at the next step.
 * Returns the first call whose row is not open. */
static PTD_NOINLINE const ptd_paired_call *count_calls(ptd_profile *profile, const ptd_paired_call *call,
                                                       const ptd_paired_call *end, ptd_steady_clocks clocks,
                                                       size_t *callers) {
        uint64_t number = profile->paired_bytes, stretch = profile->stretch;
        uint8_t *rows = (uint8_t *) profile->rows;
        size_t n_rows = profile->n_rows;

        for (; call < end && PTD_LIKELY(call->function < n_rows); call++) {
                size_t offset = call->function * sizeof(ptd_profile_row);
                ptd_profile_row *row = (ptd_profile_row *) (rows + offset);
                cost_pair cost = { call->until.position - call->from.position,
                                   ptd_steady_clocks_ns(clocks, call->until) -
                                           ptd_steady_clocks_ns(clocks, call->from) };

                if (PTD_UNLIKELY(row->stretch != stretch))
                        break;
                add_pair(&((ptd_profile_row *) (rows + callers[call->depth]))->self, -cost);
                callers[call->depth + 1] = offset;
                add_pair(&row->self, cost);
                row->calls++;

                number += sizeof(*call);
                if (PTD_LIKELY(number > row->last_inside)) {
                        add_pair(&row->total, cost);
                        row->last_inside = number + call->inside_bytes;
                }
        }
        profile->paired_bytes = number;
        return call;
}

static int count_block(ptd_profile *profile, const ptd_stack *stack, const ptd_paired_block *block) {
        const ptd_paired_call *call = block->calls, *end = call + block->brief.count;
        size_t callers[PTD_BLOCK_LIMIT_DEPTH + 1]; /* by depth, as offsets of rows */

        callers[call->depth] = ptd_stack_top(stack)->call.function->id * sizeof(ptd_profile_row);
        while ((call = count_calls(profile, call, end, block->clocks, callers)) < end)
                if (!open_row(profile, ptd_symbols_function(block->brief.symbols, call->function)))
                        return -ENOMEM;
        return 0;
}

static void leave(ptd_profile *profile, const ptd_stack *stack, const ptd_call *call) {
        ptd_profile_row *row = &profile->rows[call->function->id];

        charge(profile, call->function, take_cost(profile, stack));
        if (--row->open_calls > 0)
                return;
        row->last_inside = 0;
        add_cost(&row->total, weigh(profile, (ptd_cost){ call->instructions + call->samples,
                                                         call->end_ns - call->start_ns, call->off_cpu_ns }));
}

static PTD_NOINLINE int count_gap(ptd_profile *profile, const char *cause) {
        ptd_gap_count *added;

        profile->gaps++;
        PTD_FOREACH(known, profile->causes, profile->n_causes)
                if (ptd_streq(known->cause, cause)) {
                        known->count++;
                        return 0;
                }
        if (profile->n_causes == MAX_CAUSES)
                return 0;
        added = PTD_APPEND(profile->causes, profile->n_causes);
        if (!added)
                return -ENOMEM;
        *added = (ptd_gap_count){ cause, 1 };
        return 0;
}

static int count_step(const ptd_stack *stack, const ptd_step *step, void *userdata) {
        ptd_profile *profile = userdata;

        if (step->kind == PTD_STEP_ENTER || step->kind == PTD_STEP_REVEAL)
                return enter(profile, stack, step->call, step->kind == PTD_STEP_REVEAL);
        if (step->kind == PTD_STEP_BLOCK)
                return count_block(profile, stack, step->block);
        if (PTD_LIKELY(step->kind == PTD_STEP_LEAVE))
                leave(profile, stack, step->call);
        else if (step->kind == PTD_STEP_GAP)
                return count_gap(profile, step->cause);
        else if (step->kind == PTD_STEP_STRETCH) {
                profile->stretch++;
                take_cost(profile, stack);
        }
        return 0;
}

/* Stubs are kept so that each instruction counts for the function that it is in. */
static ptd_walk_options walk_options(ptd_profile *profile, const ptd_analysis *analysis) {
        if (ptd_trace_is_sampled(analysis->trace))
                profile->sample_period_ns = analysis->bundle->recording.sample_period_ns;
        profile->stretch++;
        return (ptd_walk_options){ .keep_stubs = true,
                                   .waits = true,
                                   .older_callers = true,
                                   .blocks = true,
                                   .fn = count_step,
                                   .userdata = profile };
}

int ptd_profile_add_thread(ptd_profile *profile, ptd_analysis *analysis, ptd_thread *thread,
                           ptd_window window, ptd_error *err) {
        ptd_walk_options options = walk_options(profile, analysis);

        options.window = window;
        return ptd_walk(analysis, thread, &options, err);
}

int ptd_profile_add_call(ptd_profile *profile, ptd_analysis *analysis, ptd_thread *thread,
                         const ptd_call *call, ptd_error *err) {
        ptd_walk_options options = walk_options(profile, analysis);

        if (call->start == PTD_START_SAMPLED)
                options.window = (ptd_window){ call->start_ns, call->end_ns - 1 };
        options.first_id = call->first_id;
        options.last_id = call->last_id;
        return ptd_walk(analysis, thread, &options, err);
}

static uint64_t sort_key(const ptd_profile_row *row, ptd_profile_order order) {
        switch (order) {
        case PTD_BY_TOTAL_TIME:
                return row->total.time_ns;
        case PTD_BY_CALLS:
                return row->calls;
        case PTD_BY_SELF_COUNT:
                return row->self.count;
        default:
                return row->self.time_ns;
        }
}

/* Counts break ties, and so rank a trace without a clock. Unused rows go last. */
static int compare_rows(const void *left, const void *right, void *userdata) {
        ptd_profile_order order = *(ptd_profile_order *) userdata;
        const ptd_profile_row *a = left, *b = right;
        int result;

        if (!a->function || !b->function)
                return !a->function - !b->function;
        result = PTD_COMPARE(sort_key(b, order), sort_key(a, order));
        if (result == 0)
                result = order == PTD_BY_TOTAL_TIME ? PTD_COMPARE(b->total.count, a->total.count)
                                                    : PTD_COMPARE(b->self.count, a->self.count);
        return result ?: ptd_function_compare(a->function, b->function);
}

void ptd_profile_sort(ptd_profile *profile, ptd_profile_order order) {
        if (!profile->rows)
                return;
        qsort_r(profile->rows, profile->n_rows, sizeof(*profile->rows), compare_rows, &order);
        while (profile->n_rows > 0 && !profile->rows[profile->n_rows - 1].function)
                profile->n_rows--;
}
