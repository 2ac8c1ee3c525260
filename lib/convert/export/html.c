/* The page is lib/convert/export/page, with the trace put in as blocks of JSON. data.js there reads them. */
#include "lib/analysis/history/time-zero.h"
#include "lib/analysis/why/why.h"
#include "lib/base/text.h"
#include "lib/convert/export/call-lines.h"
#include "lib/convert/export/number-list.h"
#include "lib/convert/export/wait-list.h"

/* Defines a string that holds a file of the page. The assembler finds it on the include path. */
#define EMBED(symbol, name)                                                            \
        __asm__(".pushsection .rodata\n" #symbol ":\n"                                 \
                ".incbin \"lib/convert/export/page/" name "\"\n.byte 0\n.popsection"); \
        extern const char symbol[] __attribute__((visibility("hidden")))

EMBED(ptd_html_page, "page.html");
EMBED(ptd_html_style, "style.css");
EMBED(ptd_html_format, "format.js");
EMBED(ptd_html_data, "data.js");
EMBED(ptd_html_paint, "paint.js");
EMBED(ptd_html_calls, "calls.js");
EMBED(ptd_html_timeline, "timeline.js");
EMBED(ptd_html_picture, "timeline-picture.js");
EMBED(ptd_html_flame, "flame.js");
EMBED(ptd_html_panel, "panel.js");
EMBED(ptd_html_link, "link.js");
EMBED(ptd_html_input, "input.js");
EMBED(ptd_html_main, "main.js");

#define STYLE_MARK "<!-- style -->"
#define SCRIPTS_MARK "<!-- data and scripts -->"

/* Slices are counted by length, in buckets that grow by an eighth of a power of two. */
#define BUCKET_BITS 3
#define N_BUCKETS (64 << BUCKET_BITS)

/* Source lines are looked up for so many of the last instructions of the event's thread, and for as many of
 * all others together. */
#define LINED_INSTRUCTIONS 200000
#define MIN_LINED_INSTRUCTIONS 1000

#define SLICE_NUMBERS 6

/* What a slice has beside its remark. */
enum {
        MARK_NO_START = 0x10,
        MARK_NO_END = 0x20,
        MARK_AT_EVENT = 0x40,
};

typedef struct html_writer {
        ptd_slicer slicer;
        FILE *file;
        ptd_number_list numbers;
        uint64_t calls_by_length[N_BUCKETS];
        uint64_t min_length, left_out;
        ptd_json *summary; /* in memory, and last on the page */
        ptd_call_lines *lines;
        ptd_wait_list waits;
        uint64_t zero_ns;
        bool holds_event; /* there is one, and the window does not end before it */

        /* Of the thread that is being written. */
        uint64_t previous_start;
        uint32_t n_slices;
        bool has_event;
        uint64_t event_id; /* its item, or PTD_NO_ITEM if the history does not reach it */
} html_writer;

static void writer_clear(html_writer *state) {
        ptd_slicer_clear(&state->slicer);
        ptd_wait_list_clear(&state->waits);
        ptd_json_freep(&state->summary);
        ptd_call_lines_free(state->lines);
}

static unsigned bucket_of(uint64_t length) {
        unsigned shift = 63 - __builtin_clzll(length | 1 << BUCKET_BITS) - BUCKET_BITS;

        return (shift << BUCKET_BITS) + (length >> shift);
}

static uint64_t least_in_bucket(unsigned bucket) {
        unsigned shift = PTD_MAX(bucket >> BUCKET_BITS, 1) - 1;

        return (uint64_t) (bucket - (shift << BUCKET_BITS)) << shift;
}

static int count_slice(const ptd_slice *slice, void *userdata) {
        html_writer *state = userdata;

        state->calls_by_length[bucket_of(slice->end - slice->start)] += slice->call != NULL;
        return 0;
}

