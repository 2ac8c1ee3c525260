/* Perfetto's track events: one sequence of packets, in which each name is written once. */
#include "lib/base/text.h"
#include "lib/convert/export/protobuf.h"
#include "lib/convert/export/slice-wait.h"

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
        EVENT_FLOW_IDS = 47,
        EVENT_TERMINATING_FLOW_IDS = 48,
        TYPE_SLICE_BEGIN = 1,
        TYPE_SLICE_END = 2,
        TYPE_INSTANT = 3,

        ANNOTATION_NAME_ID = 1,
        ANNOTATION_UINT = 3,
        ANNOTATION_STRING = 6,
};

enum {
        ARGUMENT_INSTRUCTIONS = 1,
        ARGUMENT_SAMPLES,
        ARGUMENT_NOTE,
        ARGUMENT_WAITING_FOR,
        ARGUMENT_SYSTEM_CALL,
        ARGUMENT_WAKER_TID,
        ARGUMENT_WAKER_FUNCTION,
        ARGUMENT_LOCK_OWNER,
};

static const char *const argument_names[] = {
        [ARGUMENT_INSTRUCTIONS] = "instructions",
        [ARGUMENT_SAMPLES] = "samples",
        [ARGUMENT_NOTE] = "note",
        [ARGUMENT_WAITING_FOR] = "waitingFor",
        [ARGUMENT_SYSTEM_CALL] = "systemCall",
        [ARGUMENT_WAKER_TID] = "wakerTid",
        [ARGUMENT_WAKER_FUNCTION] = "wakerFunction",
        [ARGUMENT_LOCK_OWNER] = "lockOwner",
};

#define CALL_PACKET_LIMIT_BYTES 56

typedef struct perfetto_writer {
        ptd_slicer slicer;
        FILE *file;
        ptd_protobuf packet;
        size_t n_names; /* that have been written */
        uint64_t n_tracks, n_arrows;
        uint64_t track; /* of the lane that is being written */
        ptd_map tracks; /* by the address of a thread or a process */
        uint8_t block[PTD_BLOCK_LIMIT_CALLS * 2 * CALL_PACKET_LIMIT_BYTES];
} perfetto_writer;

static void writer_clear(perfetto_writer *state) {
        ptd_slicer_clear(&state->slicer);
        ptd_map_clear(&state->tracks);
}

static inline ptd_protobuf *begin_packet(perfetto_writer *state) {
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

        for (size_t id = 1; id < PTD_ELEMENTS(argument_names); id++)
                put_interned(packet, INTERNED_ANNOTATION_NAMES, id, argument_names[id]);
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
        ptd_protobuf_number(packet, TRACK_UUID, ++state->n_tracks);
        return packet;
}

static int describe_process(perfetto_writer *state, const ptd_process *process) {
        ptd_map_entry *entry = ptd_map_ensure(&state->tracks, (uintptr_t) process);
        ptd_protobuf *packet;

        if (!entry || entry->number != 0)
                return entry ? 0 : -ENOMEM;
        packet = begin_track(state);
        ptd_protobuf_begin(packet, TRACK_PROCESS);
        ptd_protobuf_number(packet, PROCESS_PID, process->pid);
        ptd_protobuf_string(packet, PROCESS_NAME, PTD_ESCAPED(process->name ?: "process"));
        ptd_protobuf_flush(packet, state->file);
        entry->number = state->n_tracks;
        return 0;
}

/* Makes the track if it is new. An arrow may need it before the thread's turn has come. */
static int find_track(perfetto_writer *state, const ptd_thread *thread, uint64_t *ret) {
        const ptd_process *process = ptd_thread_process(thread);
        ptd_map_entry *entry = describe_process(state, process) < 0
                                       ? NULL
                                       : ptd_map_ensure(&state->tracks, (uintptr_t) thread);

        if (!entry)
                return -ENOMEM;
        if (entry->number == 0) {
                ptd_protobuf *packet = begin_track(state);

                ptd_protobuf_begin(packet, TRACK_THREAD);
                ptd_protobuf_number(packet, THREAD_PID, process->pid);
                ptd_protobuf_number(packet, THREAD_TID, ptd_thread_tid(thread));
                ptd_protobuf_string(packet, THREAD_NAME, PTD_ESCAPED(ptd_export_thread_name(thread)));
                ptd_protobuf_flush(packet, state->file);
                entry->number = state->n_tracks;
        }
        *ret = entry->number;
        return 0;
}

