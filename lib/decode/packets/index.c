#include "lib/decode/packets/index.h"

#include "lib/format/packet.h"

static int compare_breaks(const void *a, const void *b) {
        return PTD_COMPARE(((const ptd_break *) a)->offset, ((const ptd_break *) b)->offset);
}

int ptd_index_init(ptd_index *index, const ptd_stream *stream, const ptd_timing *timing) {
        *index = (ptd_index){ .stream = stream, .timing = timing, .complete = stream->packets.size == 0 };

        PTD_FOREACH(source, stream->breaks, stream->n_breaks) {
                if (source->offset == 0 || source->offset > stream->packets.size)
                        continue;

                ptd_break *copy = PTD_APPEND(index->breaks, index->n_breaks);
                if (!copy)
                        return -ENOMEM;
                *copy = *source;
        }
        PTD_SORT(index->breaks, index->n_breaks, compare_breaks);
        return 0;
}

void ptd_index_clear(ptd_index *index) {
        free(index->segments);
        free(index->breaks);
        *index = (ptd_index){};
}

static uint64_t header_time_ns(const ptd_index *index, const ptd_header *header) {
        if (!header->has_tsc)
                return 0;
        return ptd_timing_ns(index->timing, ptd_timing_whole_tsc(index->timing, header->tsc));
}

/* The last PSB in a range, or NULL. One with a broken header does not count. */
static const uint8_t *find_psb(ptd_index *index, const uint8_t *begin, const uint8_t *end) {
        const uint8_t *psb = end;
        ptd_header header;

        if (index->searched.begin == begin && index->searched.end == end)
                return index->searched.psb;
        do
                psb = ptd_find_last_psb(begin, psb);
        while (psb && ptd_header_read(psb, end, &header) < 0);

        index->searched.begin = begin;
        index->searched.end = end;
        return index->searched.psb = psb;
}

/* Looks for the start of a segment whose end is known. */
static bool find_start(ptd_index *index, size_t begin, ptd_segment *segment) {
        const uint8_t *data = index->stream->packets.data, *older;
        const uint8_t *psb = find_psb(index, data + begin, data + segment->end);
        ptd_header header;
        uint64_t time_ns;

        if (!psb || ptd_header_read(psb, data + segment->end, &header) < 0)
                return false;

        older = find_psb(index, data + begin, psb);
        if (older && header.has_tsc &&
            ptd_clock_carry(index->timing, older, psb, data + segment->readable_end,
                            &segment->carried_clock))
                time_ns = ptd_timing_ns(index->timing, segment->carried_clock.reading);
        else
                time_ns = header_time_ns(index, &header);
        segment->offset = psb - data;
        segment->from_ns = time_ns != 0 ? PTD_MIN(time_ns, segment->until_ns) : segment->until_ns;
        return true;
}

static int add_older_segment(ptd_index *index) {
        size_t size = index->stream->packets.size;
        ptd_segment segment = { .end = size, .readable_end = size, .until_ns = PTD_NEVER }, *added;

        if (index->n_segments > 0) {
                const ptd_segment *newer = &index->segments[index->n_segments - 1];

                segment.end = newer->offset;
                segment.readable_end = newer->readable_end;
                segment.until_ns = newer->from_ns;
        }

        for (;;) {
                const ptd_break *last = index->n_breaks > 0 ? &index->breaks[index->n_breaks - 1] : NULL;

                if (find_start(index, last ? last->offset : 0, &segment))
                        break;
                if (!last) {
                        index->complete = true;
                        return 0;
                }
                segment.end = segment.readable_end = last->offset;
                segment.break_cause = last->cause ? last->cause : "the recording was interrupted";
                index->n_breaks--;
        }

        added = PTD_APPEND(index->segments, index->n_segments);
        if (!added)
                return -ENOMEM;
        *added = segment;
        return 0;
}

int ptd_index_reach(ptd_index *index, size_t number) {
        while (index->n_segments <= number && !index->complete) {
                int r = add_older_segment(index);

                if (r < 0)
                        return r;
        }
        return number < index->n_segments;
}

/* How many of the known segments begin after a time. */
static size_t count_later(const ptd_index *index, uint64_t time_ns) {
        return PTD_BISECT(i, 0, index->n_segments, index->segments[i].from_ns > time_ns);
}

int ptd_index_range(ptd_index *index, uint64_t from_ns, uint64_t until_ns, size_t *ret_newest,
                    size_t *ret_end) {
        while (!index->complete &&
               (index->n_segments == 0 || index->segments[index->n_segments - 1].from_ns >= from_ns)) {
                int r = add_older_segment(index);

                if (r < 0)
                        return r;
        }

        size_t end = from_ns > 0 ? count_later(index, from_ns - 1) + 1 : index->n_segments;
        *ret_newest = count_later(index, until_ns);
        *ret_end = PTD_MIN(end, index->n_segments);
        return 0;
}

ptd_stream_head ptd_index_head(const ptd_index *index) {
        const ptd_blob *packets = &index->stream->packets;
        ptd_stream_head head = {};
        const uint8_t *p = packets->data, *end;
        ptd_header header;

        if (packets->size == 0)
                return head;

        end = p + packets->size;
        while (p < end && *p == 0)
                p += ptd_packet_read(p, end).size;

        for (const uint8_t *psb = p; psb < end; psb += 2) {
                psb = memmem(psb, end - psb, PTD_PSB, PTD_PSB_SIZE);
                if (!psb)
                        break;
                if (ptd_header_read(psb, end, &header) == 0)
                        return (ptd_stream_head){
                                .has_psb = true,
                                .cut = psb != p,
                                .time_ns = header_time_ns(index, &header),
                        };
        }
        head.cut = p < end;
        return head;
}