static int count_block(const ptd_call_block *block, void *userdata) {
        html_writer *state = userdata;

        for (size_t i = 0; i < block->count; i++)
                state->calls_by_length[bucket_of(ptd_brief_duration_ns(block->calls + i))]++;
        return 0;
}

/* No call outlasts its caller, so those that are kept still nest. */
static void choose_min_length(html_writer *state, uint64_t max_calls) {
        uint64_t kept = 0;

        for (unsigned bucket = N_BUCKETS; bucket-- > 0;) {
                kept += state->calls_by_length[bucket];
                if (kept > max_calls) {
                        state->min_length = least_in_bucket(bucket + 1);
                        return;
                }
        }
}

static bool spans_event(const html_writer *state, const ptd_slice *slice) {
        return state->holds_event && slice->start <= state->zero_ns && state->zero_ns <= slice->end;
}

/* Times are only good to a clock tick, so where there is an item, that decides. */
static bool event_lies_in(const html_writer *state, const ptd_slice *slice) {
        const ptd_call *call = slice->call;

        if (!state->has_event)
                return false;
        /* The window may begin between the event's item and the time that the kernel gave it. */
        if (call->start == PTD_START_EARLIER && slice->start == state->slicer.export->window.since_ns &&
            call->first_id > state->event_id)
                return spans_event(state, slice);
        if (state->event_id != PTD_NO_ITEM)
                return call->first_id < state->event_id + (call->start >= PTD_START_EARLIER) &&
                       (state->event_id <= call->last_id || call->end == PTD_END_OPEN);
        return state->slicer.clocked ? spans_event(state, slice) && call->samples == 0
                                     : call->end == PTD_END_OPEN;
}

static unsigned marks_of(const html_writer *state, const ptd_slice *slice) {
        ptd_remark remark = ptd_slice_remark(slice->call);
        bool neither = remark == PTD_REMARK_NO_START_OR_END;

        return remark | (neither || remark == PTD_REMARK_NO_START ? MARK_NO_START : 0) |
               (neither || remark == PTD_REMARK_NO_END ? MARK_NO_END : 0) |
               (event_lies_in(state, slice) ? MARK_AT_EVENT : 0);
}

/* What is kept for the event's sake has callers that are kept for it too. */
static bool is_left_out(const html_writer *state, const ptd_slice *slice) {
        const ptd_call *call = slice->call;

        if (slice->end - slice->start >= state->min_length || spans_event(state, slice))
                return false;
        if (!call)
                return state->slicer.names[slice->name].kind != PTD_SLICE_GAP || slice->depth > 0;
        return call->end != PTD_END_OPEN && !event_lies_in(state, slice);
}

/* In place of a call's count and marks: the wait's number, and how long before its end the waker acted. */
static int number_wait(html_writer *state, const ptd_slice *slice, uint64_t *ret_number,
                       uint64_t *ret_lead) {
        ptd_arrow_end from, to;
        ptd_slice_wait wait;

        ptd_slice_wait_explain(&state->slicer, slice, &wait);
        *ret_lead = ptd_slice_wake_arrow(&state->slicer, slice, &from, &to) ? to.time_ns - from.time_ns : 0;
        return ptd_wait_list_add(&state->waits, &wait, ret_number);
}

static int begin_slice(const ptd_slice *slice, void *userdata) {
        html_writer *state = userdata;
        const ptd_call *call = slice->call;
        bool left_out = is_left_out(state, slice);
        int r = call ? ptd_call_lines_enter(state->lines, call, left_out ? PTD_NO_SLICE : state->n_slices)
                     : 0;

        if (r < 0 || left_out) {
                state->left_out += call != NULL;
                return r;
        }

        uint64_t numbers[SLICE_NUMBERS] = {
                slice->depth,
                slice->name,
                slice->start - PTD_EXCHANGE(state->previous_start, slice->start),
                slice->end - slice->start,
                call ? call->instructions + call->samples : 0,
                call ? marks_of(state, slice) : 0,
        };
        if (slice->interval && number_wait(state, slice, numbers + 4, numbers + 5) < 0)
                return -ENOMEM;
        state->n_slices++;
        return ptd_number_list_add(&state->numbers, numbers, PTD_ELEMENTS(numbers));
}

