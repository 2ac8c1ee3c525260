/* Which frame of the explained thread's stack a finding names. */
#include "lib/analysis/why/private.h"

size_t ptd_why_own_frame(const ptd_why *why, size_t first) {
        return ptd_activity_own_frame(&why->activity, why->analysis, why->stack, first);
}

size_t ptd_why_find_frame(const ptd_why *why, const char *name) {
        for (size_t i = why->stack->n_frames; i > 0; i--) {
                const ptd_backtrace_frame *frame = &why->stack->frames[i - 1];

                if (ptd_function_matches(frame->function, name) ||
                    (frame->origin && ptd_function_matches(frame->origin, name)))
                        return i - 1;
        }
        return why->stack->n_frames;
}

const ptd_sign *ptd_why_find_sign(const ptd_why *why, const ptd_sign *signs, size_t *ret_frame) {
        for (; signs->function; signs++) {
                size_t frame = ptd_why_find_frame(why, signs->function);

                if (frame < why->stack->n_frames) {
                        *ret_frame = frame;
                        return signs;
                }
        }
        return NULL;
}

ptd_phrase ptd_why_blame(ptd_why *why, size_t first) {
        size_t count = why->stack->n_frames, own = ptd_why_own_frame(why, first), named;
        const ptd_function *origin;
        ptd_phrase who;

        if (count == 0)
                return ptd_phrase_format("The thread");
        if (own == count)
                own = PTD_MIN(first, count - 1);
        why->blamed = &why->stack->frames[own];
        who = ptd_context_who(&why->frame_contexts[own]);

        /* It is not this frame that called the runtime, but a function that left the stack in doing so. */
        origin = own > 0 ? why->stack->frames[own - 1].origin : NULL;
        if (origin && origin->symbol && !ptd_function_is_runtime(origin) &&
            ptd_function_is_runtime(why->stack->frames[own - 1].function))
                return ptd_phrase_format("%s, called by %s,", ptd_short_name(origin->name).text, who.text);

        /* An offset alone tells the reader nothing. */
        for (named = own; named < count && !why->stack->frames[named].function->symbol;)
                named = ptd_why_own_frame(why, named + 1);
        if (named == own || named == count)
                return who;
        return ptd_phrase_format("%s, %s %s,", who.text, named == own + 1 ? "called by" : "under",
                                 ptd_short_name(why->stack->frames[named].function->name).text);
}
