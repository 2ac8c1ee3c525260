/* The fast walker against libipt: both must give the same items for any code and any packets.
 *
 * An input is a byte of flags, CODE_BYTES of code that lies at CODE_ADDRESS, and then the packets. */
#include <inttypes.h>

#include "lib/decode/timeline/scan.h"
#include "lib/format/records.h"
#include "tests/fuzz/fuzz.h"

#define CODE_ADDRESS 0x401000
#define CODE_BYTES 255
#define FLAG_PER_CPU 1
#define FLAG_OLD_CPU 2 /* one with errata */

typedef struct timeline {
        ptd_item *items;
        size_t count;
} timeline;

static ptd_blob borrow(const uint8_t *data, size_t size) {
        return (ptd_blob){ .storage = PTD_BLOB_BORROWED, .data = data, .size = size };
}

static void add_cpu(ptd_bundle *bundle, ptd_blob packets) {
        ptd_cpu *cpu = PTD_APPEND(bundle->cpus, bundle->n_cpus);
        ptd_switch switches[16];

        /* Threads 1, 2 and a stranger take turns. */
        for (size_t i = 0; i < PTD_ELEMENTS(switches); i++) {
                int32_t tid = 1 + i / 2 % 3;

                switches[i] = (ptd_switch){ .time_ns = 0x4000 * ((i + 1) / 2) + i,
                                            .pid = tid < 3 ? 1 : 3,
                                            .tid = tid,
                                            .out = i % 2 };
        }
        cpu->stream.packets = packets;
        if (ptd_switches_encode(switches, PTD_ELEMENTS(switches), &cpu->switches) < 0)
                abort();
}

static ptd_trace *open_trace(const uint8_t *data, size_t size, ptd_engine engine) {
        ptd_trace_options options = {
                .size = sizeof(options), .engine = engine, .jobs = 1, .loop_threshold = 64, .run_limit = 256
        };
        ptd_blob packets = borrow(data + 1 + CODE_BYTES, size - 1 - CODE_BYTES);
        ptd_bundle *bundle = ptd_bundle_new();
        ptd_process *process = PTD_APPEND(bundle->processes, bundle->n_processes);
        ptd_trace *trace = NULL;

        bundle->cpu_info.vendor = strdup("GenuineIntel");
        bundle->cpu_info.family = 6;
        bundle->cpu_info.model = data[0] & FLAG_OLD_CPU ? 0x4e : 0x8f;
        bundle->conversion.mult = 1;
        bundle->timing.mtc_period = 3;
        bundle->timing.tsc_ctc_numerator = 200;
        bundle->timing.tsc_ctc_denominator = 2;
        bundle->timing.nominal_ratio = 24;
        *PTD_APPEND(bundle->files, bundle->n_files) =
                (ptd_file){ .system_path = strdup("code"), .content = borrow(data + 1, CODE_BYTES) };

        process->pid = 1;
        *PTD_APPEND(process->mappings, process->n_mappings) =
                (ptd_mapping){ .start = CODE_ADDRESS, .end = CODE_ADDRESS + CODE_BYTES };
        ptd_process_sort_mappings(process);
        PTD_APPEND(process->tasks, process->n_tasks)->tid = 1;
        if (data[0] & FLAG_PER_CPU) {
                PTD_APPEND(process->tasks, process->n_tasks)->tid = 2;
                add_cpu(bundle, packets);
        } else
                process->tasks->stream.packets = packets;

        if (ptd_trace_new(bundle, &options, &trace, NULL) < 0)
                abort();
        return trace;
}

static int collect(const ptd_item *items, size_t count, void *userdata) {
        timeline *t = userdata;

        PTD_FOREACH(item, items, count)
                *PTD_APPEND(t->items, t->count) = *item;
        return 0;
}

static bool same_item(const ptd_item *a, const ptd_item *b) {
        return a->id == b->id && a->address == b->address && a->target == b->target &&
               a->time_ns == b->time_ns && a->kind == b->kind && a->flow == b->flow &&
               a->event == b->event && a->fault == b->fault && ptd_streq(a->cause ?: "", b->cause ?: "");
}

static void print_item(const char *engine, const timeline *t, size_t index) {
        const ptd_item *item = index < t->count ? &t->items[index] : &(ptd_item){ .cause = "(the end)" };

        fprintf(stderr, "%s, item %zu: kind %d, %#" PRIx64 " to %#" PRIx64 ", %" PRIu64 " ns, %s\n", engine,
                index, item->kind, item->address, item->target, item->time_ns, item->cause ?: "");
}

static void compare_threads(ptd_thread *fast, ptd_thread *reference) {
        ptd_scan_options options = { .level = PTD_SCAN_ALL };
        timeline a = { 0 }, b = { 0 };

        if (ptd_thread_scan(fast, &options, collect, &a, NULL) < 0 ||
            ptd_thread_scan(reference, &options, collect, &b, NULL) < 0)
                abort();

        for (size_t i = 0; i < PTD_MAX(a.count, b.count); i++) {
                if (i >= a.count || i >= b.count || !same_item(&a.items[i], &b.items[i])) {
                        print_item("fast", &a, i);
                        print_item("libipt", &b, i);
                        abort();
                }
                assert(i == 0 || a.items[i].id > a.items[i - 1].id);
                assert(i == 0 || !a.items[i].time_ns || a.items[i].time_ns >= a.items[i - 1].time_ns);
        }
        free(a.items);
        free(b.items);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
        PTD_AUTO(ptd_trace_freep) ptd_trace *fast = NULL, *reference = NULL;

        if (size <= 1 + CODE_BYTES)
                return 0;

        fast = open_trace(data, size, PTD_ENGINE_FAST);
        reference = open_trace(data, size, PTD_ENGINE_LIBIPT);
        for (size_t i = 0; i < ptd_trace_thread_count(fast); i++)
                compare_threads(ptd_trace_thread(fast, i), ptd_trace_thread(reference, i));
        return 0;
}
