#include "daemon/capture/source/source.h"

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
