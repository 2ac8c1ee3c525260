#include "ctl/store/summary.h"

#include <fnmatch.h>

#include "ctl/control/request.h"
#include "lib/analysis/history/time-zero.h"
#include "lib/analysis/why/why.h"
#include "lib/symbols/unwinder.h"

/* With these and the number of frames, a summary always fits a label. */
#define NAME_BYTES 300
#define SENTENCE_BYTES 1200

#define MAX_RETURN_SLOTS 64

static bool return_slots;

static const ctl_option options[] = {
        { "return-slots", CTL_FLAG, &return_slots, NULL,
          "With --json, add a line with where the event's stack holds its return addresses" },
        CTL_OPTIONS_FROM(ctl_trace_options),
        { 0 },
};

static void put_text(ptd_json *json, const char *key, const char *text, int limit_bytes) {
        char cut[SENTENCE_BYTES + 1];

        snprintf(cut, sizeof(cut), "%.*s", limit_bytes, text ?: "");
        ptd_json_string(json, key, text ? cut : NULL);
}

/* The frame that the finding chose, or else that of the thread's place. NULL if there is no stack. */
static yajl_val find_blamed(yajl_val thread) {
        const char *place = ctl_text(ptd_json_get(thread, "at"), "function");
        yajl_val first = NULL, at_place = NULL;

        PTD_JSON_FOREACH(frame, ptd_json_get(thread, "stack")) {
                if (ptd_json_get(frame, "blamed"))
                        return frame;
                first = first ?: frame;
                if (!at_place && ptd_streq(ctl_text(frame, "function"), place))
                        at_place = frame;
        }
        return at_place ?: first;
}

/* From the function that is blamed outward. Above it are only those that report a failure, such as abort().
 * A slow call that has returned is no longer on the stack. */
static void put_frames(ptd_json *json, yajl_val why) {
        yajl_val thread = ptd_json_get(why, "thread"), slow = ptd_json_get(why, "slowCall");
        yajl_val blamed = find_blamed(thread);
        const char *returned =
                YAJL_IS_TRUE(ptd_json_get(slow, "returned")) ? ptd_json_get_string(slow, "function") : NULL;
        bool reached = returned;
        size_t count = returned ? 1 : 0;

        put_text(json, "function", returned ?: ptd_json_get_string(blamed, "function"), NAME_BYTES);
        put_text(json, "module", returned ? NULL : ptd_json_get_string(blamed, "module"), NAME_BYTES);
        ptd_json_begin_array(json, "stack");
        if (returned)
                put_text(json, NULL, returned, NAME_BYTES);
        PTD_JSON_FOREACH(frame, ptd_json_get(thread, "stack")) {
                reached = reached || frame == blamed;
                if (reached && count++ < CTL_SUMMARY_FRAMES)
                        put_text(json, NULL, ctl_text(frame, "function"), NAME_BYTES);
        }
        ptd_json_end_array(json);
}

static bool may_be_program(const ptd_file *file) {
        const char *name = basename(file->system_path ?: "");

        return !ptd_file_is_jit(file) && name[0] != '[' && fnmatch("*.so", name, 0) != 0 &&
               fnmatch("*.so.*", name, 0) != 0;
}

/* The kernel mostly puts a program below all else, but not one that is static or started by the loader. */
static const ptd_file *find_program(const ptd_bundle *bundle, uint64_t pid) {
        const ptd_file *program = NULL;

        PTD_FOREACH(process, bundle->processes, bundle->n_processes)
                PTD_FOREACH(mapping, process->mappings, process->n_mappings)
                        if (!program && (uint64_t) process->pid == pid &&
                            may_be_program(&bundle->files[mapping->file]) &&
                            ptd_process_find_mapping(process, mapping->start, bundle->trigger.time_ns) ==
                                    mapping &&
                            (mapping->until_ns == 0 || mapping->until_ns >= bundle->trigger.time_ns))
                                program = &bundle->files[mapping->file];
        return program;
}

