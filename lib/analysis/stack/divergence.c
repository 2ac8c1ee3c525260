/* The usual call gives each way out of each branch an allowance: how often it went that way. Where the slow
 * call goes a way that has none left, a detour begins. It ends at a way that has, in the same function or a
 * caller. So a branch that is never taken otherwise and a loop that runs for longer are both detours, each
 * with its own cost. */
#include "lib/analysis/stack/divergence.h"

#include "lib/base/map.h"

typedef struct branch_way {
        uint64_t target; /* as code_key() has it */
        uint64_t allowance;
        ptd_path path;
} branch_way;

typedef struct usual_branch {
        branch_way *ways;
        size_t n_ways;
        ptd_divergence detours; /* that began here */
} usual_branch;

/* An indirect branch may have more, but looking through them must stay quick. */
#define MAX_WAYS 64

typedef struct call_reader {
        ptd_analysis *analysis;
        const ptd_timed_call *timed;
        bool by_file; /* two processes have the same code at different addresses */
        ptd_cursor *cursor;
        ptd_path step; /* the instruction before, and the current one */
        uint64_t count;
        int64_t depth;
} call_reader;

static void call_reader_clear(call_reader *r) {
        ptd_cursor_freep(&r->cursor);
}

static void branches_clear(ptd_map *branches) {
        PTD_MAP_FOREACH(usual_branch, branch, branches) {
                free(branch->ways);
                free(branch);
        }
        ptd_map_clear(branches);
}

static ptd_location locate(const call_reader *r, const ptd_item *item) {
        ptd_location location;

        ptd_symbols_locate(r->analysis->symbols, ptd_thread_process(r->timed->thread), item->address,
                           item->time_ns, &location);
        return location;
}

static uint64_t code_key(const call_reader *r, const ptd_item *item) {
        ptd_location location = r->by_file ? locate(r, item) : (ptd_location){ 0 };

        if (!location.file)
                return item->address;
        return (uint64_t) (location.file - r->analysis->bundle->files + 1) << 47 ^ location.file_offset;
}

/* Returns 1 on the call's next instruction, or 0 at its end. */
static int next_instruction(call_reader *r) {
        int found;

        do
                found = ptd_cursor_next(r->cursor, PTD_FORWARD);
        while (found > 0 && ptd_cursor_kind(r->cursor) != PTD_ITEM_INSTRUCTION);
        if (found <= 0 || ptd_cursor_id(r->cursor) > r->timed->call.last_id)
                return PTD_MIN(found, 0);

        r->step = (ptd_path){ r->step.next, *ptd_cursor_item(r->cursor) };
        r->depth +=
                (r->step.last_common.flow == PTD_FLOW_CALL) - (r->step.last_common.flow == PTD_FLOW_RETURN);
        r->count++;
        return 1;
}

/* A call's first item is mostly the caller's, which made it. Returns 1 on the function's first instruction.
 */
static int begin(call_reader *r, ptd_error *err) {
        int found = ptd_cursor_new(r->timed->thread, &r->cursor, err);
        ptd_location location;

        if (found < 0)
                return found;
        found = ptd_cursor_go_to_id(r->cursor, r->timed->call.first_id);
        if (found > 0) {
                r->step.next = *ptd_cursor_item(r->cursor);
                location = locate(r, &r->step.next);
                if (!location.entry || location.function != r->timed->call.function)
                        found = next_instruction(r);
        }
        r->count = 0;
        return found < 0 ? ptd_cursor_failure(err, found) : found;
}

/* Returns 1 once an instruction has followed one that had a choice, or 0 at the call's end. */
static int next_choice(call_reader *r) {
        const ptd_item *before = &r->step.last_common;
        int found;

        do
                found = next_instruction(r);
        while (found > 0 && before->flow != PTD_FLOW_BRANCH_TAKEN &&
               before->flow != PTD_FLOW_BRANCH_NOT_TAKEN && !before->indirect);
        return found;
}

static branch_way *find_way(const usual_branch *branch, uint64_t target, bool same) {
        PTD_FOREACH(way, branch->ways, branch->n_ways)
                if ((way->target == target) == same)
                        return way;
        return NULL;
}