static inline ptd_protobuf *begin_event(perfetto_writer *state, uint64_t track, uint64_t type,
                                        uint64_t time) {
        ptd_protobuf *packet = begin_packet(state);

        ptd_protobuf_number(packet, PACKET_TIMESTAMP, time);
        ptd_protobuf_number(packet, PACKET_SEQUENCE_FLAGS, FLAG_NEEDS_STATE);
        ptd_protobuf_begin(packet, PACKET_TRACK_EVENT);
        ptd_protobuf_number(packet, EVENT_TYPE, type);
        ptd_protobuf_number(packet, EVENT_TRACK_UUID, track);
        return packet;
}

static inline void put_number(ptd_protobuf *packet, uint64_t argument, uint64_t value) {
        ptd_protobuf_begin(packet, EVENT_ANNOTATIONS);
        ptd_protobuf_number(packet, ANNOTATION_NAME_ID, argument);
        ptd_protobuf_number(packet, ANNOTATION_UINT, value);
        ptd_protobuf_end(packet);
}

/* Writes nothing for NULL or "". */
static inline void put_text(ptd_protobuf *packet, uint64_t argument, const char *text) {
        if (!text || !text[0])
                return;
        ptd_protobuf_begin(packet, EVENT_ANNOTATIONS);
        ptd_protobuf_number(packet, ANNOTATION_NAME_ID, argument);
        ptd_protobuf_string(packet, ANNOTATION_STRING, text);
        ptd_protobuf_end(packet);
}

static void put_call(ptd_protobuf *packet, const ptd_slice *slice) {
        const ptd_call *call = slice->call;

        ptd_protobuf_number(packet, EVENT_CATEGORY_IDS, slice->name + 1);
        put_number(packet, call->samples ? ARGUMENT_SAMPLES : ARGUMENT_INSTRUCTIONS,
                   call->samples ?: call->instructions);
        put_text(packet, ARGUMENT_NOTE, ptd_remark_text(ptd_slice_remark(call)));
}

static void put_wait(perfetto_writer *state, const ptd_slice *slice) {
        ptd_protobuf *packet = &state->packet;
        bool woken = slice->interval->record;
        ptd_slice_wait told;

        ptd_slice_wait_explain(&state->slicer, slice, &told);
        put_text(packet, ARGUMENT_NOTE, PTD_ESCAPED(ptd_slice_wait_note(&told).text));
        put_text(packet, ARGUMENT_WAITING_FOR, ptd_wait_kind_name(told.wait.kind));
        put_text(packet, ARGUMENT_SYSTEM_CALL, told.system_call.text);
        if (told.wait.other_tid > 0)
                put_number(packet, woken ? ARGUMENT_WAKER_TID : ARGUMENT_LOCK_OWNER, told.wait.other_tid);
        if (woken && told.wait.other_function)
                put_text(packet, ARGUMENT_WAKER_FUNCTION, PTD_ESCAPED(told.wait.other_function->name));
}

static int begin_slice(const ptd_slice *slice, void *userdata) {
        perfetto_writer *state = userdata;
        ptd_protobuf *packet;

        if (slice->opens_lane && find_track(state, slice->thread, &state->track) < 0)
                return -ENOMEM;
        put_new_names(state);

        packet = begin_event(state, state->track, TYPE_SLICE_BEGIN, slice->start);
        ptd_protobuf_number(packet, EVENT_NAME_ID, slice->name + 1);
        if (slice->call)
                put_call(packet, slice);
        else if (slice->interval)
                put_wait(state, slice);
        ptd_protobuf_flush(packet, state->file);
        return ptd_export_file_status(state->file);
}

/* Perfetto draws an arrow to the start of a slice, so the wait itself cannot be its end. */
static int put_arrow_end(perfetto_writer *state, const ptd_arrow_end *end, uint32_t field) {
        ptd_protobuf *packet;
        uint64_t track;

        if (find_track(state, end->thread, &track) < 0)
                return -ENOMEM;
        packet = begin_event(state, track, TYPE_INSTANT, end->time_ns);
        ptd_protobuf_string(packet, EVENT_NAME, end->label.text);
        ptd_protobuf_fixed64(packet, field, state->n_arrows);
        ptd_protobuf_flush(packet, state->file);
        return 0;
}

static int end_slice(const ptd_slice *slice, void *userdata) {
        perfetto_writer *state = userdata;
        ptd_arrow_end from, to;

        ptd_protobuf_flush(begin_event(state, state->track, TYPE_SLICE_END, slice->end), state->file);
        if (!slice->interval || !ptd_slice_wake_arrow(&state->slicer, slice, &from, &to))
                return 0;
        state->n_arrows++;
        return put_arrow_end(state, &from, EVENT_FLOW_IDS)
                       ?: put_arrow_end(state, &to, EVENT_TERMINATING_FLOW_IDS);
}

