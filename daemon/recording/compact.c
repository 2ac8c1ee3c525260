#include "daemon/recording/compact.h"

#include "lib/bundle/schedule.h"
#include "lib/format/packet.h"

/* Covers the rounding between the TSC and perf's clock. */
#define MARGIN_NS 10000

/* listed maps each pid of the bundle to whether it has been seen to run. */
static bool mark(ptd_map *listed, int64_t pid) {
        ptd_map_entry *entry = ptd_map_find(listed, pid);

        if (entry)
                entry->number = true;
        return entry;
}

/* Leaves the lane with the time slices of listed processes. */
static void keep_listed_slices(ptd_lane *lane, ptd_map *listed) {
        size_t kept = 0;

        PTD_FOREACH(slice, lane->slices, lane->n_slices)
                if (mark(listed, slice->pid))
                        lane->slices[kept++] = *slice;
        lane->n_slices = kept;
}

/* The time in the block's header, or 0 if that has none. */
static uint64_t time_of_block(const ptd_bundle *bundle, const uint8_t *block, const uint8_t *end) {
        ptd_header header;

        if (ptd_header_read(block, end, &header) < 0 || !header.has_tsc)
                return 0;

        return ptd_tsc_to_ns(&bundle->conversion,
                             ptd_tsc_from_packet(header.tsc, bundle->timing.reference_tsc));
}

/* An unknown time, or one that went backwards, keeps the block. */
static bool is_used(const ptd_lane *lane, uint64_t from_ns, uint64_t until_ns) {
        size_t low;

        if (until_ns == 0 || until_ns < from_ns)
                return true;

        low = ptd_lane_first_ending_after(lane, from_ns - PTD_MIN(from_ns, MARGIN_NS));
        return low < lane->n_slices &&
               lane->slices[low].from_ns - PTD_MIN(lane->slices[low].from_ns, MARGIN_NS) <= until_ns;
}

/* Appends old's bytes from `from` until `until`, with the breaks among them. */
static int keep(ptd_stream *new, const ptd_stream *old, size_t from, size_t until) {
        PTD_FOREACH(place, old->breaks, old->n_breaks)
                if (place->offset >= from && place->offset < until &&
                    ptd_stream_add_break(new, new->packets.size + place->offset - from, place->cause) < 0)
                        return -ENOMEM;

        memcpy((uint8_t *) new->packets.data + new->packets.size, old->packets.data + from, until - from);
        new->packets.size += until - from;
        return 0;
}

static int compact_stream(const ptd_bundle *bundle, const ptd_lane *lane, ptd_stream *stream) {
        PTD_AUTO(ptd_stream_clear) ptd_stream new = { .wrapped = stream->wrapped };
        const uint8_t *start = stream->packets.data, *end = start + stream->packets.size, *block, *next;
        bool skipped = false;

        new.packets = (ptd_blob){ .storage = PTD_BLOB_HEAP, .data = malloc(stream->packets.size) };
        if (!new.packets.data)
                return -ENOMEM;

        for (block = memmem(start, end - start, PTD_PSB, PTD_PSB_SIZE); block; block = next) {
                next = memmem(block + PTD_PSB_SIZE, end - block - PTD_PSB_SIZE, PTD_PSB, PTD_PSB_SIZE);
                if (!is_used(lane, time_of_block(bundle, block, end),
                             next ? time_of_block(bundle, next, end) : UINT64_MAX)) {
                        skipped = new.packets.size > 0;
                        continue;
                }

                if (PTD_EXCHANGE(skipped, false) &&
                    ptd_stream_add_break(&new, new.packets.size,
                                         "the trace of other processes was left out") < 0)
                        return -ENOMEM;
                if (keep(&new, stream, block - start, (next ? next : end) - start) < 0)
                        return -ENOMEM;
        }

        ptd_stream_clear(stream);
        *stream = PTD_EXCHANGE(new, (ptd_stream){ 0 });
        return 0;
}

static int compact_cpu(const ptd_bundle *bundle, ptd_cpu *cpu, ptd_lane *lane, ptd_map *listed) {
        ptd_sample sample;

        for (size_t offset = 0; ptd_samples_next(&cpu->samples, &offset, &sample);)
                mark(listed, sample.pid);

        keep_listed_slices(lane, listed);
        if (lane->n_slices == 0) {
                ptd_stream_clear(&cpu->stream);
                ptd_blob_drop(&cpu->switches);
        }
        return cpu->stream.packets.size > 0 && bundle->conversion.mult > 0
                       ? compact_stream(bundle, lane, &cpu->stream)
                       : 0;
}

static bool has_own_trace(const ptd_process *process) {
        PTD_FOREACH(task, process->tasks, process->n_tasks)
                if (task->stream.packets.size > 0)
                        return true;
        return false;
}

int ptd_bundle_compact(ptd_bundle *bundle, ptd_error *err) {
        PTD_AUTO(ptd_map_clear) ptd_map listed = { 0 };
        PTD_AUTO(ptd_schedule_clear) ptd_schedule schedule = { 0 };
        size_t kept = 0;

        if (ptd_schedule_init(&schedule, bundle) < 0)
                return ptd_error_oom(err);
        PTD_FOREACH(process, bundle->processes, bundle->n_processes)
                if (!ptd_map_ensure(&listed, process->pid))
                        return ptd_error_oom(err);

        mark(&listed, bundle->trigger.pid);
        PTD_FOREACH(cpu, bundle->cpus, bundle->n_cpus)
                if (compact_cpu(bundle, cpu, &schedule.lanes[cpu - bundle->cpus], &listed) < 0)
                        return ptd_error_oom(err);

        PTD_FOREACH(process, bundle->processes, bundle->n_processes)
                if (ptd_map_find(&listed, process->pid)->number || has_own_trace(process))
                        bundle->processes[kept++] = *process;
                else
                        ptd_process_clear(process);
        bundle->n_processes = kept;
        return 0;
}
