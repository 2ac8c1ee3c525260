/* calls --slowest */
#include <inttypes.h>

#include "ctl/analysis/subject.h"
#include "ctl/output.h"
#include "lib/analysis/stack/comparison.h"
#include "lib/analysis/waits/delay.h"
#include "lib/analysis/why/symbol-context.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

static const char *const side_names[PTD_SIDES] = { "slowest", "median" };

static ptd_symbol_context context_of(const ptd_comparison *c, int side, const ptd_item *item) {
        return ptd_symbol_context_at(ptd_analysis_symbols(c->analysis),
                                     ptd_thread_process(c->sides[side]->thread), item->address,
                                     item->time_ns);
}

static void json_divergence(const ptd_comparison *c, ptd_json *json) {
        ptd_symbol_context branch =
                context_of(c, PTD_SLOWEST, &c->divergence.paths[PTD_SLOWEST].last_common);

        ptd_json_begin_object(json, "parting");
        ptd_json_u64(json, "commonInstructions", c->divergence.common_instructions);
        ptd_json_u64(json, "extraNs", c->divergence.extra_ns);
        ptd_json_u64(json, "extraInstructions", c->divergence.extra_instructions);
        ptd_context_json(&branch, json);
        for (int side = 0; side < PTD_SIDES && c->sides[side]; side++) {
                const ptd_path *path = &c->divergence.paths[side];
                ptd_symbol_context next = context_of(c, side, &path->next);

                ptd_json_begin_object(json, side_names[side]);
                ptd_json_string(json, "flow", ptd_flow_name(path->last_common.flow));
                ptd_json_decimal(json, "id", path->next.id);
                ptd_context_json(&next, json);
                ptd_json_end_object(json);
        }
        ptd_json_end_object(json);
}

static void json_difference(const ctl_subject *subject, ptd_json *json, const ptd_difference *d) {
        ptd_json_begin_object(json, NULL);
        ptd_json_string(json, "function", d->function->name);
        ptd_json_string(json, "module", d->function->module);
        for (int side = 0; side < PTD_SIDES; side++)
                ctl_json_cost(subject, json, side_names[side], &d->self[side]);
        ptd_json_end_object(json);
}

static int print_json(const ctl_subject *subject, const ptd_comparison *c, const ptd_delay *delay,
                      ptd_error *err) {
        PTD_AUTO(ptd_json_freep) ptd_json *json = ptd_json_new(stdout, true);

        ptd_json_begin_object(json, NULL);
        ctl_subject_json_clock(subject, json);
        ptd_json_u64(json, "calls", c->found.count);
        ptd_json_bool(json, "medianEstimated", c->found.n_kept < c->found.n_ended);
        for (int side = 0; side < PTD_SIDES && c->sides[side]; side++) {
                ptd_json_begin_object(json, side_names[side]);
                ptd_json_i64(json, "tid", ptd_thread_tid(c->sides[side]->thread));
                if (c->sides[side]->call.start_ns != 0)
                        ptd_json_decimal(json, "timeNs", c->sides[side]->call.start_ns);
                ctl_json_call(subject, json, &c->sides[side]->call);
                ptd_json_end_object(json);
        }
        if (delay->n_shares > 0) {
                ptd_json_begin_object(json, "cause");
                ptd_json_string(json, "explanation", ptd_delay_describe(delay).text);
                ptd_delay_json(subject->analysis, delay, json);
                ptd_json_end_object(json);
        }
        ptd_json_begin_array(json, "differences");
        PTD_FOREACH(d, c->differences, c->n_differences)
                json_difference(subject, json, d);
        ptd_json_end_array(json);
        if (c->sides[PTD_SLOWEST] && c->divergence.found)
                json_divergence(c, json);
        ptd_json_end_object(json);
        return ctl_json_finish(json, err);
}

static int print_sides(const ctl_subject *subject, const ptd_comparison *c, ptd_error *err) {
        PTD_AUTO(ctl_table_freep)
        ctl_table *table = ctl_table_new((const char *[]){
                "CALL", ">DURATION", ">OFF-CPU", subject->unit_heading, ">THREAD", ">START", NULL });

        for (int side = 0; side < PTD_SIDES && c->sides[side]; side++) {
                const ptd_call *call = &c->sides[side]->call;

                ctl_table_cell(table, "%s%s", side_names[side],
                               ptd_call_is_partial(call) ? " (not finished)" : "");
                ctl_duration_cell(table, call->end_ns - call->start_ns);
                ctl_duration_cell(table, call->off_cpu_ns);
                ctl_table_cell(table, "%s", ptd_format_count(call->instructions + call->samples).text);
                ctl_table_cell(table, "%" PRId64, ptd_thread_tid(c->sides[side]->thread));
                ctl_table_cell(table, "%s",
                               call->start_ns != 0
                                       ? ptd_format_moment(call->start_ns, subject->event_ns).text
                                       : "-");
        }
        return ctl_table_print(table, err);
}