/* Takes one that is far from the event, and has no source lines. */
static int put_block(const ptd_call_block *block, void *userdata) {
        html_writer *state = userdata;
        int r = 0;

        if (state->zero_ns - block->time_ns <= UINT16_MAX ||
            (state->has_event && state->event_id - block->id <= UINT16_MAX) ||
            ptd_call_lines_wait_before(state->lines, block->id + UINT16_MAX + 1))
                return PTD_BLOCK_DECLINED;

        for (const ptd_brief_call *call = block->calls; r == 0 && call < block->calls + block->count;
             call++) {
                uint64_t start = block->time_ns + call->from.time_ns;

                if (ptd_brief_duration_ns(call) < state->min_length) {
                        state->left_out += 1 + call->n_inside;
                        call += call->n_inside;
                        continue;
                }
                state->n_slices++;
                r = ptd_number_list_add(&state->numbers,
                                        (uint64_t[SLICE_NUMBERS]){
                                                block->depth + call->depth,
                                                ptd_slicer_name(&state->slicer, call->function),
                                                start - PTD_EXCHANGE(state->previous_start, start),
                                                ptd_brief_duration_ns(call), ptd_brief_instructions(call) },
                                        SLICE_NUMBERS);
        }
        return r;
}

static int end_slice(const ptd_slice *slice, void *userdata) {
        html_writer *state = userdata;

        return slice->call ? ptd_call_lines_leave(state->lines, slice->call) : 0;
}

static int begin_thread(html_writer *state, ptd_thread *thread, ptd_error *err) {
        ptd_trace *trace = ptd_thread_trace(thread);
        size_t lined = PTD_MAX(LINED_INSTRUCTIONS / ptd_trace_thread_count(trace), MIN_LINED_INSTRUCTIONS);
        int r = 0;

        state->previous_start = state->slicer.first;
        state->n_slices = 0;
        state->has_event = state->holds_event && thread == ptd_time_zero_thread(trace);
        if (state->has_event)
                r = ptd_time_zero_id(thread, &state->event_id, err);
        if (r < 0)
                return r;
        if (r == 0)
                state->event_id = PTD_NO_ITEM;
        if (state->has_event || state->slicer.export->thread)
                lined = LINED_INSTRUCTIONS;
        return ptd_call_lines_begin_thread(state->lines, thread, lined, err);
}

static int put_thread(ptd_thread *thread, void *userdata, ptd_error *err) {
        html_writer *state = userdata;
        const ptd_slice_sink sink = { begin_slice, end_slice, state, put_block };
        const uint64_t *pairs;
        size_t n_pairs;
        int r = begin_thread(state, thread, err);

        if (r < 0)
                return r;
        ptd_json_begin_object(state->summary, NULL);
        ptd_json_i64(state->summary, "pid", ptd_thread_pid(thread));
        ptd_json_i64(state->summary, "tid", ptd_thread_tid(thread));
        ptd_json_string(state->summary, "name", PTD_ESCAPED(ptd_export_thread_name(thread)));
        ptd_json_end_object(state->summary);

        ptd_number_list_begin(&state->numbers, "slices");
        r = ptd_slicer_run(&state->slicer, thread, &sink, err) ?: ptd_number_list_end(&state->numbers);
        if (r < 0)
                return r;
        ptd_number_list_begin(&state->numbers, "lines");
        n_pairs = ptd_call_lines_pairs(state->lines, &pairs);
        return ptd_number_list_add(&state->numbers, pairs, n_pairs) ?: ptd_number_list_end(&state->numbers);
}

static int put_cpu_slice(const ptd_cpu_slice *slice, void *userdata) {
        html_writer *state = userdata;
        const uint64_t numbers[] = {
                slice->cpu,
                ptd_thread_tid(slice->thread),
                slice->start - state->slicer.first,
                slice->end - slice->start,
        };

        return ptd_number_list_add(&state->numbers, numbers, PTD_ELEMENTS(numbers));
}

