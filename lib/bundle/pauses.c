#include "lib/bundle/pauses.h"

#include "lib/base/bisect.h"

static int compare_pauses(const void *a, const void *b) {
        const ptd_pause *x = ((const ptd_ordered_pause *) a)->pause,
                        *y = ((const ptd_ordered_pause *) b)->pause;

        return PTD_COMPARE(x->from_ns, y->from_ns) ?: PTD_COMPARE(x, y);
}

int ptd_pause_index_init(ptd_pause_index *pauses, const ptd_bundle *bundle) {
        uint64_t reach_ns = 0;

        pauses->items = calloc(bundle->n_pauses + 1, sizeof(*pauses->items));
        if (!pauses->items)
                return -ENOMEM;

        PTD_FOREACH(pause, bundle->pauses, bundle->n_pauses)
                pauses->items[pauses->count++] =
                        (ptd_ordered_pause){ .pause = pause, .until_ns = pause->until_ns ?: PTD_NEVER };
        PTD_SORT(pauses->items, pauses->count, compare_pauses);

        PTD_FOREACH(item, pauses->items, pauses->count) {
                reach_ns = PTD_MAX(reach_ns, item->until_ns);
                item->reach_ns = reach_ns;
        }
        return 0;
}

void ptd_pause_index_clear(ptd_pause_index *pauses) {
        free(pauses->items);
        *pauses = (ptd_pause_index){};
}

ptd_pause_index ptd_pause_index_around(const ptd_pause_index *pauses, uint64_t from_ns, uint64_t until_ns) {
        size_t first = PTD_BISECT(i, 0, pauses->count, pauses->items[i].reach_ns < from_ns);
        size_t end = PTD_BISECT(i, first, pauses->count, pauses->items[i].pause->from_ns <= until_ns);

        return (ptd_pause_index){ pauses->items + first, end - first };
}
