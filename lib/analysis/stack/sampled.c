#include "lib/analysis/stack/sampled.h"

/* Periods after which a sample is late. Time in the kernel may have none. */
#define MAX_DELAY 4

static bool blocked_before(const ptd_stack *stack, uint64_t time_ns) {
        for (size_t i = 0; i < stack->n_off_cpu && stack->off_cpu[i].from_ns < time_ns; i++)
                if (!stack->off_cpu[i].preempted)
                        return true;
        return false;
}

static void take_chain(const ptd_sample_follower *follower, const ptd_call_chain *c, uint64_t time_ns) {
        uint64_t period_ns = follower->analysis->bundle->recording.sample_period_ns;
        ptd_stack *stack = follower->stack;
        size_t same = 0;

        while (same < stack->n_frames && same < c->count &&
               stack->frames[same].call.function == c->links[c->count - 1 - same].function)
                same++;

        /* The function that waited has returned, even if the next wait is in it too. */
        if (follower->last_was_wait && stack->n_frames > 0) {
                same = PTD_MIN(same, stack->n_frames - 1);
                ptd_stack_cut(stack, same, PTD_END_SAMPLED);
        }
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

/* Ends a sample after its period, unless the next one comes about when it is due. next_ns is 0 if none does.
 */
static void end_last(const ptd_sample_follower *follower, uint64_t next_ns) {
        const ptd_bundle *bundle = follower->analysis->bundle;
        uint64_t period_ns = bundle->recording.sample_period_ns, last_ns = follower->last_ns;
        uint64_t end_ns = last_ns + (follower->last_was_wait ? 0 : period_ns);
        const ptd_pause *pause = next_ns != 0 ? find_pause(bundle, last_ns, next_ns) : NULL;
        ptd_stack *stack = follower->stack;

        if (last_ns == 0 || stack->result != 0 ||
            (next_ns != 0 && !pause &&
             time_on_cpu(stack, last_ns, PTD_MAX(last_ns, next_ns)) <= MAX_DELAY * period_ns))
                return;
        ptd_stack_advance(stack, next_ns != 0 ? PTD_MIN(end_ns, next_ns) : end_ns);
        ptd_stack_end_stretch(stack, PTD_END_SAMPLED);
        if (pause)
                ptd_stack_emit(stack,
                               &(ptd_step){ PTD_STEP_GAP,
                                            .cause = pause->cause ? pause->cause : "recording stood still",
                                            .later_ns = pause->from_ns });
}

void ptd_sample_follower_take_waits(ptd_sample_follower *follower, uint64_t before_ns) {
        ptd_stack *stack = follower->stack;
        ptd_call_chain c;

        for (; follower->n_waits > 0 && follower->waits->from_ns < before_ns && stack->result == 0;
             follower->waits++, follower->n_waits--) {
                const ptd_off_cpu *wait = follower->waits;
                uint64_t until_ns = ptd_off_cpu_end_ns(wait, follower->analysis->bundle);

                if (until_ns <= stack->now.time_ns ||
                    (wait->until_ns == 0 &&
                     !ptd_wait_reaches_event(follower->analysis, follower->thread, wait)))
                        continue;
                /* A thread that has been woken but has no CPU yet is still where it waited. */
                if (!follower->last_was_wait || wait->from_ns != follower->last_ns) {
                        ptd_chain_of_wait(follower->analysis, follower->thread, wait, &c);
                        if (c.count == 0)
                                continue;
                        end_last(follower, wait->from_ns);
                        take_chain(follower, &c, wait->from_ns);
                }
                ptd_stack_wait(stack, wait, until_ns);
                follower->last_ns = until_ns;
                follower->last_was_wait = true;
        }
}

int ptd_sample_follower_feed(ptd_sample_follower *follower, const ptd_item *items, size_t count) {
        ptd_places *places = &follower->analysis->places;
        ptd_stack *stack = follower->stack;
        ptd_call_chain c;

        PTD_FOREACH(item, items, count) {
                ptd_sample_follower_take_waits(follower, item->time_ns);
                end_last(follower, item->time_ns);
                if (stack->result != 0)
                        break;
                ptd_places_advance(places, item->time_ns);
                ptd_chain_of_sample(places, item->sample, &c);
                take_chain(follower, &c, item->time_ns);
                follower->last_ns = item->time_ns;
                follower->last_was_wait = false;
                stack->now.position++;
        }
        return stack->result;
}

void ptd_sample_follower_finish(ptd_sample_follower *follower) {
        end_last(follower, 0);
}
