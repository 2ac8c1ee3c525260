#include "lib/analysis/stack/sampled.h"

/* The kernel's default for perf_event_max_stack. */
#define MAX_CHAIN 127
/* Periods after which a sample is late. Time in the kernel has no samples. */
#define MAX_DELAY 4

typedef struct call_chain {
        struct {
                const ptd_function *function;
                uint64_t address;
        } links[MAX_CHAIN + 1]; /* innermost first */
        size_t count;
} call_chain;

static void read_chain(ptd_places *places, const ptd_sample *sample, call_chain *ret) {
        size_t first = sample->n_frames > 0 && sample->frames[0] == sample->address ? 1 : 0;

        ret->links[0].function = ptd_places_find(places, sample->address)->function;
        ret->links[0].address = sample->address;
        ret->count = 1;

        for (size_t i = first; i < sample->n_frames && ret->count < PTD_ELEMENTS(ret->links); i++) {
                /* After a call that never returns, the return address is another function's. */
                const ptd_place *place = ptd_places_find(places, sample->frames[i] - 1);

                /* In code without frame pointers, the kernel has followed whatever was in the register. */
                if (!place->mapped)
                        break;
                ret->links[ret->count].function = place->function;
                ret->links[ret->count++].address = place->address;
        }
}

static bool blocked_before(const ptd_stack *stack, uint64_t time_ns) {
        for (size_t i = 0; i < stack->n_off_cpu && stack->off_cpu[i].from_ns < time_ns; i++)
                if (!stack->off_cpu[i].preempted)
                        return true;
        return false;
}

static void take_chain(ptd_stack *stack, const call_chain *c, uint64_t time_ns, uint64_t period_ns) {
        size_t same = 0;

        while (same < stack->n_frames && same < c->count &&
               stack->frames[same].call.function == c->links[c->count - 1 - same].function)
                same++;

        /* Time off the CPU goes only to the frames that are there both before and after it. A function that
         * was sampled at work is not the one that waited. */
        if (stack->n_frames > 0 && stack->n_off_cpu > 0 && stack->off_cpu->from_ns < time_ns) {
                if (blocked_before(stack, time_ns))
                        same = PTD_MIN(same, PTD_MIN(stack->n_frames, c->count) - 1);
                ptd_stack_advance(stack, PTD_MIN(stack->now.time_ns + period_ns, stack->off_cpu->from_ns));
                ptd_stack_cut(stack, same, PTD_END_SAMPLED);
        }
        ptd_stack_advance(stack, time_ns);
        if (stack->result != 0)
                return;
        ptd_stack_cut(stack, same, PTD_END_SAMPLED);
        if (same == 0)
                ptd_stack_begin_stretch(stack);

        for (size_t i = c->count - same; i > 0; i--) {
                ptd_frame *frame = ptd_stack_push(stack);

                frame->call.function = c->links[i - 1].function;
                frame->call.call_site = i < c->count ? c->links[i].address : 0;
                ptd_stack_enter(stack, PTD_START_SAMPLED);
        }
}

static const ptd_pause *find_pause(const ptd_bundle *bundle, uint64_t from_ns, uint64_t until_ns) {
        PTD_FOREACH(pause, bundle->pauses, bundle->n_pauses)
                if (pause->from_ns < until_ns && pause->until_ns > from_ns)
                        return pause;
        return NULL;
}

/* The time between two samples that the thread spent on a CPU. */
static uint64_t time_on_cpu(const ptd_stack *stack, uint64_t from_ns, uint64_t until_ns) {
        uint64_t on_ns = until_ns - from_ns;

        for (size_t i = 0; i < stack->n_off_cpu && stack->off_cpu[i].from_ns < until_ns; i++) {
                const ptd_off_cpu *interval = &stack->off_cpu[i];

                if (interval->from_ns >= from_ns && interval->until_ns != 0 &&
                    interval->until_ns <= until_ns)
                        on_ns -= PTD_MIN(on_ns, interval->until_ns - interval->from_ns);
        }
        return on_ns;
}

/* Ends a sample after its period, unless the next one comes about when it is due. */
static void end_sample(const ptd_bundle *bundle, ptd_stack *stack, const ptd_sample *sample,
                       const ptd_sample *next) {
        uint64_t period_ns = bundle->recording.sample_period_ns, end_ns = sample->time_ns + period_ns;
        const ptd_pause *pause = next ? find_pause(bundle, sample->time_ns, next->time_ns) : NULL;

        if (next && !pause && time_on_cpu(stack, sample->time_ns, next->time_ns) <= MAX_DELAY * period_ns)
                return;
        ptd_stack_advance(stack, next ? PTD_MIN(end_ns, next->time_ns) : end_ns);
        ptd_stack_end_stretch(stack, PTD_END_SAMPLED);
        if (pause)
                ptd_stack_emit(stack,
                               &(ptd_step){ PTD_STEP_GAP, .cause = pause->cause ? pause->cause
                                                                                : "recording stood still" });
}

int ptd_sample_follower_feed(ptd_sample_follower *follower, const ptd_item *items, size_t count) {
        const ptd_bundle *bundle = follower->analysis->bundle;
        ptd_places *places = &follower->analysis->places;
        ptd_stack *stack = follower->stack;

        PTD_FOREACH(item, items, count) {
                call_chain c;

                if (follower->last)
                        end_sample(bundle, stack, follower->last, item->sample);
                if (stack->result != 0)
                        break;
                follower->last = item->sample;
                ptd_places_advance(places, item->time_ns);
                read_chain(places, item->sample, &c);
                take_chain(stack, &c, item->time_ns, bundle->recording.sample_period_ns);
                stack->now.position++;
        }
        return stack->result;
}

void ptd_sample_follower_finish(ptd_sample_follower *follower) {
        if (follower->last && follower->stack->result == 0)
                end_sample(follower->analysis->bundle, follower->stack, follower->last, NULL);
}
