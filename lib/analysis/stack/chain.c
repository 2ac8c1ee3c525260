#include "lib/analysis/stack/chain.h"

#include "lib/symbols/unwinder.h"

/* More than a record from the kernel has. */
#define MAX_WORDS 512

static void unwind(ptd_symbols *symbols, const ptd_process *process, uint64_t time_ns,
                   const ptd_stack_image *image, ptd_call_chain *ret) {
        ptd_unwinder u;

        ret->count = 0;
        ptd_unwinder_begin(&u, symbols, process, time_ns, image);
        do
                if (!u.trampoline)
                        ret->links[ret->count++] =
                                (ptd_chain_link){ u.location.function, ptd_unwinder_address(&u) };
        while (ret->count < PTD_MAX_CHAIN && ptd_unwinder_next(&u));
        ret->whole = ret->count < PTD_MAX_CHAIN && u.end == PTD_UNWIND_WHOLE;
}

void ptd_chain_of_stack(ptd_symbols *symbols, const ptd_process *process, uint64_t time_ns,
                        ptd_packed_stack stack, ptd_call_chain *ret) {
        ptd_stack_word words[MAX_WORDS];
        ptd_stack_image image = { .words = words };

        ret->count = ret->whole = 0;
        if (!stack.head)
                return;
        ptd_registers_set(&image.registers, PTD_REGISTER_IP, stack.head->address);
        ptd_registers_set(&image.registers, PTD_REGISTER_SP, stack.head->sp);
        if (stack.head->bp != 0)
                ptd_registers_set(&image.registers, PTD_REGISTER_BP, stack.head->bp);
        image.n_words = PTD_MIN(stack.head->n_words, MAX_WORDS);
        for (size_t i = 0; i < image.n_words; i++)
                words[i] = (ptd_stack_word){ ptd_packed_word_address(stack.words[i], stack.head->sp),
                                             ptd_packed_word_value(stack.words[i]) };
        unwind(symbols, process, time_ns, &image, ret);
}

static void add_frames(ptd_places *places, const ptd_sample *sample, size_t first, ptd_call_chain *chain) {
        for (size_t i = first; i < sample->n_frames && chain->count < PTD_MAX_CHAIN; i++) {
                /* After a call that never returns, the return address is another function's. */
                const ptd_place *place = ptd_places_find(places, sample->frames[i] - 1);

                /* In code without frame pointers, the kernel has followed whatever was in the register. */
                if (!place->mapped)
                        break;
                chain->links[chain->count++] = (ptd_chain_link){ place->function, place->address };
        }
}

/* Where the chain's outermost call is among the sample's frames, or n_frames. It may be a recursive one. */
static size_t find_outermost(const ptd_call_chain *chain, const ptd_sample *sample) {
        uint64_t address = chain->links[chain->count - 1].address;
        size_t times = 0;

        PTD_FOREACH(link, chain->links, chain->count)
                times += link->address == address;
        for (size_t i = 0; i < sample->n_frames; i++)
                if (sample->frames[i] - 1 == address && --times == 0)
                        return i;
        return sample->n_frames;
}

/* The kernel's chain of frame pointers skips functions, but also leads on to another stack. */
void ptd_chain_of_sample(ptd_places *places, const ptd_sample *sample, ptd_call_chain *ret) {
        size_t outermost;

        ptd_chain_of_stack(places->symbols, places->process, sample->time_ns, sample->stack, ret);
        if (ret->whole)
                return;
        outermost = ret->count > 1 ? find_outermost(ret, sample) : sample->n_frames;
        if (outermost < sample->n_frames) {
                add_frames(places, sample, outermost + 1, ret);
        } else if (ret->count == 0 || ret->count + 1 < sample->n_frames) {
                ret->links[0] = (ptd_chain_link){ ptd_places_find(places, sample->address)->function,
                                                  sample->address };
                ret->count = 1;
                add_frames(places, sample, sample->n_frames > 0 && sample->frames[0] == sample->address,
                           ret);
        }
}

void ptd_chain_of_state(const ptd_analysis *analysis, const ptd_thread *thread, ptd_call_chain *ret) {
        const ptd_task_state *state = &ptd_thread_task(thread)->state;
        ptd_stack_image image;

        ret->count = ret->whole = 0;
        if (ptd_thread_state_image(state, &analysis->bundle->stacks, &image))
                unwind(analysis->symbols, ptd_thread_process(thread), state->time_ns, &image, ret);
}

/* State is taken a moment after the event. */
const ptd_task_state *ptd_wait_state(const ptd_analysis *analysis, const ptd_thread *thread,
                                     const ptd_off_cpu *interval) {
        const ptd_task_state *state = &ptd_thread_task(thread)->state;
        uint64_t taken_ns = PTD_MIN(state->time_ns, analysis->bundle->trigger.time_ns ?: UINT64_MAX);

        if (!state->blocked || state->moved || interval->preempted || interval->from_ns > state->time_ns)
                return NULL;
        return interval->until_ns == 0 || (interval->until_ns >= taken_ns && !interval->record) ? state
                                                                                                : NULL;
}

void ptd_chain_of_wait(const ptd_analysis *analysis, const ptd_thread *thread, const ptd_off_cpu *interval,
                       ptd_call_chain *ret) {
        if (ptd_wait_state(analysis, thread, interval))
                ptd_chain_of_state(analysis, thread, ret);
        else
                ptd_chain_of_stack(analysis->symbols, ptd_thread_process(thread), interval->from_ns,
                                   interval->record ? interval->record->stack : (ptd_packed_stack){ 0 },
                                   ret);
}

bool ptd_wait_reaches_event(const ptd_analysis *analysis, const ptd_thread *thread,
                            const ptd_off_cpu *interval) {
        uint64_t exit_ns = ptd_thread_task(thread)->exit_ns, event_ns = analysis->bundle->trigger.time_ns;

        if (exit_ns != 0 && exit_ns <= interval->from_ns)
                return false;
        return interval->until_ns == 0 || (interval->from_ns < event_ns && interval->until_ns >= event_ns);
}
