#include "lib/analysis/waits/kernel-time.h"

#include "lib/base/map.h"
#include "lib/decode/timeline/scan.h"

/* Fewer say little about shares. */
#define MIN_SAMPLES 8

typedef struct sample_counts {
        uint64_t n_samples, n_in_kernel;
        ptd_map by_call; /* its number plus 1 */
        int32_t commonest;
        uint64_t n_commonest;
} sample_counts;

static void sample_counts_clear(sample_counts *t) {
        ptd_map_clear(&t->by_call);
}

static int count_samples(const ptd_item *items, size_t count, void *userdata) {
        sample_counts *t = userdata;

        PTD_FOREACH(item, items, count) {
                ptd_map_entry *entry;

                t->n_samples += item->kind == PTD_ITEM_SAMPLE;
                if (item->kind != PTD_ITEM_SAMPLE || !item->sample->in_kernel)
                        continue;
                t->n_in_kernel++;
                entry = ptd_map_ensure(&t->by_call, item->sample->system_call + 1);
                if (!entry)
                        return -ENOMEM;
                if (++entry->number > t->n_commonest) {
                        t->n_commonest = entry->number;
                        t->commonest = item->sample->system_call;
                }
        }
        return 0;
}

int ptd_kernel_time_find(const ptd_analysis *analysis, ptd_thread *thread, ptd_window window,
                         ptd_kernel_time *ret, ptd_error *err) {
        const ptd_scan_options options = { .level = PTD_SCAN_CALLS,
                                           .samples = true,
                                           .since_ns = window.since_ns,
                                           .until_ns = window.until_ns };
        PTD_AUTO(sample_counts_clear) sample_counts t = { 0 };
        int r = ptd_thread_scan(thread, &options, count_samples, &t, err);
        uint64_t half = PTD_MAX(t.n_samples / 2, MIN_SAMPLES - 1);

        if (r < 0)
                return r == -ENOMEM ? ptd_error_oom(err) : r;
        *ret = (ptd_kernel_time){
                .time_ns = t.n_in_kernel * analysis->bundle->recording.sample_period_ns,
                .is_most = t.n_in_kernel > half,
                .in_faults = t.n_commonest > half && t.commonest<0, .in_one_call = t.n_commonest> half &&
                             t.commonest >= 0,
                .system_call = t.commonest,
        };
        return 0;
}

ptd_phrase ptd_kernel_time_describe(const ptd_kernel_time *kernel) {
        if (kernel->in_one_call)
                return ptd_phrase_format(", mostly in the kernel, for %s",
                                         ptd_system_call_phrase(kernel->system_call).text);
        if (kernel->in_faults)
                return (ptd_phrase){ ", mostly in the kernel, for page faults or interrupts" };
        return kernel->is_most ? (ptd_phrase){ ", mostly in the kernel" } : (ptd_phrase){ "" };
}

void ptd_kernel_time_json(const ptd_kernel_time *kernel, ptd_json *json) {
        if (kernel->time_ns != 0)
                ptd_json_u64(json, "kernelNs", kernel->time_ns);
        if (kernel->in_one_call)
                ptd_json_string(json, "hotSystemCall", ptd_system_call_phrase(kernel->system_call).text);
}
