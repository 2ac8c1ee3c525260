/* What must hold for every trace, however it was made or damaged. */
#include <inttypes.h>

#include "lib/decode/timeline/model.h"
#include "tests/unit/decode/made.h"

ptd_trace *made_open(const ptd_bundle *bundle, ptd_trace_options options) {
        ptd_bundle *borrowed = malloc(sizeof(*borrowed));
        ptd_trace *trace;

        REQUIRE(borrowed);
        *borrowed = *bundle;
        options.size = sizeof(options);
        REQUIRE(ptd_trace_new(borrowed, &options, &trace, NULL) == 0);
        return trace;
}

void made_close(ptd_trace *trace) {
        /* The decoder's own tables are sized by these counts, so they go while the bundle is whole. */
        ptd_code_index_clear(&trace->tracks.code_index);
        *trace->bundle = (ptd_bundle){};
        ptd_trace_free(trace);
}

void made_empty_cache(ptd_trace *trace) {
        for (size_t i = 0; i < trace->cache.n_slots; i++)
                trace->cache.slots[i]->track = NULL;
}

static int collect(const ptd_item *items, size_t count, void *userdata) {
        made_items *all = userdata;

        for (size_t i = 0; i < count; i++) {
                ptd_item *item = PTD_APPEND(all->items, all->count);

                if (!item)
                        return -ENOMEM;
                *item = items[i];
        }
        return 0;
}

made_items made_scan(ptd_thread *thread, ptd_scan_options options) {
        made_items all = {};

        REQUIRE(ptd_thread_scan(thread, &options, collect, &all, NULL) == 0);
        return all;
}

static void items_clear(made_items *all) {
        free(all->items);
}

bool made_same_item(const ptd_item *a, const ptd_item *b) {
        return a->id == b->id && a->address == b->address && a->target == b->target &&
               a->time_ns == b->time_ns && a->tsc == b->tsc && a->cpu == b->cpu && a->kind == b->kind &&
               a->flow == b->flow && a->event == b->event && a->fault == b->fault &&
               a->length == b->length && a->indirect == b->indirect &&
               (a->kind == PTD_ITEM_INSTRUCTION || ptd_streq(a->cause ?: "", b->cause ?: ""));
}

static void check_same(const made_items *a, const made_items *b) {
        size_t same = 0;

        while (same < a->count && same < b->count && made_same_item(&a->items[same], &b->items[same]))
                same++;
        CHECK_EQUAL(same, a->count);
        CHECK_EQUAL(same, b->count);
}

static void check_order(const made_items *all) {
        size_t disorder = 0;

        for (size_t i = 1; i < all->count; i++)
                disorder +=
                        all->items[i].id <= all->items[i - 1].id ||
                        (all->items[i].time_ns != 0 && all->items[i].time_ns < all->items[i - 1].time_ns);
        CHECK_EQUAL(disorder, 0);
}

static void check_cursor(ptd_thread *thread, const made_items *all) {
        PTD_AUTO(ptd_cursor_freep) ptd_cursor *cursor = NULL;
        size_t at = all->count;
        int r;

        REQUIRE(ptd_cursor_new(thread, &cursor, NULL) == 0);
        for (r = ptd_cursor_seek(cursor, 0, PTD_SEEK_END);
             r > 0 && at > 0 && made_same_item(ptd_cursor_item(cursor), &all->items[at - 1]); at--)
                r = ptd_cursor_next(cursor, PTD_BACKWARD);
        CHECK(r == 0 && at == 0);

        for (r = ptd_cursor_seek(cursor, 0, PTD_SEEK_START), at = 0;
             r > 0 && at < all->count && made_same_item(ptd_cursor_item(cursor), &all->items[at]); at++)
                r = ptd_cursor_next(cursor, PTD_FORWARD);
        CHECK(r == 0 && at == all->count);

        for (at = 0; at < all->count; at += all->count / 7 + 1) {
                CHECK(ptd_cursor_go_to_id(cursor, all->items[at].id) == 1 &&
                      made_same_item(ptd_cursor_item(cursor), &all->items[at]));
                CHECK(ptd_cursor_seek(cursor, -(int64_t) (at / 2), PTD_SEEK_CURRENT) == 1 &&
                      made_same_item(ptd_cursor_item(cursor), &all->items[at - at / 2]));
        }
}