static void put_summary(ptd_json *json, const ptd_bundle *bundle, yajl_val why) {
        yajl_val thread = ptd_json_get(why, "thread");
        const ptd_file *program = find_program(bundle, ptd_json_get_u64(thread, "pid", bundle->trigger.pid));

        ptd_json_begin_object(json, NULL);
        ptd_json_string(json, "finding", ptd_json_get_string(why, "finding"));
        put_text(json, "explanation", ptd_json_get_string(why, "explanation") ?: ctl_text(why, "headline"),
                 SENTENCE_BYTES);
        put_frames(json, why);
        if (program) {
                put_text(json, "program", program->system_path, NAME_BYTES);
                put_text(json, "buildId", program->build_id, NAME_BYTES);
        }
        ptd_json_end_object(json);
}

static int to_tree(ptd_json *json, yajl_val *ret, ptd_error *err) {
        const char *text;
        size_t size;

        return ptd_json_text(json, &text, &size) < 0 ? ptd_error_oom(err) : ptd_json_parse(text, ret, err);
}

int ctl_summarize(const ctl_subject *subject, yajl_val *ret, ptd_error *err) {
        PTD_AUTO(ptd_why_freep) ptd_why *why = NULL;
        PTD_AUTO(ptd_json_freep) ptd_json *whole = ptd_json_new(NULL, false);
        PTD_AUTO(ptd_json_freep) ptd_json *summary = ptd_json_new(NULL, false);
        PTD_AUTO(yajl_tree_freep) yajl_val tree = NULL;
        int r = ptd_why_new(subject->analysis, subject->thread, subject->window, &why, err);

        if (r < 0)
                return r;
        ptd_why_json(why, whole, NULL);
        r = to_tree(whole, &tree, err);
        if (r < 0)
                return r;
        put_summary(summary, ptd_trace_bundle(subject->trace), tree);
        return to_tree(summary, ret, err);
}

static void put_return_slots(const ctl_subject *subject, ptd_json *json) {
        const ptd_thread *thread = ptd_time_zero_thread(subject->trace);
        const ptd_task_state *state = thread ? &ptd_thread_task(thread)->state : NULL;
        ptd_unwinder u = { .end = PTD_UNWIND_LOST };
        ptd_stack_image image;
        bool more = state && ptd_thread_state_image(state, &subject->analysis->bundle->stacks, &image);

        ptd_json_begin_object(json, NULL);
        ptd_json_begin_array(json, "returnSlots");
        if (more)
                ptd_unwinder_begin(&u, subject->analysis->symbols, ptd_thread_process(thread),
                                   state->time_ns, &image);
        while (more && u.depth < MAX_RETURN_SLOTS && (more = ptd_unwinder_next(&u)))
                if (!u.interrupted)
                        ptd_json_u64(json, NULL, u.registers.values[PTD_REGISTER_SP] - sizeof(uint64_t));
        ptd_json_end_array(json);
        ptd_json_bool(json, "whole", !more && u.end == PTD_UNWIND_WHOLE);
        ptd_json_end_object(json);
}

static int run(char **operands, ptd_error *err) {
        PTD_AUTO(ctl_subject_clear) ctl_subject subject = { 0 };
        PTD_AUTO(yajl_tree_freep) yajl_val summary = NULL;
        int r = ctl_subject_open(&subject, operands[0], err) ?: ctl_summarize(&subject, &summary, err);

        if (r < 0)
                return r;
        if (ctl_common.json) {
                PTD_AUTO(ptd_json_freep) ptd_json *json = ptd_json_new(stdout, false);

                ptd_json_value(json, NULL, summary);
                r = ctl_json_finish(json, err);
                if (r < 0 || !return_slots)
                        return r;
                put_return_slots(&subject, json);
                return ctl_json_finish(json, err);
        }

        ptd_fputs_escaped(ctl_text(summary, "explanation"), stdout);
        putchar('\n');
        return 0;
}

CTL_VERB(summary) = {
        .name = "summary",
        .group = CTL_GROUP_READ,
        .rank = 90,
        .operands = "BUNDLE",
        .summary = "Explain a snapshot in one sentence",
        .description =
                "The sentence is the one that \"ptctl why\" begins with. With --json, it comes with the top of the stack and the program's build id.",
        .example = "ptctl summary last",
        .options = options,
        .min_operands = 1,
        .max_operands = 1,
        .run = run,
};