static int print_differences(const ctl_subject *subject, const ptd_comparison *c, ptd_error *err) {
        PTD_AUTO(ctl_table_freep)
        ctl_table *table = ctl_table_new((const char *[]){ ">SLOWEST", ">MEDIAN", ">OFF-CPU", ">CALLS",
                                                           subject->unit_heading, "FUNCTION", NULL });

        printf("\n%sWhere the slowest spent more, by each function's own time%s\n", ctl_paint(CTL_BOLD),
               ctl_paint(CTL_PLAIN));
        PTD_FOREACH(d, c->differences, c->n_differences) {
                ctl_duration_cell(table, d->self[PTD_SLOWEST].time_ns);
                ctl_duration_cell(table, d->self[PTD_MEDIAN].time_ns);
                ctl_duration_cell(table, d->self[PTD_SLOWEST].off_cpu_ns);
                if (subject->sampled)
                        ctl_table_cell(table, "-");
                else
                        ctl_table_cell(table, "%s vs %s", ptd_format_count(d->calls[PTD_SLOWEST]).text,
                                       ptd_format_count(d->calls[PTD_MEDIAN]).text);
                ctl_table_cell(table, "%s vs %s", ptd_format_count(d->self[PTD_SLOWEST].count).text,
                               ptd_format_count(d->self[PTD_MEDIAN].count).text);
                ctl_table_cell(table, "%s", d->function->name);
        }
        return ctl_table_print(table, err);
}

static const char *describe_way(const ptd_item *item) {
        if (item->flow == PTD_FLOW_BRANCH_TAKEN)
                return "took the branch,";
        return item->flow == PTD_FLOW_BRANCH_NOT_TAKEN ? "fell through," : "went on";
}

static void print_divergence(const ptd_comparison *c) {
        ptd_symbol_context branch =
                context_of(c, PTD_SLOWEST, &c->divergence.paths[PTD_SLOWEST].last_common);

        printf("\n%sThey part after %s instructions, in %s at %s%s", ctl_paint(CTL_BOLD),
               ptd_format_count(c->divergence.common_instructions).text,
               PTD_ESCAPED(branch.location.function->name), PTD_ESCAPED(ptd_context_phrase(&branch).text),
               ctl_paint(CTL_PLAIN));
        printf(" (0x%" PRIx64 ")\n", branch.address);

        for (int side = 0; side < PTD_SIDES; side++) {
                ptd_symbol_context next = context_of(c, side, &c->divergence.paths[side].next);

                printf("  the %s %s to %s at %s\n", side_names[side],
                       describe_way(&c->divergence.paths[side].last_common),
                       PTD_ESCAPED(next.location.function->name),
                       PTD_ESCAPED(ptd_context_phrase(&next).text));
        }
        printf("  that way cost the slowest %s instructions",
               ptd_format_count(c->divergence.extra_instructions).text);
        if (c->divergence.extra_ns != 0)
                printf(" and %s", ptd_format_duration(c->divergence.extra_ns).text);
        putchar('\n');
}

static int print_text(const ctl_subject *subject, const ptd_comparison *c, const ptd_delay *delay,
                      ptd_error *err) {
        const ptd_call *slowest = &c->sides[PTD_SLOWEST]->call;
        int r;

        printf("Calls of %s: %s.", PTD_ESCAPED(c->found.name), ptd_format_count(c->found.count).text);
        if (c->found.n_kept < c->found.n_ended)
                printf(" The median is that of a random %s.", ptd_format_count(c->found.n_kept).text);
        putchar('\n');
        ctl_subject_print_clock(subject);
        putchar('\n');

        r = print_sides(subject, c, err);
        if (r >= 0 && delay->n_shares > 0)
                printf("\n%sThe slowest took %s; %s.%s\n", ctl_paint(CTL_BOLD),
                       ptd_format_duration(slowest->end_ns - slowest->start_ns).text,
                       PTD_ESCAPED(ptd_delay_describe(delay).text), ctl_paint(CTL_PLAIN));
        if (r < 0 || !c->sides[PTD_MEDIAN])
                return r;
        if (c->divergence.found)
                print_divergence(c);
        else if (!subject->sampled)
                printf("\nThey ran the same %s instructions.\n",
                       ptd_format_count(c->divergence.common_instructions).text);
        return c->n_differences > 0 ? print_differences(subject, c, err) : 0;
}

int ctl_show_slowest(const ctl_subject *subject, const char *function, ptd_error *err) {
        PTD_AUTO(ptd_comparison_clear)
        ptd_comparison c = { .analysis = subject->analysis, .found.name = function };
        PTD_AUTO(ptd_delay_clear) ptd_delay delay = { 0 };
        const ptd_timed_call *slowest = &c.found.slowest;
        ptd_thread *thread;
        int r = 0;

        for (size_t i = 0; r >= 0 && (thread = ctl_subject_thread(subject, i)); i++)
                r = ptd_slowest_add_thread(&c.found, subject->analysis, thread, subject->window, err);
        if (r < 0)
                return r;
        if (c.found.count == 0)
                return ctl_no_such_call(err, function);

        r = ptd_comparison_finish(&c, err);
        if (r >= 0 && slowest->call.start_ns != 0 && slowest->call.end_ns > slowest->call.start_ns)
                r = ptd_delay_explain(c.analysis,
                                      &(ptd_delayed_call){ slowest->thread,
                                                           slowest->call.function,
                                                           slowest->call.call_site,
                                                           { slowest->call.start_ns, slowest->call.end_ns },
                                                           false },
                                      &delay, err);
        if (r < 0)
                return r;
        return ctl_common.json ? print_json(subject, &c, &delay, err) : print_text(subject, &c, &delay, err);
}
