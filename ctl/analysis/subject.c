#include "ctl/analysis/subject.h"

#include "lib/base/units.h"

const ctl_option ctl_analysis_options[] = {
        CTL_OPTIONS_FROM(ctl_thread_options),
        CTL_OPTIONS_FROM(ctl_window_options),
        CTL_OPTIONS_FROM(ctl_trace_options),
        { 0 },
};

int ctl_subject_open(ctl_subject *subject, const char *operand, ptd_error *err) {
        return ctl_open_trace(operand, &subject->trace, err) ?: ctl_subject_prepare(subject, err);
}

int ctl_subject_prepare(ctl_subject *subject, ptd_error *err) {
        int r = ctl_named_thread(subject->trace, &subject->thread, err);

        if (r >= 0)
                r = ctl_window(subject->trace, &subject->window.since_ns, &subject->window.until_ns, err);
        if (r >= 0)
                r = ptd_analysis_new(subject->trace, &subject->analysis, err);
        if (r < 0)
                return r;

        subject->sampled = ptd_trace_is_sampled(subject->trace);
        subject->unit = subject->sampled ? "samples" : "instructions";
        subject->unit_heading = subject->sampled ? ">SAMPLES" : ">INSTRUCTIONS";
        subject->event_ns = ptd_triggered_ns(subject->trace);
        subject->resolution_ns = ptd_clock_resolution_ns(subject->analysis);
        return 0;
}

void ctl_subject_clear(ctl_subject *subject) {
        ptd_analysis_freep(&subject->analysis);
        ptd_trace_freep(&subject->trace);
}

ptd_thread *ctl_subject_thread(const ctl_subject *subject, size_t index) {
        if (subject->thread)
                return index == 0 ? subject->thread : NULL;
        return index < ptd_trace_thread_count(subject->trace) ? ptd_trace_thread(subject->trace, index)
                                                              : NULL;
}

static bool goes_on_after_event(const ctl_subject *subject) {
        ptd_thread *thread;

        if (subject->event_ns == 0 ||
            (subject->window.until_ns != 0 && subject->window.until_ns <= subject->event_ns))
                return false;
        for (size_t i = 0; (thread = ctl_subject_thread(subject, i)); i++) {
                uint64_t last_ns = 0;

                if (ptd_thread_edge(thread, PTD_BACKWARD, &last_ns, NULL) > 0 && last_ns > subject->event_ns)
                        return true;
        }
        return false;
}

void ctl_subject_print_clock(const ctl_subject *subject) {
        ptd_quantity resolution = ptd_format_duration(subject->resolution_ns);

        if (subject->sampled)
                printf("Sampled every %s: times are estimates, and shorter calls are missed.\n",
                       resolution.text);
        else if (subject->resolution_ns == 0)
                puts("The trace has no clock, so there are no times.");
        else
                printf("The clock ticked about every %s; shorter times are interpolated.\n",
                       resolution.text);
        if (goes_on_after_event(subject))
                puts("This includes what ran after the event; --until +0 leaves that out.");
}

void ctl_subject_json_clock(const ctl_subject *subject, ptd_json *json) {
        ptd_json_bool(json, "sampled", subject->sampled);
        if (subject->resolution_ns != 0)
                ptd_json_u64(json, "clockResolutionNs", subject->resolution_ns);
        if (subject->event_ns != 0)
                ptd_json_decimal(json, "eventNs", subject->event_ns);
}

void ctl_json_call(const ctl_subject *subject, ptd_json *json, const ptd_call *call) {
        ptd_json_string(json, "function", call->function->name);
        ptd_json_string(json, "module", call->function->module);
        ptd_json_string(json, "via", call->stub ? call->stub->name : NULL);
        if (call->end_ns != 0) {
                ptd_json_u64(json, "durationNs", call->end_ns - call->start_ns);
                ptd_json_u64(json, "offCpuNs", call->off_cpu_ns);
        }
        if (subject->sampled) {
                ptd_json_u64(json, "samples", call->samples);
        } else {
                ptd_json_u64(json, "instructions", call->instructions);
                if (call->incomplete)
                        ptd_json_bool(json, "hasGaps", true);
                ptd_json_decimal(json, "firstId", call->first_id);
                ptd_json_decimal(json, "lastId", call->last_id);
        }
        if (call->call_site != 0)
                ptd_json_address(json, "callSite", call->call_site);
        ptd_json_string(json, "start", ptd_call_start_name(call->start));
        ptd_json_string(json, "end", ptd_call_end_name(call->end));
}

void ctl_json_cost(const ctl_subject *subject, ptd_json *json, const char *key, const ptd_cost *cost) {
        ptd_json_begin_object(json, key);
        ptd_json_u64(json, subject->unit, cost->count);
        if (subject->resolution_ns != 0) {
                ptd_json_u64(json, "timeNs", cost->time_ns);
                ptd_json_u64(json, "offCpuNs", cost->off_cpu_ns);
        }
        ptd_json_end_object(json);
}

ptd_quantity ctl_duration_or_none(uint64_t ns) {
        return ns != 0 ? ptd_format_duration(ns) : (ptd_quantity){ "-" };
}

void ctl_duration_cell(ctl_table *table, uint64_t ns) {
        ctl_table_cell(table, "%s", ctl_duration_or_none(ns).text);
}