static void check_counts(const ptd_thread_stats *stats, const made_items *all) {
        ptd_thread_stats seen = {};

        PTD_FOREACH(item, all->items, all->count)
                if (item->kind == PTD_ITEM_INSTRUCTION)
                        seen.instructions++;
                else if (item->kind == PTD_ITEM_EVENT)
                        seen.events[item->event]++;
                else
                        seen.faults[item->fault]++;

        CHECK_EQUAL(stats->instructions, seen.instructions);
        CHECK(memcmp(stats->events, seen.events, sizeof(seen.events)) == 0);
        CHECK(memcmp(stats->faults, seen.faults, sizeof(seen.faults)) == 0);
}

static int match_addresses(const uint64_t *addresses, size_t count, void *userdata) {
        made_items *rest = userdata;

        for (size_t i = 0; i < count; rest->items++, rest->count--)
                if (rest->count == 0 ||
                    (rest->items->kind == PTD_ITEM_INSTRUCTION && rest->items->address != addresses[i++]))
                        return 1;
        return 0;
}

static void check_addresses(ptd_thread *thread, const made_items *all) {
        made_items rest = *all;
        uint64_t gaps = 0;

        CHECK_EQUAL(ptd_thread_scan_addresses(thread, match_addresses, &rest, &gaps, NULL), 0);
        PTD_FOREACH(item, rest.items, rest.count)
                CHECK(item->kind != PTD_ITEM_INSTRUCTION);
        PTD_FOREACH(item, all->items, all->count)
                gaps -= ptd_item_is_gap(item);
        CHECK_EQUAL(gaps, 0);
}

static bool must_deliver(const ptd_item *item, ptd_scan_level level) {
        if (item->kind != PTD_ITEM_INSTRUCTION)
                return item->event != PTD_EVENT_CLOCK_TICK && item->event != PTD_EVENT_SYNC_POINT;
        if (level == PTD_SCAN_BRANCHES)
                return item->flow != PTD_FLOW_OTHER;
        return item->flow >= PTD_FLOW_CALL || item->indirect;
}

/* A lower level delivers some of the same items, and counts the instructions between them. */
static void check_level(const made_items *some, const made_items *all, ptd_scan_level level) {
        size_t at = 0, wrong = 0, between = 0;

        PTD_FOREACH(item, all->items, all->count) {
                between += item->kind == PTD_ITEM_INSTRUCTION;
                if (at < some->count && made_same_item(&some->items[at], item))
                        wrong += some->items[at++].instructions != PTD_EXCHANGE(between, 0);
                else
                        wrong += must_deliver(item, level);
        }
        CHECK_EQUAL(at, some->count);
        CHECK_EQUAL(wrong, 0);
}

/* Compares a scan that has passages with all items. */
typedef struct proofreading {
        const ptd_item *next, *end;
        size_t wrong;
        ptd_code_view view;
        const ptd_process *process;
} proofreading;

static bool takes_decision(const ptd_item *item) {
        return item->kind == PTD_ITEM_INSTRUCTION &&
               (item->flow == PTD_FLOW_BRANCH_TAKEN || item->flow == PTD_FLOW_BRANCH_NOT_TAKEN ||
                item->indirect || item->flow >= PTD_FLOW_RETURN);
}

static const ptd_item *next_decision(proofreading *p) {
        while (p->next < p->end && !takes_decision(p->next))
                p->wrong += (p->next++)->kind != PTD_ITEM_INSTRUCTION;
        REQUIRE(p->next < p->end);
        return p->next++;
}

