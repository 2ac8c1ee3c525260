#include "lib/analysis/stack/call.h"

bool ptd_call_continues(const ptd_call *call, const ptd_call *next) {
        return call->end == PTD_END_TAIL_CALL && next->depth == call->depth &&
               (next->start == PTD_START_TAIL_CALL || next->start == PTD_START_RESUMED);
}

void ptd_call_extend(ptd_call *call, const ptd_call *tail) {
        call->last_id = tail->last_id;
        call->end_ns = tail->end_ns;
        call->off_cpu_ns += tail->off_cpu_ns;
        call->instructions += tail->instructions;
        call->end = tail->end;
        call->incomplete |= tail->incomplete;
}

const char *ptd_call_start_name(ptd_call_start start) {
        static const char *const names[] = {
                [PTD_START_CALL] = "call",       [PTD_START_TAIL_CALL] = "tail-call",
                [PTD_START_SIGNAL] = "signal",   [PTD_START_EARLIER] = "earlier",
                [PTD_START_RESUMED] = "resumed", [PTD_START_SAMPLED] = "sampled",
        };

        return names[start];
}

const char *ptd_call_end_name(ptd_call_end end) {
        static const char *const names[] = {
                [PTD_END_RETURN] = "return",   [PTD_END_TAIL_CALL] = "tail-call",
                [PTD_END_UNWOUND] = "unwound", [PTD_END_SUSPENDED] = "suspended",
                [PTD_END_GAP] = "gap",         [PTD_END_OPEN] = "open",
                [PTD_END_SAMPLED] = "sampled",
        };

        return names[end];
}
