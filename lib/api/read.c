#include <ptd/read.h>

#include "lib/base/sized.h"
#include "lib/decode/timeline/scan.h"

/* Small enough to stay in the first-level cache beside the items that it is copied from. */
#define BATCH_ITEMS 128

_Static_assert(sizeof(ptd_item_info) == 64, "callers index arrays of it");

typedef struct item_sink {
        ptd_items_callback callback;
        void *userdata;
} item_sink;

/* Items are copied so that the decoder's own may change. */
static int deliver(const ptd_item *items, size_t count, void *userdata) {
        const item_sink *sink = userdata;
        ptd_item_info batch[BATCH_ITEMS];
        int r = 0;

        for (size_t done = 0; r == 0 && done < count; done += BATCH_ITEMS) {
                size_t n = PTD_MIN(count - done, BATCH_ITEMS);

                for (size_t i = 0; i < n; i++) {
                        const ptd_item *item = items + done + i;

                        batch[i] = (ptd_item_info){
                                .id = item->id,
                                .address = item->address,
                                .target = item->target,
                                .time_ns = item->time_ns,
                                .cause = item->cause,
                                .instructions = item->instructions,
                                .cpu = item->cpu,
                                .kind = item->kind,
                                .flow = item->flow,
                                .event = item->event,
                                .fault = item->fault,
                                .length = item->length,
                                .gap = item->kind != PTD_ITEM_INSTRUCTION && ptd_item_is_gap(item),
                        };
                }
                r = sink->callback(batch, n, sink->userdata);
        }
        return r;
}

int ptd_thread_read(ptd_thread *thread, const ptd_read_options *options, ptd_items_callback callback,
                    void *userdata, ptd_error *err) {
        static const ptd_scan_level levels[] = {
                [PTD_READ_ALL] = PTD_SCAN_ALL,
                [PTD_READ_BRANCHES] = PTD_SCAN_BRANCHES,
                [PTD_READ_CALLS] = PTD_SCAN_CALLS,
        };
        item_sink sink = { callback, userdata };
        ptd_read_options given = { 0 };
        ptd_scan_options scan;
        int r = ptd_sized_read(options, &given, sizeof(given), "ptd_read_options", err);

        if (r < 0)
                return r;
        if ((size_t) given.level >= PTD_ELEMENTS(levels))
                return ptd_error_set(err, -EINVAL, "There is no level %u", (unsigned) given.level);
        scan = (ptd_scan_options){ .level = levels[given.level],
                                   .since_ns = given.since_ns,
                                   .until_ns = given.until_ns };
        return ptd_thread_scan(thread, &scan, deliver, &sink, err);
}

int ptd_thread_read_addresses(ptd_thread *thread, ptd_addresses_callback callback, void *userdata,
                              uint64_t *ret_gaps, ptd_error *err) {
        return ptd_thread_scan_addresses(thread, callback, userdata, ret_gaps, err);
}
