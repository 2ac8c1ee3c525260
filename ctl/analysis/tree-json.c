#include "ctl/analysis/tree.h"

int ctl_tree_json_heading(ctl_tree *tree) {
        if (!tree->json)
                tree->json = ptd_json_new(stdout, false);
        ptd_json_begin_object(tree->json, NULL);
        ptd_json_string(tree->json, "type", "thread");
        ptd_json_i64(tree->json, "pid", ptd_thread_pid(tree->thread));
        ptd_json_i64(tree->json, "tid", ptd_thread_tid(tree->thread));
        ptd_json_string(tree->json, "name", ptd_thread_name(tree->thread));
        ctl_subject_json_clock(tree->subject, tree->json);
        ptd_json_end_object(tree->json);
        return ptd_json_finish(tree->json);
}

int ctl_tree_print_json(ctl_tree *tree, const ptd_call_event *event, uint32_t depth) {
        static const char *const types[] = {
                [PTD_CALL_ENTER] = "call",
                [PTD_CALL_GAP] = "gap",
                [PTD_CALL_OFF_CPU] = "off-cpu",
        };
        ptd_json *json = tree->json;
        ptd_wait wait;

        ptd_json_begin_object(json, NULL);
        ptd_json_string(json, "type", types[event->kind]);
        ptd_json_i64(json, "tid", ptd_thread_tid(tree->thread));
        ptd_json_u64(json, "depth", depth);
        if (event->time_ns != 0)
                ptd_json_decimal(json, "timeNs", event->time_ns);
        if (event->time_ns != 0 && tree->event.time_ns != 0)
                ptd_json_i64(json, "offsetNs", (int64_t) (event->time_ns - tree->event.time_ns));
        if (ctl_tree_is_after_event(tree, event))
                ptd_json_bool(json, "afterEvent", true);

        if (event->kind == PTD_CALL_ENTER) {
                ctl_json_call(tree->subject, json, event->call);
        } else if (event->kind == PTD_CALL_GAP) {
                ptd_json_string(json, "cause", event->cause);
        } else {
                ptd_json_u64(json, "durationNs", event->until_ns - event->time_ns);
                ptd_json_bool(json, "preempted", event->preempted);
                if (ctl_tree_explain_wait(tree, event, &wait))
                        ptd_wait_json(tree->subject->analysis, &wait, json);
        }
        ptd_json_end_object(json);
        return ptd_json_finish(json);
}
