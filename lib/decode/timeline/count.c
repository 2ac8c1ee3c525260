/* Decodes every segment once, on all jobs, and keeps nothing but sums. */
#include "lib/decode/owners/refine.h"
#include "lib/decode/timeline/model.h"
#include "lib/decode/timeline/scan.h"

/* Less trace than this is not worth another job. */
#define SHARE_BYTES (16 * PTD_KIB)

typedef struct tally {
        ptd_trace *trace;
        pthread_mutex_t lock;
        size_t track, segment; /* the next to hand out */
        uint64_t done, done_bytes;
        uint64_t *last_seen; /* for each thread, the value of done when a segment last held it */
        ptd_trace_stats stats;
        ptd_thread_stats *threads;
        bool unchecked_jump; /* so the counts of older segments may be wrong */
        int result;
} tally;

typedef struct count_job {
        ptd_pool_job job;
        tally *tally;
} count_job;

static void count_mark(ptd_thread_stats *stats, unsigned kind, unsigned code) {
        if (kind == PTD_ITEM_EVENT)
                stats->events[code]++;
        else
                stats->faults[code]++;
}

static uint64_t tick_time_ns(const ptd_track *track, const ptd_time_slice *slice, const ptd_segment *segment,
                             const ptd_decoded_segment *decoded, size_t tick) {
        uint64_t from_ns = PTD_MAX(slice->from_ns, segment->from_ns);
        uint64_t until_ns = PTD_MIN(slice->until_ns, segment->until_ns);
        uint64_t time_ns = ptd_timing_ns(track->index.timing, decoded->ticks[tick].tsc);

        return PTD_MIN(PTD_MAX(time_ns, from_ns), until_ns);
}

static void count_run(ptd_thread_stats *stats, const ptd_track *track, const ptd_time_slice *slice,
                      const ptd_segment *segment, const ptd_decoded_segment *decoded, const ptd_span *span) {
        uint64_t first_ns, last_ns;

        stats->instructions += span->count;
        stats->events[PTD_EVENT_CLOCK_TICK] += span->end_tick - span->first_tick;
        if (track->untimed || span->first_tick == 0 || segment->from_ns == PTD_NEVER)
                return;

        first_ns = tick_time_ns(track, slice, segment, decoded, span->first_tick - 1);
        last_ns =
                tick_time_ns(track, slice, segment, decoded, PTD_MIN(span->end_tick, decoded->n_ticks - 1));
        if (stats->first_ns == 0 || first_ns < stats->first_ns)
                stats->first_ns = first_ns;
        stats->last_ns = PTD_MAX(stats->last_ns, last_ns);
}

/* Called with the lock held. */
static void count_segment(tally *c, const ptd_track *track, const ptd_segment *segment,
                          const ptd_decoded_segment *decoded) {
        const ptd_trace_options *options = &c->trace->options;

        c->done++;
        c->done_bytes += segment->end - segment->offset;
        c->unchecked_jump |= decoded->clock_in_doubt && track->checked_segments < track->index.n_segments;
        c->stats.fallback_blocks += decoded->fell_back;
        c->stats.unattributed_stretches += decoded->unattributed_stretches;
        c->stats.unattributed_bytes += decoded->unattributed_bytes;
        c->stats.foreign_bytes += decoded->foreign_bytes;
        c->stats.undecoded_bytes += decoded->undecoded_bytes;

        PTD_FOREACH(span, decoded->spans, decoded->n_spans)
                for (uint32_t i = span->slices.first; i < span->slices.end; i++) {
                        const ptd_time_slice *slice = &track->lane->slices[i];
                        size_t thread;

                        if (!slice->thread)
                                continue;
                        thread = slice->thread - c->trace->tracks.schedule.threads;
                        c->threads[thread].trace_bytes += span->bytes;
                        c->threads[thread].psb_blocks +=
                                PTD_EXCHANGE(c->last_seen[thread], c->done) != c->done;
                        if (span->kind == PTD_ITEM_INSTRUCTION)
                                count_run(&c->threads[thread], track, slice, segment, decoded, span);
                        else
                                count_mark(&c->threads[thread], span->kind, span->code);
                }

        if (options->progress)
                options->progress(c->done_bytes, c->trace->tracks.trace_bytes, options->userdata);
}

/* Called with the lock held. Each is found only now, so that its job has it in the cache. */
static const ptd_track *next_segment(tally *c, ptd_segment *ret) {
        for (; c->result == 0 && c->track < c->trace->tracks.count; c->track++, c->segment = 0) {
                ptd_track *track = &c->trace->tracks.items[c->track];
                int r = ptd_index_reach(&track->index, c->segment);

                if (r > 0) {
                        *ret = track->index.segments[c->segment++];
                        return track;
                }
                c->result = r;
        }
        return NULL;
}

static void count_share(tally *c, unsigned worker_number) {
        ptd_decoder *decoder = ptd_jobs_decoder(&c->trace->jobs, worker_number);
        PTD_AUTO(ptd_decoded_clear) ptd_decoded_segment decoded = {};
        const ptd_track *track;
        ptd_segment segment;

        pthread_mutex_lock(&c->lock);
        while ((track = next_segment(c, &segment))) {
                int r;

                pthread_mutex_unlock(&c->lock);
                r = decoder ? ptd_segment_decode(decoder, track, &segment, &decoded) : -ENOMEM;
                pthread_mutex_lock(&c->lock);
                if (r < 0)
                        c->result = r;
                else
                        count_segment(c, track, &segment, &decoded);
        }
        pthread_mutex_unlock(&c->lock);
}

