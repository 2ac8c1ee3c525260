#include "lib/decode/flow/decoded.h"

void ptd_decoded_clear(ptd_decoded_segment *decoded) {
        ptd_path_clear(&decoded->path);
        ptd_sections_clear(&decoded->sections);
        free(decoded->spans);
        free(decoded->ticks);
        *decoded = (ptd_decoded_segment){};
}

size_t ptd_decoded_memory_bytes(const ptd_decoded_segment *decoded) {
        return decoded->path.steps_capacity * sizeof(ptd_path_step) +
               decoded->path.calls_capacity * sizeof(ptd_paired_call) + decoded->n_spans * sizeof(ptd_span) +
               decoded->ticks_capacity * sizeof(ptd_tick) +
               decoded->path.passages_capacity * sizeof(uint64_t);
}

/* The engine has placed those among the instructions. */
static void place_ticks_between_spans(ptd_decoded_segment *out) {
        uint32_t tick = 0;

        PTD_FOREACH(span, out->spans, out->n_spans) {
                for (; tick < span->first_tick; tick++)
                        out->ticks[tick].position = span->position;
                tick = PTD_MAX(tick, span->end_tick);
        }
        for (; tick < out->n_ticks; tick++)
                out->ticks[tick].position = out->path.position;
}

static int take_ticks(ptd_decoded_segment *out, const ptd_parsed_segment *parsed) {
        if (parsed->n_ticks >= out->ticks_capacity) {
                free(out->ticks);
                out->ticks = malloc((parsed->n_ticks + 16) * sizeof(*out->ticks));
                out->ticks_capacity = out->ticks ? parsed->n_ticks + 16 : 0;
                if (!out->ticks)
                        return -ENOMEM;
        }
        memcpy(out->ticks, parsed->ticks, parsed->n_ticks * sizeof(*out->ticks));
        out->n_ticks = parsed->n_ticks;
        return 0;
}

static void close_envelopes(ptd_decoded_segment *out) {
        uint32_t first = UINT32_MAX;

        for (size_t i = out->n_spans; i-- > 0;) {
                ptd_span *span = &out->spans[i];

                if (span->slices.first < span->slices.end)
                        first = PTD_MIN(first, span->slices.first);
                span->envelope.first = first;
        }
}

int ptd_decoded_finish(ptd_decoded_segment *decoded, const ptd_parsed_segment *parsed) {
        if (take_ticks(decoded, parsed) < 0)
                return -ENOMEM;
        if (decoded->path.keep) {
                place_ticks_between_spans(decoded);
                close_envelopes(decoded);
        }
        return 0;
}
