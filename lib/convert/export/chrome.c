/* The Trace Event Format as LLDB's "export ctf" writes it: one array of complete events. */
#include "lib/base/json.h"
#include "lib/base/text.h"
#include "lib/convert/export/slice-wait.h"

/* The CPUs' lanes are the threads of a process with an id that no real one has. */
#define CPU_LANES_PID 5000000

typedef struct chrome_writer {
        ptd_slicer slicer;
        FILE *file;
        ptd_json *json;
        uint64_t n_arrows;
} chrome_writer;

static void writer_clear(chrome_writer *state) {
        ptd_slicer_clear(&state->slicer);
        ptd_json_freep(&state->json);
}

static void begin_event(ptd_json *json, const char *name, const char *phase, int64_t pid, int64_t tid) {
        ptd_json_begin_object(json, NULL);
        ptd_json_string(json, "name", name);
        ptd_json_string(json, "ph", phase);
        ptd_json_i64(json, "pid", pid);
        ptd_json_i64(json, "tid", tid);
}

static void put_label(ptd_json *json, const char *what, int64_t pid, int64_t tid, const char *name) {
        begin_event(json, what, "M", pid, tid);
        ptd_json_begin_object(json, "args");
        ptd_json_string(json, "name", PTD_ESCAPED(name));
        ptd_json_end_object(json);
        ptd_json_end_object(json);
}

/* In microseconds; without a clock, as in LLDB, each instruction takes one. */
static void put_length(chrome_writer *state, const char *key, uint64_t length) {
        ptd_json_double(state->json, key, (double) length / (state->slicer.clocked ? PTD_NS_PER_USEC : 1));
}

static void put_times(chrome_writer *state, uint64_t start, uint64_t end) {
        put_length(state, "ts", start - state->slicer.first);
        put_length(state, "dur", end - start);
}

static void put_arguments(ptd_json *json, const ptd_call *call, const ptd_slice_name *name) {
        ptd_json_begin_object(json, "args");
        ptd_json_begin_object(json, "Metadata");
        if (call->samples > 0)
                ptd_json_u64(json, "Number of Samples", call->samples);
        else
                ptd_json_u64(json, "Number of Instructions", call->instructions);
        ptd_json_end_object(json);
        ptd_json_string(json, "module", name->module);
        ptd_json_string(json, "note", ptd_remark_text(ptd_slice_remark(call)));
        ptd_json_end_object(json);
}

static void put_wait(chrome_writer *state, const ptd_slice *slice) {
        ptd_slice_wait wait;

        ptd_slice_wait_explain(&state->slicer, slice, &wait);
        ptd_json_begin_object(state->json, "args");
        ptd_json_string(state->json, "note", PTD_ESCAPED(ptd_slice_wait_note(&wait).text));
        ptd_wait_json(state->slicer.export->analysis, &wait.wait, state->json);
        ptd_json_end_object(state->json);
}

/* An arrow has to be tied to an event, and samples may have none at that moment. */
static void put_arrow_end(chrome_writer *state, const ptd_arrow_end *end, const char *phase) {
        int64_t pid = ptd_thread_pid(end->thread), tid = ptd_thread_tid(end->thread);

        begin_event(state->json, end->label.text, "X", pid, tid);
        ptd_json_string(state->json, "cat", "wake");
        put_times(state, end->time_ns, end->time_ns);
        ptd_json_end_object(state->json);

        begin_event(state->json, "wake", phase, pid, tid);
        ptd_json_string(state->json, "cat", "wake");
        ptd_json_u64(state->json, "id", state->n_arrows);
        ptd_json_string(state->json, "bp", "e");
        put_length(state, "ts", end->time_ns - state->slicer.first);
        ptd_json_end_object(state->json);
}

static int put_slice(const ptd_slice *slice, void *userdata) {
        static const char *const categories[] = {
                [PTD_SLICE_CALL] = "call", [PTD_SLICE_GAP] = "gap", [PTD_SLICE_OFF_CPU] = "offCpu"
        };
        chrome_writer *state = userdata;
        const ptd_slice_name *name = state->slicer.names + slice->name;
        int64_t pid = ptd_thread_pid(slice->thread), tid = ptd_thread_tid(slice->thread);
        ptd_arrow_end from, to;

        if (slice->opens_lane) {
                put_label(state->json, "process_name", pid, tid,
                          ptd_thread_process(slice->thread)->name ?: "process");
                put_label(state->json, "thread_name", pid, tid, ptd_export_thread_name(slice->thread));
        }
        begin_event(state->json, name->text, "X", pid, tid);
        ptd_json_string(state->json, "cat", categories[name->kind]);
        put_times(state, slice->start, slice->end);
        if (slice->call)
                put_arguments(state->json, slice->call, name);
        if (slice->interval)
                put_wait(state, slice);
        ptd_json_end_object(state->json);
        if (ptd_slice_wake_arrow(&state->slicer, slice, &from, &to)) {
                state->n_arrows++;
                put_arrow_end(state, &from, "s");
                put_arrow_end(state, &to, "f");
        }
        return ptd_export_file_status(state->file);
}

static int put_cpu_slice(const ptd_cpu_slice *slice, void *userdata) {
        int64_t lane = CPU_LANES_PID + slice->cpu;
        chrome_writer *state = userdata;

        if (slice->opens_lane) {
                put_label(state->json, "process_name", CPU_LANES_PID, lane, "CPUs");
                put_label(state->json, "thread_name", CPU_LANES_PID, lane, ptd_cpu_lane_label(slice).text);
        }
        begin_event(state->json, ptd_cpu_slice_label(slice).text, "X", CPU_LANES_PID, lane);
        ptd_json_string(state->json, "cat", "cpu");
        put_times(state, slice->start, slice->end);
        ptd_json_end_object(state->json);
        return 0;
}

int ptd_export_chrome(ptd_export *export, FILE *file, ptd_error *err) {
        PTD_AUTO(writer_clear)
        chrome_writer state = { .slicer = ptd_slicer_make(export),
                                .file = file,
                                .json = ptd_json_new(file, false) };
        const ptd_slice_sink sink = { .begin = put_slice, .userdata = &state };
        /* Readers hold times in doubles, which keep nanoseconds only if they count from nearby. */
        int r = ptd_slicer_measure(&state.slicer, &(ptd_slice_sink){ 0 }, err);

        ptd_json_begin_array(state.json, NULL);
        if (r >= 0)
                r = ptd_slicer_run_all(&state.slicer, &sink, err);
        if (r >= 0)
                r = ptd_slicer_each_cpu_slice(&state.slicer, put_cpu_slice, &state);
        ptd_json_end_array(state.json);
        return r < 0 ? r : ptd_json_finish(state.json);
}
