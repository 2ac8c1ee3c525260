/* calls --slowest */
#include "lib/analysis/stack/slowest.h"

#include <inttypes.h>

#include "ctl/analysis/subject.h"
#include "ctl/output.h"
#include "lib/analysis/stack/profile.h"
#include "lib/analysis/why/spot.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

#define MAX_DIFFERENCES 8

enum {
        SLOWEST,
        MEDIAN,
        SIDES
};
static const char *const side_names[SIDES] = { "slowest", "median" };

/* One function's own share of both calls. */
typedef struct difference {
        const ptd_function *function;
        uint64_t calls[SIDES];
        ptd_cost self[SIDES];
} difference;

typedef struct comparison {
        const ctl_subject *subject;
        ptd_slowest found;
        const ptd_timed_call *sides[SIDES];
        difference *differences; /* the largest first */
        size_t n_differences;
        ptd_parting parting;
} comparison;

static void comparison_clear(comparison *c) {
        ptd_slowest_clear(&c->found);
        free(c->differences);
}

static int add_side(comparison *c, int side, ptd_error *err) {
        PTD_AUTO(ptd_profile_clear) ptd_profile profile = { 0 };
        const ptd_timed_call *timed = c->sides[side];
        int r = ptd_profile_add_call(&profile, c->subject->analysis, timed->thread, &timed->call, err);

        if (r < 0)
                return r;
        while (c->n_differences < profile.n_rows)
                if (!PTD_APPEND(c->differences, c->n_differences))
                        return ptd_error_oom(err);

        PTD_FOREACH(row, profile.rows, profile.n_rows) {
                difference *d = &c->differences[row - profile.rows];

                /* The caller has a row too, for the instruction that made the call. */
                if (!row->function || (c->subject->sampled ? row->self.count : row->calls) == 0)
                        continue;
                d->function = row->function;
                d->calls[side] = row->calls;
                d->self[side] = row->self;
        }
        return 0;
}

static int64_t extra_time(const difference *d) {
        return (int64_t) (d->self[SLOWEST].time_ns - d->self[MEDIAN].time_ns);
}

static int64_t extra_count(const difference *d) {
        return (int64_t) (d->self[SLOWEST].count - d->self[MEDIAN].count);
}

static int compare_differences(const void *left, const void *right) {
        const difference *a = left, *b = right;

        if (!a->function || !b->function)
                return !a->function - !b->function;
        if (extra_time(a) != extra_time(b))
                return PTD_COMPARE(extra_time(b), extra_time(a));
        if (extra_count(a) != extra_count(b))
                return PTD_COMPARE(extra_count(b), extra_count(a));
        return PTD_COMPARE(a->function->id, b->function->id);
}

static int compare_sides(comparison *c, ptd_error *err) {
        size_t kept = 0;
        int r = add_side(c, SLOWEST, err);

        if (r >= 0)
                r = add_side(c, MEDIAN, err);
        if (r < 0)
                return r;

        PTD_SORT(c->differences, c->n_differences, compare_differences);
        while (kept < PTD_MIN(c->n_differences, MAX_DIFFERENCES) &&
               (extra_time(&c->differences[kept]) > 0 || extra_count(&c->differences[kept]) > 0))
                kept++;
        c->n_differences = kept;

        if (c->subject->sampled)
                return 0;
        return ptd_find_parting(c->subject->analysis, c->sides[SLOWEST], c->sides[MEDIAN], &c->parting, err);
}

static ptd_spot spot_of(const comparison *c, int side, const ptd_item *item) {
        return ptd_spot_at(ptd_analysis_symbols(c->subject->analysis),
                           ptd_thread_process(c->sides[side]->thread), item->address, item->time_ns);
}

