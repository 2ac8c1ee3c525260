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