static int describe_why(html_writer *state, ptd_error *err) {
        const ptd_export *export = state->slicer.export;
        PTD_AUTO(ptd_why_freep) ptd_why *why = NULL;
        PTD_AUTO(ptd_freep) char *text = NULL;
        size_t size;
        FILE *memory;
        /* However late the export begins, the event has its whole stack. */
        const ptd_window window = { .until_ns = export->window.until_ns };
        int r = ptd_why_new(export->analysis, export->thread, window, &why, err);

        if (r < 0)
                return r;
        memory = open_memstream(&text, &size);
        if (!memory)
                return ptd_error_oom(err);
        ptd_why_print(why, NULL, memory);
        if (fclose(memory) != 0)
                return ptd_error_oom(err);
        ptd_json_string(state->summary, "whyText", text);
        ptd_why_json(why, state->summary, "why");
        return 0;
}

static void describe_names(html_writer *state) {
        ptd_json *json = state->summary;

        ptd_json_begin_array(json, "names");
        PTD_FOREACH(name, state->slicer.names, state->slicer.n_names) {
                ptd_json_begin_object(json, NULL);
                ptd_json_string(json, "text", name->text);
                ptd_json_string(json, "module", name->module);
                ptd_json_u64(json, "kind", name->kind);
                ptd_json_end_object(json);
        }
        ptd_json_end_array(json);

        ptd_json_begin_array(json, "notes");
        for (ptd_remark remark = 0; remark < PTD_REMARK_COUNT; remark++)
                ptd_json_string(json, NULL, ptd_remark_text(remark));
        ptd_json_end_array(json);
}

/* 0 stands for none. */
static void describe_time(html_writer *state, const char *key, uint64_t time_ns) {
        if (time_ns != 0 && state->slicer.clocked)
                ptd_json_i64(state->summary, key, (int64_t) (time_ns - state->slicer.first));
}

static void describe_trace(html_writer *state, const char *title) {
        const ptd_bundle *bundle = ptd_export_bundle(state->slicer.export);
        ptd_json *json = state->summary;

        ptd_json_string(json, "title", PTD_ESCAPED(title));
        ptd_json_string(json, "host", PTD_ESCAPED(bundle->host.name ?: ""));
        ptd_json_string(json, "target", PTD_ESCAPED(bundle->recording.target ?: ""));
        ptd_json_u64(json, "endUnixMs", bundle->recording.end_realtime_ns / PTD_NS_PER_MSEC);
        ptd_json_bool(json, "holdsEvent", state->holds_event);
        ptd_json_bool(json, "crashed",
                      state->holds_event &&
                              (bundle->trigger.signal != 0 || bundle->trigger.kind == PTD_TRIGGER_CRASH));
        describe_time(state, "zero", state->zero_ns);
        describe_time(state, "since", state->slicer.export->window.since_ns);
        describe_time(state, "until", state->slicer.export->window.until_ns);
        ptd_json_bool(json, "clocked", state->slicer.clocked);
        ptd_json_u64(json, "resolution", ptd_clock_resolution_ns(state->slicer.export->analysis));
        ptd_json_bool(json, "sampled", bundle->type == PTD_BUNDLE_SAMPLE);
        ptd_json_u64(json, "length", state->slicer.last - state->slicer.first);
        ptd_json_u64(json, "minLength", state->min_length);
        ptd_json_u64(json, "leftOut", state->left_out);
}

/* In JSON a '<' can only be inside a string, and without one no name can end the element. */
static int put_summary(html_writer *state) {
        const char *text;
        size_t size;
        int r = ptd_json_text(state->summary, &text, &size);

        if (r < 0)
                return r;
        fputs("<script type=\"application/json\" id=\"summary\">", state->file);
        for (const char *bracket; (bracket = strchr(text, '<')); text = bracket + 1)
                fprintf(state->file, "%.*s\\u003c", (int) (bracket - text), text);
        fprintf(state->file, "%s</script>\n", text);
        return 0;
}

