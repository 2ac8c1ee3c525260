#include "lib/analysis/why/values.h"

#include <inttypes.h>

#include "lib/analysis/history/time-zero.h"
#include "lib/base/text.h"

static const char *const action_names[] = {
        [PTD_ORIGIN_STORED] = "stored",     [PTD_ORIGIN_COMPUTED] = "computed",
        [PTD_ORIGIN_SET] = "set",           [PTD_ORIGIN_RETURNED] = "returned",
        [PTD_ORIGIN_RECEIVED] = "received", [PTD_ORIGIN_LOADED] = "loaded",
        [PTD_ORIGIN_LEFT] = "left",         [PTD_ORIGIN_ALLOCATED] = "allocated",
        [PTD_ORIGIN_FREED] = "freed",
};

void ptd_why_values_clear(ptd_why_values *values) {
        PTD_FOREACH(frame, values->frames, values->n_frames)
                free(frame->arguments);
        free(values->frames);
        *values = (ptd_why_values){ 0 };
}

static const char *grade_name(bool proven) {
        return proven ? "proven" : "assumed";
}

static ptd_phrase describe(const ptd_why_values *values, const ptd_origin *origin) {
        bool of_memory = origin->action == PTD_ORIGIN_FREED || origin->action == PTD_ORIGIN_ALLOCATED;
        ptd_phrase text = ptd_phrase_format(
                "%s %s", origin->action == PTD_ORIGIN_RETURNED ? "got" : action_names[origin->action],
                origin->value.text[0] ? origin->value.text : "it");

        if (origin->name.text[0])
                ptd_phrase_append(&text, "%s %s",
                                  of_memory                             ? ", which holds"
                                  : origin->action == PTD_ORIGIN_LOADED ? " from"
                                                                        : " in",
                                  origin->name.text);
        if (origin->via.text[0] && !of_memory)
                ptd_phrase_append(&text, " %s %s",
                                  origin->action == PTD_ORIGIN_RETURNED ? "from" : "through",
                                  origin->via.text);
        if (origin->caller.address != 0)
                ptd_phrase_append(&text, ", under %s", ptd_context_who(&origin->caller).text);
        if (origin->of_address)
                ptd_phrase_append(&text, ", for the address");
        if (origin->thread != values->thread)
                ptd_phrase_append(&text, ", on thread %" PRId64, ptd_thread_tid(origin->thread));
        return text;
}

void ptd_why_values_print(const ptd_why_values *values, uint64_t zero_ns, const char *heading,
                          const char *plain, FILE *file) {
        int width = 0;

        if (!values)
                return;
        fprintf(file, "%s\n", PTD_ESCAPED(values->explanation.text));
        if (values->caveat)
                fprintf(file, "Memory is only assumed, since %s.\n", values->caveat);
        if (values->n_origins > 0)
                fprintf(file, "\n%sWhere the value came from%s, newest first\n", heading, plain);

        PTD_FOREACH(origin, values->origins, values->n_origins)
                width = PTD_MAX(width, (int) strlen(PTD_ESCAPED(ptd_context_who(&origin->context).text)));
        PTD_FOREACH(origin, values->origins, values->n_origins)
                fprintf(file, "%10s  %-*s  %-7s  %s\n",
                        origin->time_ns && zero_ns ? ptd_format_offset(origin->time_ns, zero_ns).text : "",
                        width, PTD_ESCAPED(ptd_context_who(&origin->context).text),
                        grade_name(origin->proven && (origin->value.proven || !origin->value.text[0])),
                        PTD_ESCAPED(describe(values, origin).text));
}

static const char *unless_empty(const char *text) {
        return *text ? text : NULL;
}

static void add_origin(const ptd_origin *origin, uint64_t zero_ns, ptd_json *json) {
        ptd_json_begin_object(json, NULL);
        ptd_json_string(json, "action", action_names[origin->action]);
        ptd_context_json(&origin->context, json);
        ptd_json_string(json, "via", unless_empty(origin->via.text));
        if (origin->caller.address != 0) {
                ptd_json_begin_object(json, "caller");
                ptd_context_json(&origin->caller, json);
                ptd_json_end_object(json);
        }
        ptd_json_i64(json, "tid", ptd_thread_tid(origin->thread));
        ptd_json_decimal(json, "id", origin->id);
        if (origin->time_ns != 0)
                ptd_json_decimal(json, "timeNs", origin->time_ns);
        if (origin->time_ns != 0 && zero_ns != 0)
                ptd_json_i64(json, "offsetNs", (int64_t) (origin->time_ns - zero_ns));
        ptd_json_string(json, "name", unless_empty(origin->name.text));
        ptd_json_string(json, "value", unless_empty(origin->value.text));
        ptd_json_string(json, "grade",
                        grade_name(origin->proven && (origin->value.proven || !origin->value.text[0])));
        if (origin->of_address)
                ptd_json_bool(json, "ofAddress", true);
        ptd_json_end_object(json);
}

void ptd_why_values_json(const ptd_why_values *values, uint64_t zero_ns, ptd_json *json) {
        if (!values)
                return;
        ptd_json_begin_object(json, "value");
        ptd_json_string(json, "finding", values->finding);
        ptd_json_string(json, "explanation", values->explanation.text);
        ptd_json_string(json, "onlyAssumedSince", values->caveat);
        ptd_json_u64(json, "recoveredInstructions", values->n_recovered);
        ptd_json_end_object(json);

        ptd_json_begin_array(json, "origin");
        PTD_FOREACH(origin, values->origins, values->n_origins)
                add_origin(origin, zero_ns, json);
        ptd_json_end_array(json);
}

/* The stack counts repeated frames once and leaves stubs out, so a frame is found by its function. */
static const ptd_frame_arguments *find_frame(const ptd_why_values *values, const ptd_frame_list *stack,
                                             size_t frame) {
        const ptd_function *function = stack->frames[frame].function;
        uint64_t n_inner = 0;

        PTD_FOREACH(inner, stack->frames, frame)
                n_inner += inner->function == function ? inner->count : 0;
        PTD_FOREACH(known, values ? values->frames : NULL, values ? values->n_frames : 0)
                if (known->function == function && n_inner-- == 0)
                        return known;
        return NULL;
}

void ptd_why_arguments_append(const ptd_why_values *values, const ptd_frame_list *stack, size_t frame,
                              ptd_phrase *note) {
        const ptd_frame_arguments *found = find_frame(values, stack, frame);

        PTD_FOREACH(argument, found ? found->arguments : NULL, found ? found->count : 0)
                ptd_phrase_append(note, "%s%s%s=%s%s", note->text[0] ? ", " : "", argument->name,
                                  argument->at_entry ? "@entry" : "", argument->value.text,
                                  argument->value.proven ? "" : " (assumed)");
}

void ptd_why_arguments_json(const ptd_why_values *values, const ptd_frame_list *stack, size_t frame,
                            ptd_json *json) {
        const ptd_frame_arguments *found = find_frame(values, stack, frame);

        if (!found || found->count == 0)
                return;
        ptd_json_begin_array(json, "arguments");
        PTD_FOREACH(argument, found->arguments, found->count) {
                ptd_json_begin_object(json, NULL);
                ptd_json_string(json, "name", argument->name);
                ptd_json_string(json, "value", argument->value.text);
                ptd_json_string(json, "grade", grade_name(argument->value.proven));
                if (argument->at_entry)
                        ptd_json_bool(json, "atEntry", true);
                ptd_json_end_object(json);
        }
        ptd_json_end_array(json);
}
