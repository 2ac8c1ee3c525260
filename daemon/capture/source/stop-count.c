#include "daemon/capture/source/stop-count.h"

const char *ptd_stop_cause(ptd_stop reason) {
        static const char *const causes[PTD_N_STOPS] = {
                [PTD_STOP_COPY] = "a snapshot was taken",
                [PTD_STOP_OTHER] = "another recording stopped the rings that this one shares",
                [PTD_STOP_HOLD] = "a trigger fired",
                [PTD_STOP_PAUSE] = "the recording was paused",
                [PTD_STOP_YIELD] = "the PT unit was lent to another program",
                [PTD_STOP_REOPEN] = "the rings were reopened",
        };

        return causes[reason];
}

ptd_pause_entry ptd_offline_pause(int cpu, uint64_t now_ns) {
        return (ptd_pause_entry){
                .from_ns = now_ns, .cause = "the CPU was offline", .cpu = cpu, .no_switches_until_ns = now_ns
        };
}

bool ptd_stop_count_add(ptd_stop_count *count, ptd_stop reason, uint64_t now_ns) {
        count->by_reason[reason]++;
        count->total++;
        if (PTD_EXCHANGE(count->pausing, true)) {
                if (reason != PTD_STOP_REOPEN)
                        count->main_reason = PTD_MAX(count->main_reason, reason);
                return false;
        }
        count->main_reason = reason;
        count->from_ns = now_ns;
        return true;
}

bool ptd_stop_count_remove(ptd_stop_count *count, ptd_stop reason) {
        if (count->by_reason[reason] == 0)
                return false;
        count->by_reason[reason]--;
        return --count->total == 0;
}

void ptd_stop_count_log_pause(ptd_stop_count *count, uint64_t no_switches_until_ns, uint64_t now_ns) {
        count->pausing = false;
        if (count->from_ns == 0)
                return;
        ptd_pauses_add(&count->pauses, (ptd_pause_entry){
                                               .from_ns = count->from_ns,
                                               .until_ns = now_ns,
                                               .cause = ptd_stop_cause(count->main_reason),
                                               .cpu = PTD_ANY_CPU,
                                               .no_switches_until_ns = no_switches_until_ns,
                                       });
}

uint64_t ptd_stop_count_end_ns(const ptd_stop_count *count, const ptd_clock *clock) {
        return count->total > 0 ? count->stopped_ns : ptd_clock_now(clock);
}
