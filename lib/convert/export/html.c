/* The page is lib/convert/export/page, with the trace put in as blocks of JSON. data.js there reads them. */
#include "lib/analysis/why/why.h"
#include "lib/base/text.h"
#include "lib/convert/export/slices.h"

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
EMBED(ptd_html_timeline, "timeline.js");
EMBED(ptd_html_flame, "flame.js");
EMBED(ptd_html_main, "main.js");

#define STYLE_MARK "<!-- style -->"
#define SCRIPTS_MARK "<!-- data and scripts -->"

/* Slices are counted by length, in buckets that grow by an eighth of a power of two. */
#define BUCKET_BITS 3
#define N_BUCKETS (64 << BUCKET_BITS)

typedef struct html_writer {
        ptd_slicer slicer;
        FILE *file;
        uint64_t calls_by_length[N_BUCKETS];
        uint64_t min_length, left_out;
        ptd_json *numbers; /* the open block, or NULL */
        ptd_json *summary; /* in memory, and last on the page */
        uint64_t previous_start;
} html_writer;

static void writer_clear(html_writer *state) {
        ptd_slicer_clear(&state->slicer);
        ptd_json_freep(&state->numbers);
        ptd_json_freep(&state->summary);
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

static void begin_numbers(html_writer *state, const char *class) {
        fprintf(state->file, "<script type=\"application/json\" class=\"%s\">", class);
        state->numbers = ptd_json_new(state->file, false);
        ptd_json_begin_array(state->numbers, NULL);
}

static int put_numbers(html_writer *state, const uint64_t *numbers, size_t count) {
        PTD_FOREACH(number, numbers, count)
                ptd_json_u64(state->numbers, NULL, *number);
        return ptd_export_file_status(state->file);
}

static int end_numbers(html_writer *state) {
        PTD_AUTO(ptd_json_freep) ptd_json *numbers = PTD_STEAL(state->numbers);
        int r;

        ptd_json_end_array(numbers);
        r = ptd_json_finish(numbers);
        fputs("</script>\n", state->file);
        return r;
}

static int put_slice(const ptd_slice *slice, void *userdata) {
        html_writer *state = userdata;
        const ptd_call *call = slice->call;
        const uint64_t numbers[] = {
                slice->depth,
                slice->name,
                slice->start - state->previous_start,
                slice->end - slice->start,
                call ? call->instructions + call->samples : 0,
                call ? ptd_slice_remark(call) : PTD_REMARK_NONE,
        };

        if (slice->end - slice->start < state->min_length &&
            (state->slicer.names[slice->name].kind != PTD_SLICE_GAP || slice->depth > 0)) {
                state->left_out += call != NULL;
                return 0;
        }
        state->previous_start = slice->start;
        return put_numbers(state, numbers, PTD_ELEMENTS(numbers));
}

static int put_thread(ptd_thread *thread, void *userdata, ptd_error *err) {
        html_writer *state = userdata;
        const ptd_slice_sink sink = { .begin = put_slice, .userdata = state };

        ptd_json_begin_object(state->summary, NULL);
        ptd_json_i64(state->summary, "pid", ptd_thread_pid(thread));
        ptd_json_i64(state->summary, "tid", ptd_thread_tid(thread));
        ptd_json_string(state->summary, "name", PTD_ESCAPED(ptd_export_thread_name(thread)));
        ptd_json_end_object(state->summary);

        state->previous_start = state->slicer.first;
        begin_numbers(state, "slices");
        return ptd_slicer_run(&state->slicer, thread, &sink, err) ?: end_numbers(state);
}

static int put_cpu_slice(const ptd_cpu_slice *slice, void *userdata) {
        html_writer *state = userdata;
        const uint64_t numbers[] = {
                slice->cpu,
                ptd_thread_tid(slice->thread),
                slice->start - state->slicer.first,
                slice->end - slice->start,
        };

        return put_numbers(state, numbers, PTD_ELEMENTS(numbers));
}

static int describe_why(html_writer *state, ptd_error *err) {
        const ptd_export *export = state->slicer.export;
        PTD_AUTO(ptd_why_freep) ptd_why *why = NULL;
        PTD_AUTO(ptd_freep) char *text = NULL;
        size_t size;
        FILE *memory;
        int r = ptd_why_new(export->analysis, export->thread, export->window, &why, err);

        if (r < 0)
                return r;
        memory = open_memstream(&text, &size);
        if (!memory)
                return ptd_error_oom(err);
        ptd_why_print(why, NULL, memory);
        if (fclose(memory) != 0)
                return ptd_error_oom(err);
        ptd_json_string(state->summary, "why", text);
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

static void describe_trace(html_writer *state, const char *title) {
        const ptd_bundle *bundle = ptd_export_bundle(state->slicer.export);
        ptd_json *json = state->summary;

        ptd_json_string(json, "title", PTD_ESCAPED(title));
        ptd_json_string(json, "host", PTD_ESCAPED(bundle->host.name ?: ""));
        ptd_json_string(json, "target", PTD_ESCAPED(bundle->recording.target ?: ""));
        ptd_json_u64(json, "endUnixMs", bundle->recording.end_realtime_ns / PTD_NS_PER_MSEC);
        ptd_json_i64(json, "triggerTid", bundle->trigger.tid);
        ptd_json_bool(json, "crashed",
                      bundle->trigger.signal != 0 && state->slicer.export->window.until_ns == 0);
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
        ptd_json_begin_array(state->summary, "threads");
        r = ptd_export_each_thread(state->slicer.export, put_thread, state, err);
        ptd_json_end_array(state->summary);
        if (r < 0)
                return r;

        begin_numbers(state, "stays");
        r = ptd_slicer_each_cpu_slice(&state->slicer, put_cpu_slice, state);
        if (r >= 0)
                r = end_numbers(state);
        if (r >= 0)
                r = describe_why(state, err);
        describe_names(state);
        describe_trace(state, title);
        ptd_json_end_object(state->summary);
        return r < 0 ? r : put_summary(state);
}

/* Writes the page up to a mark, and returns what follows that. */
static const char *put_until(FILE *file, const char *page, const char *mark) {
        const char *at = strstr(page, mark);

        fwrite(page, 1, at - page, file);
        return at + strlen(mark);
}

int ptd_export_html(ptd_export *export, const char *title, uint64_t max_calls, FILE *file, ptd_error *err) {
        const char *const scripts[] = { ptd_html_format,   ptd_html_data,  ptd_html_paint,
                                        ptd_html_timeline, ptd_html_flame, ptd_html_main };
        PTD_AUTO(writer_clear)
        html_writer state = { .slicer = ptd_slicer_make(export),
                              .file = file,
                              .summary = ptd_json_new(NULL, false) };
        const char *page = ptd_html_page;
        int r;

        state.slicer.max_depth = UINT32_MAX - 1;
        r = ptd_slicer_measure(&state.slicer, &(ptd_slice_sink){ .begin = count_slice, .userdata = &state },
                               err);

        if (r < 0)
                return r;
        choose_min_length(&state, max_calls);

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
