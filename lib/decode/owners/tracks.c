/* Turns a bundle's streams into tracks. */
#include "lib/decode/timeline/model.h"
#include "lib/format/packet.h"

typedef struct switch_list {
        ptd_switch *records;
        size_t count;
} switch_list;

static int add_track(ptd_trace *trace, const ptd_stream *stream, const ptd_cpu *cpu, ptd_track **ret) {
        ptd_track *track = &trace->tracks[trace->n_tracks++];

        if (ptd_index_init(&track->index, stream, &trace->timing) < 0)
                return -ENOMEM;
        track->cpu = cpu;
        track->checked_segments = SIZE_MAX;
        track->head = ptd_index_head(&track->index);
        track->untimed =
                trace->timing.conversion.mult == 0 || (track->head.has_psb && track->head.time_ns == 0);
        trace->trace_bytes += stream->packets.size;
        *ret = track;
        return 0;
}

static int give_whole_track(ptd_track *track, ptd_thread *thread) {
        ptd_stay *stay = PTD_APPEND(track->stays, track->n_stays);

        if (!stay)
                return -ENOMEM;
        *stay = (ptd_stay){ .until_ns = PTD_NEVER, .thread = thread, .track = track };
        track->exclusive = true;
        return 0;
}

static bool has_one_owner(const ptd_track *track) {
        PTD_FOREACH(stay, track->stays, track->n_stays)
                if (stay->thread != track->stays[0].thread || stay->uncertain)
                        return false;
        return track->n_stays > 0;
}

static int has_mtc(ptd_track *track) {
        ptd_index *index = &track->index;
        const uint8_t *data = index->stream->packets.data;
        ptd_header header;
        int r = ptd_index_reach(index, 0);

        if (r <= 0 || index->timing->tsc_per_ctc == 0)
                return r < 0 ? r : 0;
        return ptd_header_read(data + index->segments[0].offset, data + index->segments[0].end, &header) ==
                       0 &&
               header.has_tma;
}

static int lay_cpu_track(ptd_trace *trace, const ptd_cpu *cpu, const switch_list *switches) {
        ptd_track *track;

        if (add_track(trace, &cpu->stream, cpu, &track) < 0)
                return -ENOMEM;
        if (trace->bundle->kernel)
                return give_whole_track(track, ptd_trace_find_thread(trace, (int64_t) cpu->id));

        if (ptd_track_read_switches(track, trace, switches->records, switches->count) < 0)
                return -ENOMEM;
        trace->switches_known_from_ns = PTD_MAX(trace->switches_known_from_ns, track->known_from_ns);
        return 0;
}

static int lay_cpu_tracks(ptd_trace *trace, switch_list *lists) {
        const ptd_bundle *bundle = trace->bundle;
        uint64_t last_switch_ns = 0;
        int r = 0;

        for (size_t i = 0; i < bundle->n_cpus; i++) {
                r = ptd_switches_parse(&bundle->cpus[i].switches, &lists[i].records, &lists[i].count);
                if (r < 0)
                        return r;
                if (lists[i].count > 0)
                        last_switch_ns =
                                PTD_MAX(last_switch_ns, lists[i].records[lists[i].count - 1].time_ns);
        }

        trace->timing = ptd_timing_of(bundle, last_switch_ns);
        for (size_t i = 0; r == 0 && i < bundle->n_cpus; i++)
                r = lay_cpu_track(trace, &bundle->cpus[i], &lists[i]);
        return r;
}

static int lay_thread_tracks(ptd_trace *trace) {
        PTD_FOREACH(thread, trace->threads, trace->n_threads) {
                ptd_track *track;

                if ((ptd_blob_present(&thread->task->stream.packets) || thread->task->attached_ns != 0) &&
                    (add_track(trace, &thread->task->stream, NULL, &track) < 0 ||
                     give_whole_track(track, thread) < 0))
                        return -ENOMEM;
        }
        return 0;
}

static int hand_out_stays(ptd_trace *trace) {
        PTD_FOREACH(track, trace->tracks, trace->n_tracks)
                PTD_FOREACH(stay, track->stays, track->n_stays) {
                        ptd_stay **entry;

                        if (!stay->thread)
                                continue;
                        entry = PTD_APPEND(stay->thread->timeline.stays, stay->thread->timeline.n_stays);
                        if (!entry)
                                return -ENOMEM;
                        *entry = stay;
                }

        PTD_FOREACH(thread, trace->threads, trace->n_threads)
                ptd_stays_order(thread->timeline.stays, thread->timeline.n_stays);

        return 0;
}

/* Makes up for a clock that is missing, coarse or has jumped back. */
static int mend_cpu_track(ptd_trace *trace, ptd_track *track) {
        ptd_stay *first = track->stays;
        bool one_owner = has_one_owner(track);
        int r;

        /* No time is needed if one thread ran here, and nowhere else between. */
        if (track->untimed) {
                track->exclusive = one_owner && first->visit == first[track->n_stays - 1].visit;
                return 0;
        }

        if (track->repeated_until_ns != 0) {
                if (!one_owner || !first->thread || first->thread->timeline.n_stays != track->n_stays)
                        return ptd_track_doubt_repeats(trace, track);
                first->from_ns = 0;
                first->until_ns = PTD_NEVER;
                first->thread->timeline.stays[0] = first;
                track->n_stays = first->thread->timeline.n_stays = 1;
                track->exclusive = true;
                return 0;
        }

        if (one_owner || track->n_stays == 0)
                return 0;

        track->checked_segments = 0;
        r = has_mtc(track);
        return r == 0 ? ptd_track_tighten(trace, track) : PTD_MIN(r, 0);
}

static void link_owners(ptd_track *track) {
        for (size_t i = track->n_stays; i-- > 0;) {
                ptd_stay *stay = &track->stays[i];
                bool goes_on = i + 1 < track->n_stays && stay[1].thread == stay->thread &&
                               stay[1].visit == stay->visit && !stay[1].uncertain && !stay->uncertain;

                stay->next_owner = goes_on ? stay[1].next_owner : i + 1;
        }
}

int ptd_trace_lay_tracks(ptd_trace *trace) {
        const ptd_bundle *bundle = trace->bundle;
        PTD_AUTO(ptd_freep) switch_list *lists = calloc(bundle->n_cpus + 1, sizeof(*lists));
        int r;

        trace->tracks = calloc(bundle->n_cpus + trace->n_threads + 1, sizeof(*trace->tracks));
        if (!lists || !trace->tracks)
                return -ENOMEM;
        if (bundle->type != PTD_BUNDLE_INTEL_PT)
                return 0;

        r = lay_cpu_tracks(trace, lists);
        for (size_t i = 0; i < bundle->n_cpus; i++)
                free(lists[i].records);
        if (r == 0 && bundle->n_cpus == 0)
                r = lay_thread_tracks(trace);
        if (r == 0)
                r = hand_out_stays(trace);
        for (size_t i = 0; r == 0 && i < bundle->n_cpus && !bundle->kernel; i++)
                r = mend_cpu_track(trace, &trace->tracks[i]);
        PTD_FOREACH(track, trace->tracks, trace->n_tracks)
                link_owners(track);
        return r;
}
