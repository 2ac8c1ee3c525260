#include "lib/decode/timeline/samples.h"

#include "lib/base/bisect.h"

/* A tid alone may have been used by several processes in turn. */
static uint64_t thread_key(const ptd_sample *sample) {
        return (uint64_t) (uint32_t) sample->pid << 32 | (uint32_t) sample->tid;
}

static int compare_samples(const void *left, const void *right) {
        const ptd_sample *a = left, *b = right;

        return PTD_COMPARE(thread_key(a), thread_key(b)) ?: PTD_COMPARE(a->time_ns, b->time_ns);
}

int ptd_sample_index_init(ptd_sample_index *index, const ptd_bundle *bundle) {
        PTD_FOREACH(cpu, bundle->cpus, bundle->type == PTD_BUNDLE_SAMPLE ? bundle->n_cpus : 0) {
                ptd_sample sample;

                for (size_t offset = 0; ptd_samples_next(&cpu->samples, &offset, &sample);) {
                        ptd_sample *copy = PTD_APPEND(index->records, index->count);

                        if (!copy)
                                return -ENOMEM;
                        *copy = sample;
                }
        }
        PTD_SORT(index->records, index->count, compare_samples);

        index->items = calloc(index->count + 1, sizeof(*index->items));
        if (!index->items)
                return -ENOMEM;
        for (size_t i = 0; i < index->count; i++) {
                const ptd_sample *sample = &index->records[i];
                bool first = i == 0 || thread_key(sample - 1) != thread_key(sample);

                index->items[i] = (ptd_item){
                        .id = first ? 1 : index->items[i - 1].id + 1,
                        .address = sample->address,
                        .time_ns = sample->time_ns,
                        .sample = sample,
                        .cpu = -1,
                        .kind = PTD_ITEM_SAMPLE,
                };
        }
        return 0;
}

void ptd_sample_index_clear(ptd_sample_index *index) {
        free(index->records);
        free(index->items);
        *index = (ptd_sample_index){ 0 };
}

ptd_sample_list ptd_sample_index_find(const ptd_sample_index *index, int32_t pid, int32_t tid) {
        uint64_t key = thread_key(&(ptd_sample){ .pid = pid, .tid = tid });
        size_t first = PTD_BISECT(i, 0, index->count, thread_key(&index->records[i]) < key);
        size_t end = PTD_BISECT(i, first, index->count, thread_key(&index->records[i]) == key);

        return (ptd_sample_list){ index->items + first, end - first };
}

ptd_sample_list ptd_sample_list_between(ptd_sample_list list, uint64_t since_ns, uint64_t until_ns) {
        size_t first = PTD_BISECT(i, 0, list.count, list.items[i].time_ns < since_ns);
        size_t end = PTD_BISECT(i, first, list.count, until_ns == 0 || list.items[i].time_ns <= until_ns);

        return (ptd_sample_list){ list.items + first, end - first };
}
