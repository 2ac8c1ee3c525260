/* Only user code is traced, so the packets come in runs, from a return to user code until the next entry
 * into the kernel, and a run is one thread's. Without some runs, a stream reads as if the CPU had been in
 * the kernel. */
#include "daemon/capture/snapshot/foreign.h"

#include "lib/base/text.h"
#include "lib/bundle/clock.h"
#include "lib/bundle/schedule.h"
#include "lib/format/packet.h"

#define UNCLEAR "its trace could not be told from another process's"
/* For each CPU. Further ones stretch the last. */
#define MAX_UNCLEAR_PAUSES 256

typedef struct packet_run {
        size_t begin, end;            /* in the stream */
        uint64_t from_tsc, until_tsc; /* it was running at some time between these */
        bool kept;
} packet_run;

typedef struct stream_filter {
        const ptd_foreign *foreign;
        ptd_bundle *bundle;
        const ptd_map *own_pids;
        ptd_timing timing;

        const ptd_lane *lane;
        const uint8_t *data;
        packet_run *runs; /* of the part that is being filtered */
        size_t n_runs;
        ptd_pauses unclear;

        uint8_t *out;
        size_t size;
} stream_filter;

bool ptd_foreign_at(const ptd_foreign *foreign, uint64_t time_ns) {
        const ptd_pauses *times = &foreign->times;
        size_t first = PTD_BISECT(i, 0, times->count, times->entries[i].until_ns < time_ns);

        return first < times->count && times->entries[first].from_ns <= time_ns;
}

/* Finding the runs */

typedef struct run_finder {
        ptd_packet_clock clock;
        bool open, dated; /* of the last run */
        size_t n_bounded; /* runs that a later reading of the clock has been applied to */
} run_finder;

static void take_reading(stream_filter *f, run_finder *finder) {
        uint64_t tsc = finder->clock.reading;

        for (; finder->n_bounded < f->n_runs; finder->n_bounded++) {
                packet_run *run = &f->runs[finder->n_bounded];

                run->until_tsc = PTD_MAX(PTD_MIN(run->until_tsc, tsc), run->from_tsc);
        }
        if (finder->open && !PTD_EXCHANGE(finder->dated, true))
                f->runs[f->n_runs - 1].from_tsc = f->runs[f->n_runs - 1].until_tsc = tsc;
}

static void end_run(stream_filter *f, run_finder *finder, size_t offset) {
        if (PTD_EXCHANGE(finder->open, false))
                f->runs[f->n_runs - 1].end = offset;
}

static int begin_run(stream_filter *f, run_finder *finder, size_t offset) {
        packet_run *run;

        end_run(f, finder, offset);
        run = PTD_APPEND(f->runs, f->n_runs);
        if (!run)
                return -ENOMEM;
        *run = (packet_run){ .begin = offset,
                             .from_tsc = finder->clock.reading,
                             .until_tsc = finder->clock.deadline };
        finder->open = true;
        finder->dated = false;
        return 0;
}

static int follow_packet(stream_filter *f, run_finder *finder, const ptd_packet *packet, size_t offset,
                         size_t end) {
        ptd_header header;

        switch (packet->type) {
        case PTD_PACKET_TSC:
                if (!ptd_clock_overtaken(&finder->clock, packet->payload, f->data + offset, f->data + end))
                        ptd_clock_tsc(&finder->clock, packet->payload);
                take_reading(f, finder);
                return 0;
        case PTD_PACKET_TMA:
                ptd_clock_tma(&finder->clock, packet->payload);
                return 0;
        case PTD_PACKET_MTC:
                if (ptd_clock_mtc(&finder->clock, packet->payload))
                        take_reading(f, finder);
                return 0;
        case PTD_PACKET_PSB:
                if (ptd_header_read(f->data + offset, f->data + end, &header) < 0 || !header.has_ip) {
                        end_run(f, finder, offset);
                        return 0;
                }
                return finder->open ? 0 : begin_run(f, finder, offset);
        case PTD_PACKET_PGE:
                return begin_run(f, finder, offset);
        case PTD_PACKET_FUP: /* After an overflow, it says where tracing goes on. */
                return finder->open ? 0 : begin_run(f, finder, offset);
        case PTD_PACKET_PGD:
                end_run(f, finder, offset + packet->size);
                return 0;
        case PTD_PACKET_OVF:
                /* MTC packets were lost too. */
                finder->clock.deadline = PTD_NEVER;
                end_run(f, finder, offset);
                return 0;
        default:
                return 0;
        }
}

/* From a PSB on. *end moves back to a packet that cannot be read. */
static int find_runs(stream_filter *f, size_t offset, size_t *end) {
        run_finder finder = { .clock = ptd_clock_start(&f->timing) };

        f->n_runs = 0;
        while (offset < *end) {
                ptd_packet packet = ptd_packet_read(f->data + offset, f->data + *end);

                if (packet.type == PTD_PACKET_BAD || packet.type == PTD_PACKET_CUT)
                        break;
                if (follow_packet(f, &finder, &packet, offset, *end) < 0)
                        return -ENOMEM;
                offset += packet.size;
        }
        *end = offset;
        end_run(f, &finder, offset);
        return 0;
}

