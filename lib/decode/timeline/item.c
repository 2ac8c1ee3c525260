#include "lib/decode/timeline/item.h"

#define NAME(names, value) ((size_t) (value) < PTD_ELEMENTS(names) ? (names)[value] : "unknown")

const char *ptd_flow_name(ptd_flow flow) {
        static const char *const names[] = {
                [PTD_FLOW_OTHER] = "other",
                [PTD_FLOW_BRANCH_TAKEN] = "branchTaken",
                [PTD_FLOW_BRANCH_NOT_TAKEN] = "branchNotTaken",
                [PTD_FLOW_JUMP] = "jump",
                [PTD_FLOW_CALL] = "call",
                [PTD_FLOW_RETURN] = "return",
                [PTD_FLOW_FAR_CALL] = "farCall",
                [PTD_FLOW_FAR_RETURN] = "farReturn",
                [PTD_FLOW_FAR_JUMP] = "farJump",
        };

        return NAME(names, flow);
}

const char *ptd_event_name(ptd_event event) {
        static const char *const names[PTD_EVENT_COUNT] = {
                [PTD_EVENT_NONE] = "none",
                [PTD_EVENT_DISABLED_HARDWARE] = "disabledByHardware",
                [PTD_EVENT_DISABLED_SOFTWARE] = "disabledBySoftware",
                [PTD_EVENT_CPU_CHANGED] = "cpuChanged",
                [PTD_EVENT_CLOCK_TICK] = "clockTick",
                [PTD_EVENT_SYNC_POINT] = "syncPoint",
                [PTD_EVENT_OVERFLOW] = "overflow",
                [PTD_EVENT_PAUSE] = "pause",
                [PTD_EVENT_CLOCK_JUMPED_BACK] = "clockJumpedBack",
                [PTD_EVENT_HISTORY_LOST] = "historyLost",
                [PTD_EVENT_EXEC] = "exec",
        };

        return NAME(names, event);
}

const char *ptd_fault_name(ptd_fault fault) {
        static const char *const names[PTD_FAULT_COUNT] = {
                [PTD_FAULT_NONE] = "none",
                [PTD_FAULT_MISSING_CODE] = "missingCode",
                [PTD_FAULT_BAD_INSTRUCTION] = "badInstruction",
                [PTD_FAULT_BAD_TRACE] = "badTrace",
                [PTD_FAULT_ENDLESS_LOOP] = "endlessLoop",
                [PTD_FAULT_RUN_TOO_LONG] = "runTooLong",
                [PTD_FAULT_UNATTRIBUTED] = "unattributed",
        };

        return NAME(names, fault);
}

bool ptd_item_is_gap(const ptd_item *item) {
        return item->kind == PTD_ITEM_ERROR || item->event == PTD_EVENT_OVERFLOW ||
               item->event == PTD_EVENT_PAUSE || item->event == PTD_EVENT_HISTORY_LOST;
}
