/* Perfetto's track events: one sequence of packets, in which each name is written once. */
#include "lib/base/text.h"
#include "lib/convert/export/protobuf.h"
#include "lib/convert/export/slices.h"

/* Field numbers and values from Perfetto's perfetto_trace.proto. */
enum {
        TRACE_PACKET = 1,

        PACKET_TIMESTAMP = 8,
        PACKET_SEQUENCE_ID = 10,
        PACKET_TRACK_EVENT = 11,
        PACKET_INTERNED_DATA = 12,
        PACKET_SEQUENCE_FLAGS = 13,
        PACKET_TRACK_DESCRIPTOR = 60,
        FLAG_STATE_CLEARED = 1,
        FLAG_NEEDS_STATE = 2,

        TRACK_UUID = 1,
        TRACK_NAME = 2,
        TRACK_PROCESS = 3,
        TRACK_THREAD = 4,
        PROCESS_PID = 1,
        PROCESS_NAME = 6,
        THREAD_PID = 1,
        THREAD_TID = 2,
        THREAD_NAME = 5,

        INTERNED_EVENT_CATEGORIES = 1,
        INTERNED_EVENT_NAMES = 2,
        INTERNED_ANNOTATION_NAMES = 3,
        INTERNED_ID = 1,
        INTERNED_NAME = 2,

        EVENT_CATEGORY_IDS = 3,
        EVENT_ANNOTATIONS = 4,
        EVENT_TYPE = 9,
        EVENT_NAME_ID = 10,
        EVENT_TRACK_UUID = 11,
        EVENT_NAME = 23,
        TYPE_SLICE_BEGIN = 1,
        TYPE_SLICE_END = 2,

        ANNOTATION_NAME_ID = 1,
        ANNOTATION_UINT = 3,
        ANNOTATION_STRING = 6,
};

enum {
        ARGUMENT_INSTRUCTIONS = 1,
        ARGUMENT_SAMPLES,
        ARGUMENT_NOTE,
};

typedef struct perfetto_writer {
        ptd_slicer slicer;
        FILE *file;
        ptd_protobuf packet;
        size_t n_names;             /* that have been written */
        uint64_t track;             /* the newest one, which events go to */
        const ptd_process *process; /* the last one to get a track */
} perfetto_writer;

static void writer_clear(perfetto_writer *state) {
        ptd_slicer_clear(&state->slicer);
}

static ptd_protobuf *begin_packet(perfetto_writer *state) {
        ptd_protobuf_begin(&state->packet, TRACE_PACKET);
        ptd_protobuf_number(&state->packet, PACKET_SEQUENCE_ID, 1);
        return &state->packet;
}

static void put_interned(ptd_protobuf *packet, uint32_t table, uint64_t id, const char *name) {
        ptd_protobuf_begin(packet, table);
        ptd_protobuf_number(packet, INTERNED_ID, id);
        ptd_protobuf_string(packet, INTERNED_NAME, name);
        ptd_protobuf_end(packet);
}

static ptd_protobuf *begin_interned_data(perfetto_writer *state, uint64_t flags) {
        ptd_protobuf *packet = begin_packet(state);

        ptd_protobuf_number(packet, PACKET_SEQUENCE_FLAGS, flags);
        ptd_protobuf_begin(packet, PACKET_INTERNED_DATA);
        return packet;
}

static void start_sequence(perfetto_writer *state) {
        ptd_protobuf *packet = begin_interned_data(state, FLAG_STATE_CLEARED);

        put_interned(packet, INTERNED_ANNOTATION_NAMES, ARGUMENT_INSTRUCTIONS, "instructions");
        put_interned(packet, INTERNED_ANNOTATION_NAMES, ARGUMENT_SAMPLES, "samples");
        put_interned(packet, INTERNED_ANNOTATION_NAMES, ARGUMENT_NOTE, "note");
        ptd_protobuf_flush(packet, state->file);
}

/* A call's category is its module. */
static void put_new_names(perfetto_writer *state) {
        for (; state->n_names < state->slicer.n_names; state->n_names++) {
                const ptd_slice_name *name = state->slicer.names + state->n_names;
                ptd_protobuf *packet = begin_interned_data(state, FLAG_NEEDS_STATE);

                put_interned(packet, INTERNED_EVENT_CATEGORIES, state->n_names + 1, name->module);
                put_interned(packet, INTERNED_EVENT_NAMES, state->n_names + 1, name->text);
                ptd_protobuf_flush(packet, state->file);
        }
}

static ptd_protobuf *begin_track(perfetto_writer *state) {
        ptd_protobuf *packet = begin_packet(state);

        ptd_protobuf_begin(packet, PACKET_TRACK_DESCRIPTOR);
        ptd_protobuf_number(packet, TRACK_UUID, ++state->track);
        return packet;
}

