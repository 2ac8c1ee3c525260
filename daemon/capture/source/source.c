#include "daemon/capture/source/source.h"

int ptd_foreign_copy(const ptd_foreign *foreign, ptd_foreign *ret) {
        PTD_FOREACH(entry, foreign->times.entries, foreign->times.count)
                ptd_pauses_add(&ret->times, *entry);
        PTD_FOREACH(pid, foreign->leavers.items, foreign->leavers.count)
                if (ptd_pids_add(&ret->leavers, *pid) < 0)
                        return -ENOMEM;
        return ret->times.count == foreign->times.count ? 0 : -ENOMEM;
}

void ptd_foreign_clear(ptd_foreign *foreign) {
        free(foreign->times.entries);
        ptd_pids_clear(&foreign->leavers);
}

void ptd_source_begin_copy(ptd_source *source, ptd_bundle *bundle) {
        source->standstill_ns = -ptd_clock_now(source->clock);
        source->driver->stop(source, PTD_STOP_COPY);
        bundle->recording.start_ns = source->start_ns;
        bundle->recording.end_ns = PTD_MAX(source->stops->stopped_ns, source->start_ns);
}

void ptd_source_end_copy(ptd_source *source) {
        source->driver->restart(source, PTD_STOP_COPY);
        source->standstill_ns += ptd_clock_now(source->clock);
}