/* A branch to the next instruction is listed as not taken, whatever its bit. */
static bool fits_bit(proofreading *p, const ptd_item *branch, bool taken) {
        const ptd_code_range *range;
        ptd_insn instruction;

        if (branch->flow != PTD_FLOW_BRANCH_NOT_TAKEN || !taken)
                return branch->flow == (taken ? PTD_FLOW_BRANCH_TAKEN : PTD_FLOW_BRANCH_NOT_TAKEN);
        ptd_code_view_set(&p->view, p->process, branch->time_ns, branch->time_ns);
        range = ptd_code_view_find(&p->view, branch->address);
        return range->code &&
               ptd_insn_read(range->code + (branch->address - range->start), branch->length, &instruction) &&
               instruction.displacement == 0;
}

static void proofread_passage(proofreading *p, const ptd_item *item) {
        const uint8_t *at = item->passage->packets, *end = at + item->passage->size_bytes;
        uint64_t address = 0;

        p->wrong += item->address != p->next->address;
        for (ptd_packet packet; at < end; at += packet.size) {
                packet = ptd_packet_read(at, end);
                if (packet.type == PTD_PACKET_TIP) {
                        address = ptd_packet_address(&packet, address);
                        p->wrong += next_decision(p)->target != address;
                        continue;
                }
                REQUIRE(packet.type == PTD_PACKET_TNT);
                for (int bit = 62 - __builtin_clzll(packet.payload); bit >= 0; bit--)
                        p->wrong += !fits_bit(p, next_decision(p), packet.payload >> bit & 1);
        }
        p->wrong += item->target != p->next[-1].target || item->passage->last_ip != address;
}

static int proofread(const ptd_item *items, size_t count, void *userdata) {
        proofreading *p = userdata;

        PTD_FOREACH(item, items, count) {
                for (; p->next < p->end && p->next->id < item->id; p->next++)
                        p->wrong += takes_decision(p->next);
                REQUIRE(p->next < p->end);
                if (item->kind == PTD_ITEM_INSTRUCTION && item->passage)
                        proofread_passage(p, item);
                else
                        p->wrong += !made_same_item(item, p->next++);
        }
        return 0;
}

static void check_transcript(ptd_thread *thread, const made_items *all) {
        const ptd_scan_options options = { .level = PTD_SCAN_BRANCHES,
                                           .run_ends = true,
                                           .transcribing = PTD_TRANSCRIBE_FREELY };
        proofreading p = {
                .next = all->items,
                .end = all->count > 0 ? all->items + all->count : all->items,
                .view.code_index = &thread->trace->tracks.code_index,
                .process = ptd_thread_process(thread),
        };

        REQUIRE(ptd_thread_scan(thread, &options, proofread, &p, NULL) == 0);
        for (; p.next < p.end; p.next++)
                p.wrong += takes_decision(p.next);
        CHECK_EQUAL(p.wrong, 0);
}

/* A scan from a time on begins with the first item of that time. */
static void check_since(ptd_thread *thread, const made_items *all) {
        uint64_t since_ns = all->count > 0 ? all->items[all->count * 7 / 8].time_ns : 0;
        size_t first = PTD_BISECT(i, 0, all->count, all->items[i].time_ns < since_ns);
        made_items rest;

        if (since_ns == 0)
                return;
        rest = made_scan(thread, (ptd_scan_options){ .level = PTD_SCAN_ALL, .since_ns = since_ns });
        check_same(&rest, &(made_items){ all->items + first, all->count - first });
        items_clear(&rest);
}

static void check_thread(ptd_trace *const traces[2], size_t index, const made_items *all) {
        ptd_thread *threads[] = { ptd_trace_thread(traces[0], index), ptd_trace_thread(traces[1], index) };

        for (ptd_scan_level level = PTD_SCAN_CALLS; level <= PTD_SCAN_ALL; level++) {
                ptd_scan_options options = { .level = level, .leaves_function = made_leaves_function };
                PTD_AUTO(items_clear) made_items fast = made_scan(threads[0], options);
                PTD_AUTO(items_clear) made_items reference = made_scan(threads[1], options);

                check_same(&fast, &reference);
                check_level(&fast, all, level);
                if (level == PTD_SCAN_CALLS)
                        check_pairing(traces[0], threads[0], &reference);
        }
        check_transcript(threads[0], all);
        check_since(threads[0], all);
        for (size_t i = 0; i < 2; i++) {
                check_cursor(threads[i], all);
                check_addresses(threads[i], all);
        }
}