static void describe_thread(perfetto_writer *state, const ptd_thread *thread) {
        const ptd_process *process = ptd_thread_process(thread);
        ptd_protobuf *packet;

        if (PTD_EXCHANGE(state->process, process) != process) {
                packet = begin_track(state);
                ptd_protobuf_begin(packet, TRACK_PROCESS);
                ptd_protobuf_number(packet, PROCESS_PID, process->pid);
                ptd_protobuf_string(packet, PROCESS_NAME, PTD_ESCAPED(process->name ?: "process"));
                ptd_protobuf_flush(packet, state->file);
        }
        packet = begin_track(state);
        ptd_protobuf_begin(packet, TRACK_THREAD);
        ptd_protobuf_number(packet, THREAD_PID, process->pid);
        ptd_protobuf_number(packet, THREAD_TID, ptd_thread_tid(thread));
        ptd_protobuf_string(packet, THREAD_NAME, PTD_ESCAPED(ptd_export_thread_name(thread)));
        ptd_protobuf_flush(packet, state->file);
}

static ptd_protobuf *begin_event(perfetto_writer *state, uint64_t type, uint64_t time) {
        ptd_protobuf *packet = begin_packet(state);

        ptd_protobuf_number(packet, PACKET_TIMESTAMP, time);
        ptd_protobuf_number(packet, PACKET_SEQUENCE_FLAGS, FLAG_NEEDS_STATE);
        ptd_protobuf_begin(packet, PACKET_TRACK_EVENT);
        ptd_protobuf_number(packet, EVENT_TYPE, type);
        ptd_protobuf_number(packet, EVENT_TRACK_UUID, state->track);
        return packet;
}

static void put_arguments(ptd_protobuf *packet, const ptd_call *call) {
        const char *note = ptd_remark_text(ptd_slice_remark(call));

        ptd_protobuf_begin(packet, EVENT_ANNOTATIONS);
        ptd_protobuf_number(packet, ANNOTATION_NAME_ID,
                            call->samples ? ARGUMENT_SAMPLES : ARGUMENT_INSTRUCTIONS);
        ptd_protobuf_number(packet, ANNOTATION_UINT, call->samples ?: call->instructions);
        ptd_protobuf_end(packet);
        if (note) {
                ptd_protobuf_begin(packet, EVENT_ANNOTATIONS);
                ptd_protobuf_number(packet, ANNOTATION_NAME_ID, ARGUMENT_NOTE);
                ptd_protobuf_string(packet, ANNOTATION_STRING, note);
                ptd_protobuf_end(packet);
        }
}

static int begin_slice(const ptd_slice *slice, void *userdata) {
        perfetto_writer *state = userdata;
        ptd_protobuf *packet;

        if (slice->opens_lane)
                describe_thread(state, slice->thread);
        put_new_names(state);

        packet = begin_event(state, TYPE_SLICE_BEGIN, slice->start);
        ptd_protobuf_number(packet, EVENT_NAME_ID, slice->name + 1);
        if (slice->call) {
                ptd_protobuf_number(packet, EVENT_CATEGORY_IDS, slice->name + 1);
                put_arguments(packet, slice->call);
        }
        ptd_protobuf_flush(packet, state->file);
        return ptd_export_file_status(state->file);
}

static int end_slice(const ptd_slice *slice, void *userdata) {
        perfetto_writer *state = userdata;

        ptd_protobuf_flush(begin_event(state, TYPE_SLICE_END, slice->end), state->file);
        return 0;
}

static int put_cpu_slice(const ptd_cpu_slice *slice, void *userdata) {
        perfetto_writer *state = userdata;
        ptd_protobuf *packet;

        if (slice->opens_lane) {
                packet = begin_track(state);
                ptd_protobuf_string(packet, TRACK_NAME, ptd_cpu_lane_label(slice).text);
                ptd_protobuf_flush(packet, state->file);
        }
        packet = begin_event(state, TYPE_SLICE_BEGIN, slice->start);
        ptd_protobuf_string(packet, EVENT_NAME, ptd_cpu_slice_label(slice).text);
        ptd_protobuf_flush(packet, state->file);
        ptd_protobuf_flush(begin_event(state, TYPE_SLICE_END, slice->end), state->file);
        return 0;
}

int ptd_export_perfetto(ptd_export *export, FILE *file, ptd_error *err) {
        PTD_AUTO(writer_clear) perfetto_writer state = { .slicer = ptd_slicer_make(export), .file = file };
        int r;

        start_sequence(&state);
        r = ptd_slicer_run_all(&state.slicer, &(ptd_slice_sink){ begin_slice, end_slice, &state }, err);
        return r < 0 ? r : ptd_slicer_each_cpu_slice(&state.slicer, put_cpu_slice, &state);
}