static void json_parting(const comparison *c, ptd_json *json) {
        ptd_spot branch = spot_of(c, SLOWEST, &c->parting.paths[SLOWEST].last_common);

        ptd_json_begin_object(json, "parting");
        ptd_json_u64(json, "commonInstructions", c->parting.common_instructions);
        ptd_spot_json(&branch, json);
        for (int side = 0; side < SIDES && c->sides[side]; side++) {
                const ptd_path *path = &c->parting.paths[side];
                ptd_spot next = spot_of(c, side, &path->next);

                ptd_json_begin_object(json, side_names[side]);
                ptd_json_string(json, "flow", ptd_flow_name(path->last_common.flow));
                ptd_json_decimal(json, "id", path->next.id);
                ptd_spot_json(&next, json);
                ptd_json_end_object(json);
        }
        ptd_json_end_object(json);
}

static void json_difference(const comparison *c, ptd_json *json, const difference *d) {
        ptd_json_begin_object(json, NULL);
        ptd_json_string(json, "function", d->function->name);
        ptd_json_string(json, "module", d->function->module);
        for (int side = 0; side < SIDES; side++)
                ctl_json_cost(c->subject, json, side_names[side], &d->self[side]);
        ptd_json_end_object(json);
}

static int print_json(const comparison *c, ptd_error *err) {
        PTD_AUTO(ptd_json_freep) ptd_json *json = ptd_json_new(stdout, true);

        ptd_json_begin_object(json, NULL);
        ctl_subject_json_clock(c->subject, json);
        ptd_json_u64(json, "calls", c->found.count);
        ptd_json_bool(json, "medianEstimated", c->found.n_kept < c->found.n_ended);
        for (int side = 0; side < SIDES && c->sides[side]; side++) {
                ptd_json_begin_object(json, side_names[side]);
                ptd_json_i64(json, "tid", ptd_thread_tid(c->sides[side]->thread));
                if (c->sides[side]->call.start_ns != 0)
                        ptd_json_decimal(json, "timeNs", c->sides[side]->call.start_ns);
                ctl_json_call(c->subject, json, &c->sides[side]->call);
                ptd_json_end_object(json);
        }
        ptd_json_begin_array(json, "differences");
        PTD_FOREACH(d, c->differences, c->n_differences)
                json_difference(c, json, d);
        ptd_json_end_array(json);
        if (c->sides[SLOWEST] && c->parting.found)
                json_parting(c, json);
        ptd_json_end_object(json);
        return ctl_json_finish(json, err);
}

static int print_sides(const comparison *c, ptd_error *err) {
        PTD_AUTO(ctl_table_freep)
        ctl_table *table = ctl_table_new((const char *[]){
                "CALL", ">DURATION", ">OFF-CPU", c->subject->sampled ? ">SAMPLES" : ">INSTRUCTIONS",
                ">THREAD", ">START", NULL });

        for (int side = 0; side < SIDES && c->sides[side]; side++) {
                const ptd_call *call = &c->sides[side]->call;

                ctl_table_cell(table, "%s%s", side_names[side],
                               ptd_call_is_partial(call) ? " (not finished)" : "");
                ctl_duration_cell(table, call->end_ns - call->start_ns);
                ctl_duration_cell(table, call->off_cpu_ns);
                ctl_table_cell(table, "%s", ptd_format_count(call->instructions + call->samples).text);
                ctl_table_cell(table, "%" PRId64, ptd_thread_tid(c->sides[side]->thread));
                ctl_table_cell(table, "%s",
                               call->start_ns != 0 ? ptd_format_clock(call->start_ns).text : "-");
        }
        return ctl_table_print(table, err);
}