/* Judging them */

/* A process that is moved out of the cgroup has no switch-out, and goes on with its inherited events. */
static bool is_own(const stream_filter *f, const ptd_time_slice *slice) {
        return !slice->uncertain && ptd_map_find(f->own_pids, slice->pid) &&
               (slice->switched_out || !ptd_pids_contain(&f->foreign->leavers, slice->pid));
}

static void mark_unclear(stream_filter *f, uint64_t from_ns, uint64_t until_ns) {
        ptd_pause_entry *last = f->unclear.count > 0 ? &f->unclear.entries[f->unclear.count - 1] : NULL;

        if (last && (from_ns <= last->until_ns || f->unclear.count == MAX_UNCLEAR_PAUSES))
                last->until_ns = PTD_MAX(last->until_ns, until_ns + 1);
        else
                ptd_pauses_add(&f->unclear, (ptd_pause_entry){ .from_ns = from_ns,
                                                               .until_ns = until_ns + 1,
                                                               .cause = UNCLEAR,
                                                               .cpu = (int) f->lane->cpu->id });
}

static bool judge(stream_filter *f, const packet_run *run) {
        uint64_t start_ns = f->bundle->recording.start_ns, end_ns = f->bundle->recording.end_ns;
        uint64_t from_ns = ptd_timing_ns(&f->timing, run->from_tsc);
        uint64_t until_ns = PTD_MIN(ptd_timing_ns(&f->timing, run->until_tsc), end_ns);
        const ptd_lane *lane = f->lane;
        /* The switch records know of all that is traced, except for processes that have left. */
        bool own = false, other = false, enclosed = f->foreign->leavers.count == 0;

        /* In a KVM guest the packets may have the host's time, and then nothing tells whose they are. */
        if (from_ns != 0 && (from_ns + PTD_NS_PER_SEC < start_ns || from_ns > end_ns + PTD_NS_PER_SEC)) {
                mark_unclear(f, start_ns, end_ns);
                return false;
        }
        if (from_ns != 0 && !ptd_foreign_at(f->foreign, from_ns) && !ptd_foreign_at(f->foreign, until_ns))
                return true;
        for (size_t i = ptd_lane_first_ending_after(lane, from_ns);
             i < lane->n_slices && lane->slices[i].from_ns <= until_ns && !(own && other); i++) {
                const ptd_time_slice *slice = &lane->slices[i];

                own |= ptd_map_find(f->own_pids, slice->pid) != NULL;
                other |= !is_own(f, slice);
                enclosed |= slice->from_ns <= from_ns && until_ns <= slice->until_ns;
        }
        if (own && !other && enclosed && from_ns <= until_ns)
                return true;
        if (own && from_ns <= until_ns)
                mark_unclear(f, PTD_MAX(from_ns, start_ns), until_ns);
        return false;
}

/* Writing what stays */

typedef struct run_writer {
        uint64_t read_ip, written_ip; /* that compressed addresses refer to */
        const uint8_t *mode;          /* a MODE.Exec that is still to be written */
        bool in_header;
        size_t header_end;            /* in the output */
        bool kept_some, dropped_some; /* since then */
} run_writer;

static void put(stream_filter *f, const void *bytes, size_t size) {
        memcpy(f->out + f->size, bytes, size);
        f->size += size;
}

static void put_address(stream_filter *f, run_writer *w, const ptd_packet *packet, const uint8_t *bytes,
                        bool kept) {
        uint64_t address = ptd_packet_address(packet, w->read_ip);
        /* Six bytes, which are sign-extended, or eight. */
        bool wide = address >> 47 != 0;
        uint8_t opcode = (bytes[0] & 0x1f) | (wide ? 6 : 3) << 5;

        if (packet->ip_form != 0)
                w->read_ip = address;
        if (!kept)
                return;
        if (w->mode)
                put(f, PTD_STEAL(w->mode), 2);
        if (packet->ip_form == 0 || ptd_packet_address(packet, w->written_ip) == address) {
                put(f, bytes, packet->size);
        } else {
                put(f, &opcode, 1);
                put(f, &address, wide ? 8 : 6);
        }
        if (packet->ip_form != 0)
                w->written_ip = address;
}

/* Between two PSBs with only others' runs, the time stamps are of no use either. */
static void end_segment(stream_filter *f, const run_writer *w) {
        if (w->dropped_some && !w->kept_some && !w->in_header)
                f->size = w->header_end;
}