static int put_data(html_writer *state, const char *title, ptd_error *err) {
        int r;

        ptd_json_begin_object(state->summary, NULL);
        r = describe_why(state, err);
        if (r < 0)
                return r;
        ptd_json_begin_array(state->summary, "threads");
        r = ptd_export_each_thread(state->slicer.export, put_thread, state, err);
        ptd_json_end_array(state->summary);
        if (r < 0)
                return r;

        ptd_number_list_begin(&state->numbers, "cpus");
        r = ptd_slicer_each_cpu_slice(&state->slicer, put_cpu_slice, state);
        if (r >= 0)
                r = ptd_number_list_end(&state->numbers);
        if (r < 0)
                return r;
        describe_names(state);
        ptd_call_lines_describe(state->lines, state->summary);
        ptd_wait_list_describe(&state->waits, state->summary, "waits");
        describe_trace(state, title);
        ptd_json_end_object(state->summary);
        return put_summary(state);
}

/* Stretches the axis to the event, which the threads may have spent blocked or unseen. */
static void place_event(html_writer *state) {
        ptd_trace *trace = ptd_analysis_trace(state->slicer.export->analysis);
        ptd_window window = state->slicer.export->window;
        ptd_slicer *slicer = &state->slicer;

        state->zero_ns = slicer->clocked ? ptd_time_zero_ns(trace) : 0;
        state->holds_event = (state->zero_ns != 0 || ptd_time_zero_thread(trace)) &&
                             (window.until_ns == 0 || window.until_ns >= state->zero_ns);
        if (slicer->last == 0 && slicer->clocked) {
                slicer->last = PTD_MAX(window.until_ns ?: state->zero_ns, window.since_ns);
                slicer->first = window.since_ns ?: slicer->last;
        }
        if (state->holds_event)
                slicer->last = PTD_MAX(slicer->last, state->zero_ns);
}

/* Writes the page up to a mark, and returns what follows that. */
static const char *put_until(FILE *file, const char *page, const char *mark) {
        const char *at = strstr(page, mark);

        fwrite(page, 1, at - page, file);
        return at + strlen(mark);
}

int ptd_export_html(ptd_export *export, const char *title, uint64_t max_calls, FILE *file, ptd_error *err) {
        const char *const scripts[] = { ptd_html_format,   ptd_html_data,    ptd_html_paint, ptd_html_calls,
                                        ptd_html_timeline, ptd_html_picture, ptd_html_flame, ptd_html_panel,
                                        ptd_html_link,     ptd_html_input,   ptd_html_main };
        PTD_AUTO(writer_clear)
        html_writer state = { .slicer = ptd_slicer_make(export),
                              .file = file,
                              .summary = ptd_json_new(NULL, false),
                              .lines = ptd_call_lines_new(export) };
        const char *page = ptd_html_page;
        int r;

        if (!state.lines)
                return ptd_error_oom(err);
        ptd_number_list_init(&state.numbers, file);
        state.slicer.max_depth = UINT32_MAX - 1;
        r = ptd_slicer_measure(
                &state.slicer,
                &(ptd_slice_sink){ .begin = count_slice, .userdata = &state, .block = count_block }, err);

        if (r < 0)
                return r;
        choose_min_length(&state, max_calls);
        place_event(&state);

        page = put_until(file, page, STYLE_MARK);
        fprintf(file, "<style>\n%s</style>", ptd_html_style);
        page = put_until(file, page, SCRIPTS_MARK);
        r = put_data(&state, title, err);
        if (r < 0)
                return r;
        PTD_FOREACH(script, scripts, PTD_ELEMENTS(scripts))
                fprintf(file, "<script>\n%s</script>\n", *script);
        fputs(page, file);
        return 0;
}
