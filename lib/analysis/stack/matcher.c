#include "lib/analysis/stack/matcher.h"

enum {
        UNASKED,
        YES,
        NO
};

void ptd_matcher_clear(ptd_matcher *matcher) {
        free(PTD_STEAL(matcher->verdicts));
        matcher->n_verdicts = 0;
}

static bool accepts_function(ptd_matcher *matcher, const ptd_function *function) {
        while (matcher->n_verdicts <= function->id)
                if (!PTD_APPEND(matcher->verdicts, matcher->n_verdicts))
                        return ptd_function_matches(function, matcher->name);

        if (matcher->verdicts[function->id] == UNASKED)
                matcher->verdicts[function->id] = ptd_function_matches(function, matcher->name) ? YES : NO;
        return matcher->verdicts[function->id] == YES;
}

bool ptd_matcher_accepts(ptd_matcher *matcher, const ptd_call *call) {
        return accepts_function(matcher, call->function) ||
               (call->stub && accepts_function(matcher, call->stub));
}

bool ptd_subtrees_follow(ptd_subtrees *s, const ptd_call_event *event) {
        const ptd_call *call = event->call;

        if (s->inside && event->depth > s->root.depth)
                return true;
        /* A thread may be preempted on its way to a tail call. */
        if (event->kind == PTD_CALL_OFF_CPU)
                return s->inside && event->depth == s->root.depth && s->root.end == PTD_END_TAIL_CALL;

        s->inside = call && ((s->inside && ptd_call_continues(&s->root, call)) ||
                             ptd_matcher_accepts(&s->matcher, call));
        if (s->inside) {
                s->matched = true;
                s->root = *call;
        }
        return s->inside;
}
