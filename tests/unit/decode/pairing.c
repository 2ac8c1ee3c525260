/* Paired calls must tell just what the items would have. */
#include "lib/decode/timeline/paired.h"
#include "lib/decode/timeline/scan.h"
#include "tests/unit/decode/made.h"

/* Code is cut into functions of this size. */
#define FUNCTION_BYTES 256
#define UNUSUAL_EVERY 11

size_t made_paired_calls;

typedef struct replay {
        const ptd_item *next, *end; /* of the reference's items */
        uint64_t n_instructions;    /* of those that were passed, less those that the scan has counted */
} replay;

bool made_leaves_function(PTD_UNUSED const ptd_file *file, uint64_t from, uint64_t to,
                          PTD_UNUSED void *userdata) {
        return from / FUNCTION_BYTES != to / FUNCTION_BYTES;
}

static uint32_t function_at(uint64_t offset) {
        return offset / FUNCTION_BYTES % UNUSUAL_EVERY == UNUSUAL_EVERY - 1 ? PTD_UNUSUAL_CODE
                                                                            : offset / FUNCTION_BYTES + 1;
}

static ptd_code_owner find_owner(ptd_code_view *view, uint64_t address, PTD_UNUSED void *userdata) {
        const ptd_code_range *range = ptd_code_view_find(view, address);
        uint64_t offset = address - range->bias, start = address - offset % FUNCTION_BYTES;

        return (ptd_code_owner){ .start = PTD_MAX(start, range->start),
                                 .end = PTD_MIN(start + FUNCTION_BYTES, range->start + range->size),
                                 .function = function_at(offset),
                                 .entry = address == start };
}

static bool needs_items(const ptd_run_bounds *run, PTD_UNUSED void *userdata) {
        return run->until_ns != 0 && run->last_id % 8 == 0;
}

/* Only jumps may be left out on the way. */
static const ptd_item *pass_to(replay *r, uint64_t id) {
        for (; r->next < r->end && r->next->id < id; r->next++) {
                REQUIRE(r->next->flow == PTD_FLOW_JUMP || r->next->flow == PTD_FLOW_BRANCH_TAKEN);
                r->n_instructions += r->next->instructions;
        }
        REQUIRE(r->next < r->end && r->next->id == id);
        r->n_instructions += r->next->instructions;
        return r->next++;
}

static int take_items(const ptd_item *items, size_t count, void *userdata) {
        replay *r = userdata;

        PTD_FOREACH(item, items, count) {
                REQUIRE(made_same_item(pass_to(r, item->id), item));
                REQUIRE(PTD_EXCHANGE(r->n_instructions, 0) == item->instructions);
        }
        return 0;
}

/* A tail call ends one call and begins the next. */
static const ptd_item *pass_moment(replay *r, const ptd_paired_calls *calls, ptd_run_moment moment) {
        uint64_t id = ptd_paired_id(calls, moment);
        ptd_slope slope = ptd_layout_slope(calls->layout, moment.n_ticks);
        const ptd_item *item = r->next[-1].id == id ? r->next - 1 : pass_to(r, id);

        REQUIRE(item->time_ns == ptd_slope_time_ns(&slope, moment.position - 1));
        return item;
}

static void replay_callees(replay *r, const ptd_paired_calls *calls, const ptd_paired_call *caller,
                           unsigned depth) {
        for (const ptd_paired_call *call = caller + 1; call < ptd_paired_call_skip(caller);
             call = ptd_paired_call_skip(call)) {
                const ptd_item *item = pass_moment(r, calls, call->from);

                REQUIRE(call->depth == depth && call->by_tail_call == (item->flow != PTD_FLOW_CALL));
                REQUIRE(call->by_tail_call ||
                        (call->call_site == item->address && call->call_length == item->length));
                REQUIRE(call->function != PTD_UNUSUAL_CODE);
                replay_callees(r, calls, call, depth + 1);
                made_paired_calls++;
                if (ptd_paired_call_is_open(call))
                        continue;
                item = pass_moment(r, calls, call->until);
                REQUIRE(call->ends_in_tail_call == (item->flow != PTD_FLOW_RETURN));
                REQUIRE(call->ends_in_tail_call || item->target == call->call_site + call->call_length);
        }
}

static int take_calls(const ptd_paired_calls *calls, void *userdata) {
        replay *r = userdata;

        replay_callees(r, calls, calls->whole, 0);
        pass_moment(r, calls, calls->whole->until);
        REQUIRE(PTD_EXCHANGE(r->n_instructions, 0) == calls->whole->until.position - calls->delivered);
        return 0;
}

void check_pairing(ptd_trace *trace, ptd_thread *thread, const made_items *calls) {
        const ptd_pairing pairing = { .find_owner = find_owner,
                                      .needs_items = needs_items,
                                      .take_calls = take_calls };
        const ptd_scan_options options = { .level = PTD_SCAN_CALLS,
                                           .leaves_function = made_leaves_function,
                                           .pairing = &pairing };

        /* The second time, all nodes have been judged. */
        for (int round = 0; calls->count > 0 && round < 2; round++) {
                replay r = { calls->items, calls->items + calls->count, 0 };

                made_empty_cache(trace);
                REQUIRE(ptd_thread_scan(thread, &options, take_items, &r, NULL) == 0);
                CHECK(r.next == r.end);
        }
}
