#include "lib/decode/timeline/timeline.h"

#include "lib/decode/timeline/model.h"
#include "lib/decode/timeline/annotations.h"

static int enter_stay(ptd_thread *thread, size_t number) {
        ptd_timeline *t = &thread->timeline;
        const ptd_stay *stay = t->stays[number];
        ptd_track *track = stay->track;
        size_t newest = 0, end = 0;

        if (ptd_notes_begin_stay(thread, number) < 0)
                return -ENOMEM;

        if (track->exclusive && stay == track->stays) {
                if (ptd_index_reach(&track->index, 0) < 0)
                        return -ENOMEM;
                end = track->index.n_segments;
        } else if (!track->untimed &&
                   ptd_index_range(&track->index, stay->until_ns, stay->until_ns, &newest, &end) < 0)
                return -ENOMEM;

        t->next_segment = newest < end ? newest : PTD_NO_SEGMENT;
        t->in_stay = true;
        return 0;
}

static int add_older_piece(ptd_thread *thread) {
        ptd_timeline *t = &thread->timeline;
        size_t number = t->n_stays - 1 - t->stays_passed;
        const ptd_stay *stay = t->stays[number];
        ptd_index *index = &stay->track->index;
        ptd_piece piece = { .stay = stay }, *added;
        int r, has_older = 0;

        if (!t->in_stay && enter_stay(thread, number) < 0)
                return -ENOMEM;

        piece.segment = t->next_segment;
        if (piece.segment != PTD_NO_SEGMENT &&
            (index->segments[piece.segment].from_ns >= stay->from_ns || stay->track->exclusive))
                has_older = ptd_index_reach(index, piece.segment + 1);
        if (has_older < 0)
                return has_older;

        r = ptd_track_check_clock(thread->trace, stay->track, piece.segment);
        if (r == 0)
                r = ptd_notes_give(thread, &piece, !has_older);
        if (r < 0)
                return r;

        if (piece.segment != PTD_NO_SEGMENT || piece.first_note < piece.end_note) {
                if (t->n_pieces >> PTD_PIECE_BITS)
                        return -EFBIG;
                added = PTD_APPEND(t->pieces, t->n_pieces);
                if (!added)
                        return -ENOMEM;
                *added = piece;
        }

        t->next_segment++;
        t->in_stay = has_older;
        t->stays_passed += !has_older;
        return 0;
}

int ptd_timeline_reach(ptd_thread *thread, size_t number) {
        ptd_timeline *t = &thread->timeline;

        while (t->n_pieces <= number && t->stays_passed < t->n_stays) {
                int r = add_older_piece(thread);

                if (r < 0)
                        return r;
        }
        return number < t->n_pieces;
}

void ptd_timeline_clear(ptd_timeline *timeline) {
        free(timeline->stays);
        free(timeline->pieces);
        free(timeline->notes);
        free(timeline->waiting);
        *timeline = (ptd_timeline){};
}

void ptd_piece_bounds(const ptd_piece *piece, uint64_t *ret_from_ns, uint64_t *ret_until_ns) {
        const ptd_stay *stay = piece->stay;

        *ret_from_ns = stay->from_ns;
        *ret_until_ns = stay->until_ns;
        if (stay->track->untimed)
                *ret_from_ns = *ret_until_ns = 0;
        else if (piece->segment != PTD_NO_SEGMENT) {
                const ptd_segment *segment = &stay->track->index.segments[piece->segment];

                *ret_from_ns = PTD_MAX(stay->from_ns, segment->from_ns);
                *ret_until_ns = PTD_MIN(stay->until_ns, segment->until_ns);
        }
}