static int allow(ptd_map *branches, const call_reader *r) {
        ptd_map_entry *entry = ptd_map_ensure(branches, code_key(r, &r->step.last_common));
        uint64_t target = code_key(r, &r->step.next);
        usual_branch *branch;
        branch_way *way;

        if (entry && !entry->pointer)
                entry->pointer = calloc(1, sizeof(usual_branch));
        branch = entry ? entry->pointer : NULL;
        if (!branch)
                return -ENOMEM;
        way = find_way(branch, target, true);
        if (!way && branch->n_ways == MAX_WAYS)
                return 1;
        if (!way) {
                way = PTD_APPEND(branch->ways, branch->n_ways);
                if (!way)
                        return -ENOMEM;
                *way = (branch_way){ .target = target, .path = r->step };
        }
        way->allowance++;
        return 1;
}

typedef struct open_detour {
        ptd_divergence *sum; /* NULL on the usual way */
        uint64_t start_ns, start_count;
        int64_t depth;
} open_detour;

static void end_detour(open_detour *detour, uint64_t time_ns, uint64_t count) {
        if (!detour->sum)
                return;
        detour->sum->extra_ns += PTD_MAX(time_ns, detour->start_ns) - detour->start_ns;
        detour->sum->extra_instructions += count - detour->start_count;
        detour->sum = NULL;
}

static void spend(const ptd_map *branches, const call_reader *r, open_detour *detour) {
        usual_branch *branch = detour->sum && r->depth > detour->depth
                                       ? NULL
                                       : ptd_map_get(branches, code_key(r, &r->step.last_common));
        uint64_t target = branch ? code_key(r, &r->step.next) : 0;
        branch_way *way = branch ? find_way(branch, target, true) : NULL;

        if (way && way->allowance > 0) {
                way->allowance--;
                end_detour(detour, r->step.last_common.time_ns, r->count);
                return;
        }
        way = branch && !detour->sum ? find_way(branch, target, false) : NULL;
        if (!way) {
                detour->depth = PTD_MIN(detour->depth, r->depth);
                return;
        }
        if (!branch->detours.found)
                branch->detours = (ptd_divergence){ .found = true,
                                                    .common_instructions = r->count,
                                                    .paths = { r->step, way->path } };
        *detour = (open_detour){ &branch->detours, r->step.last_common.time_ns, r->count,
                                 r->depth - (r->step.last_common.flow == PTD_FLOW_CALL) };
}

static bool costs_more(const ptd_divergence *a, const ptd_divergence *b) {
        return (PTD_COMPARE(a->found, b->found) ?: PTD_COMPARE(a->extra_ns, b->extra_ns)
                ?: PTD_COMPARE(a->extra_instructions, b->extra_instructions)
                ?: PTD_COMPARE(b->common_instructions, a->common_instructions)) > 0;
}

int ptd_find_divergence(ptd_analysis *analysis, const ptd_timed_call *slow, const ptd_timed_call *usual,
                        ptd_divergence *ret, ptd_error *err) {
        bool by_file = ptd_thread_process(slow->thread) != ptd_thread_process(usual->thread);
        PTD_AUTO(call_reader_clear) call_reader model = { analysis, usual, .by_file = by_file };
        PTD_AUTO(call_reader_clear) call_reader reader = { analysis, slow, .by_file = by_file };
        PTD_AUTO(branches_clear) ptd_map branches = { 0 };
        open_detour detour = { 0 };
        int r = begin(&model, err);

        *ret = (ptd_divergence){ 0 };
        if (r > 0)
                r = begin(&reader, err);
        if (r <= 0)
                return r;

        while (r > 0 && (r = next_choice(&model)) > 0)
                r = allow(&branches, &model);
        while (r >= 0 && (r = next_choice(&reader)) > 0)
                spend(&branches, &reader, &detour);
        if (r < 0)
                return ptd_cursor_failure(err, r);
        end_detour(&detour, slow->call.end_ns, reader.count + 1);

        ret->common_instructions = reader.count + 1;
        PTD_MAP_FOREACH(usual_branch, branch, &branches)
                if (branch->detours.found && costs_more(&branch->detours, ret))
                        *ret = branch->detours;
        return 0;
}