static void write_packet(stream_filter *f, run_writer *w, const ptd_packet *packet, const uint8_t *bytes,
                         bool kept) {
        switch (packet->type) {
        case PTD_PACKET_PSB:
                end_segment(f, w);
                *w = (run_writer){ .in_header = true };
                put(f, bytes, packet->size);
                break;
        case PTD_PACKET_PSBEND:
        case PTD_PACKET_OVF:
                put(f, bytes, packet->size);
                if (PTD_EXCHANGE(w->in_header, false))
                        w->header_end = f->size;
                w->kept_some |= packet->type == PTD_PACKET_OVF;
                break;
        case PTD_PACKET_TSC:
        case PTD_PACKET_TMA:
        case PTD_PACKET_MTC:
        case PTD_PACKET_CYC:
        case PTD_PACKET_CBR:
                put(f, bytes, packet->size);
                break;
        case PTD_PACKET_MODE_EXEC:
                /* It holds for the next run too, whoever's that is. */
                w->mode = kept ? NULL : bytes;
                if (kept)
                        put(f, bytes, packet->size);
                break;
        case PTD_PACKET_TIP:
        case PTD_PACKET_PGE:
        case PTD_PACKET_PGD:
        case PTD_PACKET_FUP:
                put_address(f, w, packet, bytes, kept);
                break;
        default:
                if (kept)
                        put(f, bytes, packet->size);
        }
}

static void write_runs(stream_filter *f, size_t offset, size_t end) {
        run_writer w = { 0 };
        size_t next = 0;

        while (offset < end) {
                ptd_packet packet = ptd_packet_read(f->data + offset, f->data + end);
                bool inside;

                while (next < f->n_runs && f->runs[next].end <= offset)
                        next++;
                inside = next < f->n_runs && f->runs[next].begin <= offset;
                write_packet(f, &w, &packet, f->data + offset, inside && f->runs[next].kept);
                w.kept_some |= inside && f->runs[next].kept;
                w.dropped_some |= inside && !f->runs[next].kept;
                offset += packet.size;
        }
        end_segment(f, &w);
}

/* The bytes between two breaks. Nothing tells whose those before the first PSB are. */
static int filter_part(stream_filter *f, ptd_stream *filtered, size_t begin, size_t limit) {
        const uint8_t *psb;

        while ((psb = memmem(f->data + begin, limit - begin, PTD_PSB, PTD_PSB_SIZE))) {
                size_t end = limit;
                uint8_t *grown;

                begin = psb - f->data;
                if (find_runs(f, begin, &end) < 0)
                        return -ENOMEM;
                PTD_FOREACH(run, f->runs, f->n_runs)
                        run->kept = judge(f, run);
                /* An address grows from three bytes to nine at most. */
                grown = realloc(f->out, f->size + 3 * (end - begin) + 1);
                if (!grown)
                        return -ENOMEM;
                f->out = grown;
                write_runs(f, begin, end);

                if (limit - end > PTD_PSB_SIZE &&
                    ptd_stream_add_break(filtered, f->size, "a packet was damaged") < 0)
                        return -ENOMEM;
                begin = end;
        }
        return 0;
}

static int filter_stream(stream_filter *f, ptd_stream *stream) {
        PTD_AUTO(ptd_stream_clear) ptd_stream filtered = { .wrapped = stream->wrapped };
        size_t begin = 0;

        f->data = stream->packets.data;
        f->size = 0;
        PTD_FOREACH(place, stream->breaks, stream->n_breaks)
                if (filter_part(f, &filtered, PTD_EXCHANGE(begin, place->offset), place->offset) < 0 ||
                    (f->size > 0 && ptd_stream_add_break(&filtered, f->size, place->cause) < 0))
                        return -ENOMEM;
        if (filter_part(f, &filtered, begin, stream->packets.size) < 0)
                return -ENOMEM;

        while (filtered.n_breaks > 0 && filtered.breaks[filtered.n_breaks - 1].offset == f->size)
                free(filtered.breaks[--filtered.n_breaks].cause);
        filtered.packets =
                f->out ? (ptd_blob){ .storage = PTD_BLOB_HEAP, .data = PTD_STEAL(f->out), .size = f->size }
                       : (ptd_blob){ .storage = PTD_BLOB_BORROWED, .data = (const uint8_t *) "" };
        ptd_stream_clear(stream);
        *stream = PTD_EXCHANGE(filtered, (ptd_stream){ 0 });
        return 0;
}

static void stream_filter_clear(stream_filter *f) {
        free(f->runs);
        free(f->out);
        free(f->unclear.entries);
}

int ptd_foreign_remove_packets(const ptd_foreign *foreign, ptd_bundle *bundle) {
        PTD_AUTO(ptd_schedule_clear) ptd_schedule schedule = { 0 };
        PTD_AUTO(ptd_map_clear) ptd_map own_pids = { 0 };

        if (foreign->times.count == 0)
                return 0;
        PTD_FOREACH(process, bundle->processes, bundle->n_processes)
                if (!ptd_map_ensure(&own_pids, process->pid))
                        return -ENOMEM;
        if (ptd_schedule_init(&schedule, bundle) < 0)
                return -ENOMEM;

        /* Only the lanes are used from here on, so the pauses may grow. */
        for (size_t i = 0; i < bundle->n_cpus; i++) {
                PTD_AUTO(stream_filter_clear)
                stream_filter f = { .foreign = foreign,
                                    .bundle = bundle,
                                    .own_pids = &own_pids,
                                    .timing = ptd_timing_of(bundle, 0),
                                    .lane = &schedule.lanes[i] };

                if (filter_stream(&f, &bundle->cpus[i].stream) < 0 ||
                    ptd_pauses_export(&f.unclear, bundle) < 0)
                        return -ENOMEM;
        }
        return 0;
}