static int print_differences(const comparison *c, ptd_error *err) {
        PTD_AUTO(ctl_table_freep)
        ctl_table *table = ctl_table_new(
                (const char *[]){ ">SLOWEST", ">MEDIAN", ">OFF-CPU", ">CALLS",
                                  c->subject->sampled ? ">SAMPLES" : ">INSTRUCTIONS", "FUNCTION", NULL });

        printf("\n%sWhere the slowest spent more, by each function's own time%s\n", ctl_paint(CTL_BOLD),
               ctl_paint(CTL_PLAIN));
        PTD_FOREACH(d, c->differences, c->n_differences) {
                ctl_duration_cell(table, d->self[SLOWEST].time_ns);
                ctl_duration_cell(table, d->self[MEDIAN].time_ns);
                ctl_duration_cell(table, d->self[SLOWEST].off_cpu_ns);
                if (c->subject->sampled)
                        ctl_table_cell(table, "-");
                else
                        ctl_table_cell(table, "%s vs %s", ptd_format_count(d->calls[SLOWEST]).text,
                                       ptd_format_count(d->calls[MEDIAN]).text);
                ctl_table_cell(table, "%s vs %s", ptd_format_count(d->self[SLOWEST].count).text,
                               ptd_format_count(d->self[MEDIAN].count).text);
                ctl_table_cell(table, "%s", d->function->name);
        }
        return ctl_table_print(table, err);
}

static const char *describe_way(const ptd_item *item) {
        if (item->flow == PTD_FLOW_BRANCH_TAKEN)
                return "took the branch,";
        return item->flow == PTD_FLOW_BRANCH_NOT_TAKEN ? "fell through," : "went on";
}

static void print_parting(const comparison *c) {
        ptd_spot branch = spot_of(c, SLOWEST, &c->parting.paths[SLOWEST].last_common);

        printf("\n%sThey part after %s instructions, in %s at %s%s", ctl_paint(CTL_BOLD),
               ptd_format_count(c->parting.common_instructions).text,
               PTD_ESCAPED(branch.location.function->name), PTD_ESCAPED(ptd_spot_phrase(&branch).text),
               ctl_paint(CTL_PLAIN));
        printf(" (0x%" PRIx64 ")\n", branch.address);

        for (int side = 0; side < SIDES; side++) {
                ptd_spot next = spot_of(c, side, &c->parting.paths[side].next);

                printf("  the %s %s to %s at %s\n", side_names[side],
                       describe_way(&c->parting.paths[side].last_common),
                       PTD_ESCAPED(next.location.function->name), PTD_ESCAPED(ptd_spot_phrase(&next).text));
        }
}

static int print_text(const comparison *c, ptd_error *err) {
        int r;

        printf("Calls of %s: %s.", PTD_ESCAPED(c->found.name), ptd_format_count(c->found.count).text);
        if (c->found.n_kept < c->found.n_ended)
                printf(" The median is that of a random %s.", ptd_format_count(c->found.n_kept).text);
        putchar('\n');
        ctl_subject_print_clock(c->subject);
        putchar('\n');

        r = print_sides(c, err);
        if (r < 0 || !c->sides[MEDIAN])
                return r;
        if (c->parting.found)
                print_parting(c);
        else if (!c->subject->sampled)
                printf("\nThey ran the same %s instructions.\n",
                       ptd_format_count(c->parting.common_instructions).text);
        return c->n_differences > 0 ? print_differences(c, err) : 0;
}

int ctl_show_slowest(const ctl_subject *subject, const char *function, ptd_error *err) {
        PTD_AUTO(comparison_clear) comparison c = { .subject = subject, .found.name = function };
        ptd_thread *thread;
        int r = 0;

        for (size_t i = 0; r >= 0 && (thread = ctl_subject_thread(subject, i)); i++)
                r = ptd_slowest_add_thread(&c.found, subject->analysis, thread, subject->window, err);
        if (r < 0)
                return r;
        if (c.found.count == 0)
                return ctl_no_such_call(err, function);

        c.sides[SLOWEST] = &c.found.slowest;
        c.sides[MEDIAN] = c.found.count > 1 ? ptd_slowest_median(&c.found) : NULL;
        if (c.sides[MEDIAN])
                r = compare_sides(&c, err);
        if (r < 0)
                return r;
        return ctl_common.json ? print_json(&c, err) : print_text(&c, err);
}
