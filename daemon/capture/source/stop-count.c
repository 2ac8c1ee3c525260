#include "daemon/capture/source/stop-count.h"

#include "daemon/capture/host/system.h"

const char *ptd_stop_cause(ptd_stop reason) {
        static const char *const causes[PTD_N_STOPS] = {
                [PTD_STOP_COPY] = "a snapshot was taken",
                [PTD_STOP_HOLD] = "a trigger fired",
                [PTD_STOP_PAUSE] = "the recording was paused",
                [PTD_STOP_YIELD] = "the PT unit was lent to another program",
                [PTD_STOP_REOPEN] = "the rings were reopened",
        };

        return causes[reason];
}

bool ptd_gate_close(ptd_gate *gate, ptd_stop reason, uint64_t now_ns) {
        gate->stops[reason]++;
        if (gate->n_stops++ > 0) {
                if (reason != PTD_STOP_REOPEN)
                        gate->gravest = PTD_MAX(gate->gravest, reason);
                return false;
        }
        gate->gravest = reason;
        gate->from_ns = now_ns;
        return true;
}

bool ptd_gate_open(ptd_gate *gate, ptd_stop reason) {
        if (gate->stops[reason] == 0)
                return false;
        gate->stops[reason]--;
        return --gate->n_stops == 0;
}

void ptd_gate_note_pause(ptd_gate *gate, uint64_t blind_until_ns, uint64_t now_ns) {
        ptd_pauses_add(&gate->pauses, (ptd_pause_entry){
                                              .from_ns = gate->from_ns,
                                              .until_ns = now_ns,
                                              .cause = ptd_stop_cause(gate->gravest),
                                              .cpu = PTD_ANY_CPU,
                                              .blind_until_ns = blind_until_ns,
                                      });
}
