#include "lib/decode/flow/path.h"

void ptd_path_reset(ptd_segment_path *path, ptd_parsed_segment *parsed, uint64_t spare_steps) {
        path->spare_steps = spare_steps;
        path->position = path->n_steps = path->n_calls = path->n_passage_words = 0;
        path->tick = parsed->ticks;
        path->end_tick = parsed->ticks + (path->keep ? parsed->n_ticks : 0);
}

void ptd_path_clear(ptd_segment_path *path) {
        free(path->steps);
        free(path->calls);
        free(path->passages);
        *path = (ptd_segment_path){};
}

static int reserve(void *items_pointer, size_t *capacity, size_t count, size_t item_size) {
        void *items;

        if (count <= *capacity)
                return 0;
        count += count / 2 + 64;
        items = reallocarray(*(void **) items_pointer, count, item_size);
        if (!items)
                return -ENOMEM;
        *(void **) items_pointer = items;
        *capacity = count;
        return 0;
}

int ptd_path_reserve(ptd_segment_path *path, size_t n_steps) {
        if (!path->keep)
                return 0;
        if (path->position >> PTD_ORDINAL_BITS)
                return -EFBIG;
        return reserve(&path->steps, &path->steps_capacity, path->n_steps + n_steps, sizeof(*path->steps));
}

int ptd_path_reserve_calls(ptd_segment_path *path, size_t n_calls) {
        return reserve(&path->calls, &path->calls_capacity, path->n_calls + n_calls, sizeof(*path->calls));
}

ptd_passage *ptd_path_reserve_passage(ptd_segment_path *path) {
        size_t words = path->n_passage_words + ptd_passage_words(PTD_PASSAGE_LIMIT_BYTES);

        if (reserve(&path->passages, &path->passages_capacity, words, sizeof(*path->passages)) < 0)
                return NULL;
        return (ptd_passage *) (path->passages + path->n_passage_words);
}

int ptd_path_add(ptd_segment_path *path, uint64_t bias, uint32_t node, unsigned count) {
        int r = ptd_path_reserve(path, 1);

        if (r < 0)
                return r;
        path->position += count;
        if (path->keep && count > 0)
                path->steps[path->n_steps++] =
                        (ptd_path_step){ .bias = bias, .node = node, .end = path->position };
        return 0;
}

void ptd_path_extend(ptd_segment_path *path) {
        path->position++;
        if (path->keep)
                path->steps[path->n_steps - 1].end++;
}

void ptd_path_place_ticks(ptd_segment_path *path, uint32_t end_decision, size_t count) {
        for (; path->tick < path->end_tick && path->tick->decision < end_decision; path->tick++)
                if (end_decision - path->tick->decision <= count)
                        path->tick->position =
                                path->steps[path->n_steps - (end_decision - path->tick->decision)].end - 1;
}