static void run_job(ptd_pool_job *job, unsigned worker_number) {
        count_share(((count_job *) job)->tally, worker_number);
}

static int count_segments(tally *c) {
        ptd_trace *trace = c->trace;
        PTD_AUTO(ptd_freep) count_job *jobs = calloc(trace->options.jobs, sizeof(*jobs));
        size_t n_jobs = PTD_MIN(trace->options.jobs, trace->tracks.trace_bytes / SHARE_BYTES + 1);

        if (!jobs)
                return -ENOMEM;
        for (size_t i = 1; i < n_jobs; i++) {
                jobs[i] = (count_job){ .job.run = run_job, .tally = c };
                ptd_pool_submit(&trace->jobs.pool, &jobs[i].job);
        }
        count_share(c, 0);
        for (size_t i = 1; i < n_jobs; i++)
                ptd_pool_wait(&trace->jobs.pool, &jobs[i].job);

        /* Not all bytes lie in a segment. */
        if (trace->options.progress && c->done_bytes < trace->tracks.trace_bytes)
                trace->options.progress(trace->tracks.trace_bytes, trace->tracks.trace_bytes,
                                        trace->options.userdata);
        PTD_FOREACH(track, trace->tracks.items, trace->tracks.count)
                c->stats.memory_bytes += track->index.n_segments * sizeof(ptd_segment) +
                                         track->lane->n_slices * sizeof(ptd_time_slice);
        return c->result;
}

static int count_annotations(tally *c, ptd_thread *thread, ptd_thread_stats *stats) {
        const ptd_timeline *timeline = &thread->timeline;
        int r = ptd_timeline_reach(&thread->timeline, SIZE_MAX);

        if (r < 0)
                return r;
        PTD_FOREACH(annotation, timeline->annotations.items, timeline->annotations.count)
                count_mark(stats, annotation->kind, annotation->code);

        PTD_FOREACH(item, thread->samples.items, thread->samples.count) {
                if (item->kind == PTD_ITEM_SAMPLE)
                        stats->samples++;
                else
                        stats->events[item->event]++;
                stats->first_ns = stats->first_ns ?: item->time_ns;
                stats->last_ns = item->time_ns;
        }

        stats->executions = timeline->n_slices;
        if (timeline->n_slices == 1) {
                const ptd_track *track = ptd_tracks_of(timeline->tracks, timeline->thread->slices[0]);

                if (track->exclusive) {
                        stats->trace_bytes = track->index.stream->packets.size;
                        stats->psb_blocks = track->index.n_segments;
                }
        }
        c->stats.memory_bytes += timeline->n_chunks * sizeof(ptd_chunk) +
                                 timeline->annotations.count * sizeof(ptd_annotation);
        return 0;
}

static int count_afresh(tally *c, ptd_trace *trace, ptd_thread_stats *threads) {
        PTD_AUTO(ptd_freep) uint64_t *last_seen = calloc(trace->n_threads + 1, sizeof(*last_seen));

        *c = (tally){
                .trace = trace, .lock = PTHREAD_MUTEX_INITIALIZER, .last_seen = last_seen, .threads = threads
        };
        for (size_t i = 0; i < trace->n_threads; i++)
                threads[i] = (ptd_thread_stats){};
        return last_seen ? count_segments(c) : -ENOMEM;
}

/* The clock is checked only if counting meets a jump, which saves parsing everything. */
static int count_with_checked_clocks(tally *c, ptd_trace *trace, ptd_thread_stats *threads) {
        int r = count_afresh(c, trace, threads);

        for (size_t i = 0; r == 0 && i < trace->tracks.count; i++)
                if (c->unchecked_jump)
                        r = ptd_track_check_clock(&trace->tracks, &trace->tracks.items[i], SIZE_MAX);
                else
                        trace->tracks.items[i].checked_segments = SIZE_MAX;
        return r == 0 && c->unchecked_jump ? count_afresh(c, trace, threads) : r;
}

int ptd_trace_count(ptd_trace *trace, ptd_trace_stats *ret, ptd_thread_stats *ret_threads, ptd_error *err) {
        tally c;
        int r = count_with_checked_clocks(&c, trace, ret_threads);

        for (size_t i = 0; r == 0 && i < trace->n_threads; i++)
                r = count_annotations(&c, &trace->threads[i], &ret_threads[i]);
        if (r < 0)
                return ptd_trace_explain(r, err);

        c.stats.trace_bytes = trace->tracks.trace_bytes;
        c.stats.psb_blocks = c.done;
        c.stats.memory_bytes += ptd_graph_memory_bytes(&trace->engines.graph);
        c.stats.clock_resolution_ns =
                trace->bundle->type == PTD_BUNDLE_INTEL_PT ? ptd_trace_clock_resolution_ns(trace) : 0;
        *ret = c.stats;
        return 0;
}
