#include "lib/decode/path.h"

int ptd_path_reset(ptd_path *path, size_t n_decisions) {
        path->position = path->n_steps = 0;
        if (!path->keep || n_decisions < path->positions_capacity)
                return 0;

        free(path->positions);
        path->positions_capacity = n_decisions + n_decisions / 4 + 1;
        path->positions = malloc(path->positions_capacity * sizeof(*path->positions));
        if (!path->positions) {
                path->positions_capacity = 0;
                return -ENOMEM;
        }
        return 0;
}

void ptd_path_clear(ptd_path *path) {
        free(path->steps);
        free(path->positions);
        *path = (ptd_path){};
}

int ptd_path_reserve(ptd_path *path, size_t n_steps) {
        size_t capacity = path->n_steps + n_steps;
        ptd_step *steps;

        if (!path->keep)
                return 0;
        if (path->position >> PTD_ORDINAL_BITS)
                return -EFBIG;
        if (capacity <= path->steps_capacity)
                return 0;

        capacity += capacity / 2 + 64;
        steps = reallocarray(path->steps, capacity, sizeof(*steps));
        if (!steps)
                return -ENOMEM;
        path->steps = steps;
        path->steps_capacity = capacity;
        return 0;
}

int ptd_path_add(ptd_path *path, uint64_t bias, uint32_t node, unsigned count) {
        int r = ptd_path_reserve(path, 1);

        if (r < 0)
                return r;
        path->position += count;
        if (path->keep && count > 0)
                path->steps[path->n_steps++] =
                        (ptd_step){ .bias = bias, .node = node, .end = path->position };
        return 0;
}