/* The two packets of a call, with numbers in them that are as wide as any that take their place. */
typedef struct call_form {
        uint8_t begin[CALL_PACKET_LIMIT_BYTES], end[CALL_PACKET_LIMIT_BYTES];
        size_t begin_size, end_size;
        size_t time_at, name_at, category_at, count_at;
} call_form;

static size_t take_packet(ptd_protobuf *packet, uint8_t *ret) {
        ptd_protobuf_close(packet);
        memcpy(ret, packet->bytes, packet->size);
        return PTD_EXCHANGE(packet->size, 0);
}

static call_form make_form(perfetto_writer *state, uint64_t time) {
        ptd_protobuf *packet = &state->packet;
        call_form form;

        ptd_protobuf_drain(packet, state->file);
        ptd_protobuf_number(begin_packet(state), PACKET_TIMESTAMP, 0);
        form.time_at = take_packet(packet, form.end) - 1;

        begin_event(state, state->track, TYPE_SLICE_BEGIN, time);
        ptd_protobuf_number(packet, EVENT_NAME_ID, PTD_VARINT_MAX(2));
        form.name_at = packet->size - 2;
        ptd_protobuf_number(packet, EVENT_CATEGORY_IDS, PTD_VARINT_MAX(2));
        form.category_at = packet->size - 2;
        put_number(packet, ARGUMENT_INSTRUCTIONS, PTD_VARINT_MAX(3));
        form.count_at = packet->size - 3;
        form.begin_size = take_packet(packet, form.begin);

        form.end_size = take_packet(begin_event(state, state->track, TYPE_SLICE_END, time), form.end);
        return form;
}

/* All calls take the same room, so the place of each packet is known without following the nesting. */
static int put_block(const ptd_call_block *block, void *userdata) {
        perfetto_writer *state = userdata;
        uint64_t time = block->time_ns;
        call_form form;
        size_t size;

        /* Only the low three bytes of a time are filled in. */
        if (time <= PTD_VARINT_MAX(3) || (time ^ (time + UINT16_MAX)) > PTD_VARINT_MAX(3) ||
            state->slicer.n_names > PTD_VARINT_MAX(2))
                return PTD_BLOCK_DECLINED;
        put_new_names(state);
        form = make_form(state, time);
        size = form.begin_size + form.end_size;

        for (size_t i = 0; i < block->count; i++) {
                const ptd_brief_call *call = &block->calls[i];
                uint8_t *begin =
                        state->block + i * size - (call->depth - block->calls->depth) * form.end_size;
                uint8_t *end = begin + form.begin_size + call->n_inside * size;
                uint32_t name = ptd_slicer_name(&state->slicer, call->function) + 1;

                memcpy(begin, form.begin, form.begin_size);
                ptd_varint_fill(begin + form.time_at, 3, time + call->from.time_ns, true);
                ptd_varint_fill(begin + form.name_at, 2, name, false);
                ptd_varint_fill(begin + form.category_at, 2, name, false);
                ptd_varint_fill(begin + form.count_at, 3, ptd_brief_instructions(call), false);
                memcpy(end, form.end, form.end_size);
                ptd_varint_fill(end + form.time_at, 3, time + call->until.time_ns, true);
        }
        fwrite(state->block, size, block->count, state->file);
        return ptd_export_file_status(state->file);
}

static int put_cpu_slice(const ptd_cpu_slice *slice, void *userdata) {
        perfetto_writer *state = userdata;
        ptd_protobuf *packet;

        if (slice->opens_lane) {
                packet = begin_track(state);
                ptd_protobuf_string(packet, TRACK_NAME, ptd_cpu_lane_label(slice).text);
                ptd_protobuf_flush(packet, state->file);
                state->track = state->n_tracks;
        }
        packet = begin_event(state, state->track, TYPE_SLICE_BEGIN, slice->start);
        ptd_protobuf_string(packet, EVENT_NAME, ptd_cpu_slice_label(slice).text);
        ptd_protobuf_flush(packet, state->file);
        ptd_protobuf_flush(begin_event(state, state->track, TYPE_SLICE_END, slice->end), state->file);
        return 0;
}

int ptd_export_perfetto(ptd_export *export, FILE *file, ptd_error *err) {
        PTD_AUTO(writer_clear) perfetto_writer state = { .slicer = ptd_slicer_make(export), .file = file };
        int r;

        start_sequence(&state);
        r = ptd_slicer_run_all(&state.slicer, &(ptd_slice_sink){ begin_slice, end_slice, &state, put_block },
                               err);
        if (r >= 0)
                r = ptd_slicer_each_cpu_slice(&state.slicer, put_cpu_slice, &state);
        if (r >= 0)
                ptd_protobuf_drain(&state.packet, file);
        return r;
}
