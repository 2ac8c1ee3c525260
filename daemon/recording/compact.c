#include "daemon/recording/compact.h"

#include "lib/base/bisect.h"
#include "lib/base/map.h"
#include "lib/format/packet.h"
#include "lib/format/records.h"

/* Covers the rounding between the TSC and perf's clock. */
#define MARGIN_NS 10000

/* A time in which a listed process was on a CPU. */
typedef struct run {
        uint64_t from_ns, until_ns;
} run;

typedef struct runs {
        run *items; /* in order */
        size_t count;
} runs;

static void runs_clear(runs *list) {
        free(list->items);
}

/* listed maps each pid of the bundle to whether it has been seen to run. */
static bool mark(ptd_map *listed, int64_t pid) {
        ptd_map_entry *entry = ptd_map_find(listed, pid);

        if (entry)
                entry->number = true;
        return entry;
}

static int add_run(runs *list, uint64_t from_ns, uint64_t until_ns) {
        run *item = PTD_APPEND(list->items, list->count);

        if (!item)
                return -ENOMEM;

        *item = (run){ .from_ns = from_ns, .until_ns = until_ns };
        return 0;
}

/* Either record at the ends of a stretch can name who ran in it, so a lost one errs towards keeping. */
static int find_runs(const ptd_cpu *cpu, ptd_map *listed, runs *list) {
        PTD_AUTO(ptd_freep) ptd_switch *switches = NULL;
        uint64_t since_ns = 0;
        bool on_cpu = false;
        size_t count;
        int r;

        r = ptd_switches_parse(&cpu->switches, &switches, &count);
        if (r < 0)
                return r;

        PTD_FOREACH(record, switches, count) {
                bool ours = mark(listed, record->pid);

                if ((on_cpu || (ours && record->out)) && add_run(list, since_ns, record->time_ns) < 0)
                        return -ENOMEM;
                on_cpu = ours && !record->out;
                since_ns = record->time_ns;
        }
        return mark(listed, cpu->running_pid) || on_cpu ? add_run(list, since_ns, UINT64_MAX) : 0;
}

/* The time in the block's header, or 0 if that has none. */
static uint64_t time_of_block(const ptd_bundle *bundle, const uint8_t *block, const uint8_t *end) {
        const uint64_t lap = PTD_TSC_PACKET_MASK + 1;
        uint64_t tsc, reference = bundle->timing.reference_tsc;
        ptd_header header;

        if (ptd_header_read(block, end, &header) < 0 || !header.has_tsc)
                return 0;

        tsc = header.tsc | (reference & ~(lap - 1));
        if (tsc > reference + lap / 2)
                tsc -= lap;
        return ptd_tsc_to_ns(&bundle->conversion, tsc);
}

/* An unknown time, or one that went backwards, keeps the block. */
static bool is_used(const runs *list, uint64_t from_ns, uint64_t until_ns) {
        size_t low;

        if (until_ns == 0 || until_ns < from_ns)
                return true;

        low = PTD_BISECT(i, 0, list->count, list->items[i].until_ns < from_ns - PTD_MIN(from_ns, MARGIN_NS));
        return low < list->count &&
               list->items[low].from_ns - PTD_MIN(list->items[low].from_ns, MARGIN_NS) <= until_ns;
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

static int compact_stream(const ptd_bundle *bundle, const runs *list, ptd_stream *stream) {
        PTD_AUTO(ptd_stream_clear) ptd_stream new = { .wrapped = stream->wrapped };
        const uint8_t *start = stream->packets.data, *end = start + stream->packets.size, *block, *next;
        bool skipped = false;

        new.packets = (ptd_blob){ .storage = PTD_BLOB_HEAP, .data = malloc(stream->packets.size) };
        if (!new.packets.data)
                return -ENOMEM;

        for (block = memmem(start, end - start, PTD_PSB, PTD_PSB_SIZE); block; block = next) {
                next = memmem(block + PTD_PSB_SIZE, end - block - PTD_PSB_SIZE, PTD_PSB, PTD_PSB_SIZE);
                if (!is_used(list, time_of_block(bundle, block, end),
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

static int compact_cpu(const ptd_bundle *bundle, ptd_cpu *cpu, ptd_map *listed) {
        PTD_AUTO(runs_clear) runs list = { 0 };
        ptd_sample sample;
        int r;

        for (size_t offset = 0; ptd_samples_next(&cpu->samples, &offset, &sample);)
                mark(listed, sample.pid);

        r = find_runs(cpu, listed, &list);
        if (r < 0)
                return r;

        if (list.count == 0) {
                ptd_stream_clear(&cpu->stream);
                ptd_blob_drop(&cpu->switches);
        }
        return cpu->stream.packets.size > 0 && bundle->conversion.mult > 0
                       ? compact_stream(bundle, &list, &cpu->stream)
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
        size_t kept = 0;

        PTD_FOREACH(process, bundle->processes, bundle->n_processes)
                if (!ptd_map_ensure(&listed, process->pid))
                        return ptd_error_oom(err);

        mark(&listed, bundle->trigger.pid);
        PTD_FOREACH(cpu, bundle->cpus, bundle->n_cpus)
                if (compact_cpu(bundle, cpu, &listed) < 0)
                        return ptd_error_oom(err);

        PTD_FOREACH(process, bundle->processes, bundle->n_processes)
                if (ptd_map_find(&listed, process->pid)->number || has_own_trace(process))
                        bundle->processes[kept++] = *process;
                else
                        ptd_process_clear(process);
        bundle->n_processes = kept;
        return 0;
}