void check_consistent(const ptd_bundle *bundle, ptd_trace_options options) {
        ptd_thread_stats stats[2][8];
        ptd_trace_stats totals;
        made_items all[PTD_ELEMENTS(stats[0])];
        ptd_trace *traces[2];
        size_t n_threads;

        for (size_t i = 0; i < 2; i++) {
                options.engine = i == 0 ? PTD_ENGINE_FAST : PTD_ENGINE_LIBIPT;
                options.jobs = i == 0 ? 3 : 1;
                traces[i] = made_open(bundle, options);
                REQUIRE(ptd_trace_thread_count(traces[i]) <= PTD_ELEMENTS(stats[i]));
                REQUIRE(ptd_trace_count(traces[i], &totals, stats[i], NULL) == 0);
        }

        n_threads = ptd_trace_thread_count(traces[0]);
        for (size_t i = 0; i < n_threads; i++) {
                all[i] = made_scan(ptd_trace_thread(traces[0], i),
                                   (ptd_scan_options){ .level = PTD_SCAN_ALL });
                check_order(&all[i]);
                CHECK(memcmp(&stats[0][i], &stats[1][i], sizeof(stats[0][i])) == 0);
                check_counts(&stats[0][i], &all[i]);
                check_thread(traces, i, &all[i]);
        }

        made_empty_cache(traces[0]);
        made_empty_cache(traces[1]);
        for (size_t i = 0; i < n_threads; i++) {
                if (traces[0]->cache.sections.count > 0)
                        check_thread(traces, i, &all[i]);
                items_clear(&all[i]);
        }
        made_close(traces[0]);
        made_close(traces[1]);
}

static void print_item(FILE *out, const ptd_item *item) {
        if (item->kind == PTD_ITEM_INSTRUCTION)
                fprintf(out, " %" PRIx64, item->address);
        else if (item->kind == PTD_ITEM_ERROR)
                fprintf(out, " %s@%" PRIx64, ptd_fault_name(item->fault), item->address);
        else if (item->event == PTD_EVENT_DISABLED_SOFTWARE)
                fputs(" off", out);
        else if (item->event == PTD_EVENT_DISABLED_HARDWARE)
                fprintf(out, " off@%" PRIx64, item->address);
        else if (item->event == PTD_EVENT_CPU_CHANGED)
                fprintf(out, " cpu%" PRId32, item->cpu);
        else if (must_deliver(item, PTD_SCAN_CALLS))
                fprintf(out, " %s", ptd_event_name(item->event));
}

const char *made_timeline(const ptd_bundle *bundle, int64_t tid) {
        static char text[2048];
        ptd_trace *trace = made_open(bundle, (ptd_trace_options){});
        PTD_AUTO(items_clear)
        made_items all =
                made_scan(ptd_trace_find_thread(trace, tid), (ptd_scan_options){ .level = PTD_SCAN_ALL });
        FILE *out;

        memset(text, 0, sizeof(text));
        out = fmemopen(text, sizeof(text) - 1, "w");
        REQUIRE(out);
        PTD_FOREACH(item, all.items, all.count)
                print_item(out, item);
        fclose(out);
        made_close(trace);

        check_consistent(bundle, (ptd_trace_options){});
        return text + 1;
}

ptd_trace_stats made_stats(const ptd_bundle *bundle) {
        ptd_trace *trace = made_open(bundle, (ptd_trace_options){});
        ptd_thread_stats threads[8];
        ptd_trace_stats stats;

        REQUIRE(ptd_trace_count(trace, &stats, threads, NULL) == 0);
        made_close(trace);
        return stats;
}
