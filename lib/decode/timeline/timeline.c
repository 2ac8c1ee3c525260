#include "lib/decode/timeline/timeline.h"

#include "lib/decode/owners/refine.h"

void ptd_timeline_init(ptd_timeline *timeline, ptd_tracks *tracks, const ptd_scheduled_thread *thread) {
        *timeline = (ptd_timeline){
                .tracks = tracks,
                .thread = thread,
                .n_slices = tracks->count > 0 ? thread->n_slices : 0,
                .annotations = { .tracks = tracks, .thread = thread },
        };
}

static int enter_slice(ptd_timeline *t, size_t number) {
        const ptd_time_slice *slice = t->thread->slices[number];
        ptd_track *track = ptd_tracks_of(t->tracks, slice);
        size_t newest = 0, end = 0;

        if (ptd_annotations_begin_slice(&t->annotations, number) < 0)
                return -ENOMEM;

        if (track->exclusive && slice == track->lane->slices) {
                if (ptd_index_reach(&track->index, 0) < 0)
                        return -ENOMEM;
                end = track->index.n_segments;
        } else if (!track->untimed &&
                   ptd_index_range(&track->index, slice->until_ns, slice->until_ns, &newest, &end) < 0)
                return -ENOMEM;

        t->next_segment = newest < end ? newest : PTD_NO_SEGMENT;
        t->in_slice = true;
        return 0;
}

static int add_older_chunk(ptd_timeline *t) {
        size_t number = t->n_slices - 1 - t->slices_passed;
        const ptd_time_slice *slice = t->thread->slices[number];
        ptd_chunk chunk = { .slice = slice, .track = ptd_tracks_of(t->tracks, slice) }, *added;
        ptd_index *index = &chunk.track->index;
        int r, has_older = 0;

        if (!t->in_slice && enter_slice(t, number) < 0)
                return -ENOMEM;

        chunk.segment = t->next_segment;
        if (chunk.segment != PTD_NO_SEGMENT &&
            (index->segments[chunk.segment].from_ns >= slice->from_ns || chunk.track->exclusive))
                has_older = ptd_index_reach(index, chunk.segment + 1);
        if (has_older < 0)
                return has_older;

        r = ptd_track_check_clock(t->tracks, chunk.track, chunk.segment);
        if (r == 0)
                r = ptd_annotations_give(&t->annotations, &chunk, !has_older);
        if (r < 0)
                return r;

        if (chunk.segment != PTD_NO_SEGMENT || chunk.first_annotation < chunk.end_annotation) {
                if (t->n_chunks >> PTD_CHUNK_BITS)
                        return -EFBIG;
                added = PTD_APPEND(t->chunks, t->n_chunks);
                if (!added)
                        return -ENOMEM;
                *added = chunk;
        }

        t->next_segment++;
        t->in_slice = has_older;
        t->slices_passed += !has_older;
        return 0;
}

int ptd_timeline_reach(ptd_timeline *timeline, size_t number) {

        while (timeline->n_chunks <= number && timeline->slices_passed < timeline->n_slices) {
                int r = add_older_chunk(timeline);

                if (r < 0)
                        return r;
        }
        return number < timeline->n_chunks;
}

void ptd_timeline_clear(ptd_timeline *timeline) {

        free(timeline->chunks);
        ptd_annotations_clear(&timeline->annotations);
        *timeline = (ptd_timeline){};
}

void ptd_chunk_bounds(const ptd_chunk *chunk, uint64_t *ret_from_ns, uint64_t *ret_until_ns) {
        const ptd_time_slice *slice = chunk->slice;

        *ret_from_ns = slice->from_ns;
        *ret_until_ns = slice->until_ns;
        if (chunk->track->untimed)
                *ret_from_ns = *ret_until_ns = 0;
        else if (chunk->segment != PTD_NO_SEGMENT) {
                const ptd_segment *segment = &chunk->track->index.segments[chunk->segment];

                *ret_from_ns = PTD_MAX(slice->from_ns, segment->from_ns);
                *ret_until_ns = PTD_MIN(slice->until_ns, segment->until_ns);
        }
}
