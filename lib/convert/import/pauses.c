/* perf can be told to disable its events and to enable them again, and writes no record of either. So such a
 * pause is worked out here, from what is missing. */
#include "lib/base/bisect.h"
#include "lib/base/text.h"
#include "lib/convert/import/importer.h"
#include "lib/format/packet.h"

#define CAUSE "perf's events were disabled"
/* An interrupt for a full ring stops tracing too, but for microseconds. */
#define MIN_PAUSE_NS (2 * PTD_NS_PER_MSEC)
/* Where all recorded threads slept, the only sign is that perf itself seems to keep its CPU while nothing is
 * switched on any other. A busy program can look so for a short while. */
#define MIN_UNWITNESSED_PAUSE_NS (100 * PTD_NS_PER_MSEC)
/* How far ahead a CPU's next record is looked for. */
#define MAX_LOOKAHEAD 256

typedef enum cpu_use {
        CPU_IDLE,
        CPU_BUSY,
        CPU_CUT_OFF, /* busy, and tracing stopped under the thread that is there */
        N_CPU_USES,
} cpu_use;

/* A time in which a CPU traced. Each AUX record ends one. */
typedef struct span {
        uint64_t from_ns, until_ns;
} span;

typedef struct pause_finder {
        ptd_importer *importer;
        span *spans; /* by their start */
        size_t n_spans, next_span;
        ptd_map uses; /* from a CPU to what its records say of it */
        size_t n_cpus[N_CPU_USES];
        uint64_t active_ns; /* the last sign that events were enabled */
        span silence;       /* the last one that was not taken for a pause */
} pause_finder;

static void finder_clear(pause_finder *state) {
        free(state->spans);
        ptd_map_clear(&state->uses);
}

static int add_pause(ptd_bundle *bundle, span time) {
        ptd_pause *pause = PTD_APPEND(bundle->pauses, bundle->n_pauses);

        if (!pause)
                return -ENOMEM;
        *pause = (ptd_pause){ .from_ns = time.from_ns, .until_ns = time.until_ns, .switches_stopped = true };
        return ptd_set_string(&pause->cause, CAUSE);
}

/* The chunks are sorted by CPU, and each CPU's by offset. */
static uint64_t find_start_ns(const ptd_importer *importer, int32_t cpu, uint64_t offset) {
        const ptd_perf_chunk *chunks = importer->file.chunks;
        size_t after = PTD_BISECT(i, 0, importer->file.n_chunks,
                                  chunks[i].header.cpu < cpu || (chunks[i].header.cpu == cpu &&
                                                                 chunks[i].header.offset <= offset));
        const ptd_perf_chunk *chunk = after > 0 ? chunks + after - 1 : NULL;

        if (!chunk || chunk->header.cpu != cpu)
                return 0;
        return ptd_import_restart_ns(importer->bundle, chunk->packets, offset - chunk->header.offset,
                                     chunk->header.reference_tsc);
}

static int compare_spans(const void *left, const void *right) {
        return PTD_COMPARE(((const span *) left)->from_ns, ((const span *) right)->from_ns);
}

static int list_spans(pause_finder *state) {
        const ptd_perf_file *file = &state->importer->file;
        PTD_AUTO(ptd_map_clear) ptd_map last_stops = { 0 };

        PTD_FOREACH(record, file->records, file->n_records) {
                ptd_bytes body = record->body;
                ptd_map_entry *last_stop;
                ptd_perf_aux aux;
                span *added;

                if (record->type != PERF_RECORD_AUX || !ptd_bytes_take(&body, &aux, sizeof(aux)))
                        continue;
                last_stop = ptd_map_ensure(&last_stops, record->cpu);
                added = PTD_APPEND(state->spans, state->n_spans);
                if (!last_stop || !added)
                        return -ENOMEM;
                /* Without a time at its start, it goes on from the one before. */
                *added =
                        (span){ find_start_ns(state->importer, record->cpu, aux.offset) ?: last_stop->number,
                                record->time_ns };
                last_stop->number = record->time_ns;
        }
        PTD_SORT(state->spans, state->n_spans, compare_spans);
        return 0;
}

/* Judges the silence, if there is one, that ends with a sign of life. */
static int see_activity(pause_finder *state, span activity) {
        span silence = { state->active_ns, activity.from_ns };

        state->active_ns = PTD_MAX(state->active_ns, activity.until_ns);
        if (silence.from_ns == 0 || silence.until_ns < silence.from_ns + MIN_PAUSE_NS)
                return 0;
        if (state->n_cpus[CPU_CUT_OFF] > 0 ||
            (state->n_cpus[CPU_BUSY] > 0 &&
             silence.until_ns - silence.from_ns >= MIN_UNWITNESSED_PAUSE_NS)) {
                state->silence = (span){ 0 };
                return add_pause(state->importer->bundle, silence);
        }
        state->silence = silence;
        return 0;
}

/* An exit stops tracing a moment before its own record. */
static bool exit_follows(const ptd_perf_file *file, const ptd_perf_record *record) {
        const ptd_perf_record *end =
                record + PTD_MIN(MAX_LOOKAHEAD, file->records + file->n_records - record);

        for (const ptd_perf_record *next = record + 1; next < end; next++)
                if (next->cpu == record->cpu)
                        return next->type == PERF_RECORD_EXIT;
        return false;
}

static int see_record(pause_finder *state, const ptd_perf_record *record) {
        bool is_switch = record->type == PERF_RECORD_SWITCH || record->type == PERF_RECORD_SWITCH_CPU_WIDE;
        bool out = is_switch && (record->misc & PERF_RECORD_MISC_SWITCH_OUT);
        bool known = ptd_map_find(&state->uses, record->cpu);
        ptd_map_entry *use = ptd_map_ensure(&state->uses, record->cpu);
        cpu_use before;

        if (!use)
                return -ENOMEM;
        before = use->number;
        if (record->type == PERF_RECORD_AUX && before != CPU_IDLE)
                use->number = exit_follows(&state->importer->file, record) ? CPU_BUSY : CPU_CUT_OFF;
        else if (out || record->type == PERF_RECORD_EXIT)
                use->number = CPU_IDLE;
        else if (is_switch || record->type == PERF_RECORD_ITRACE_START)
                use->number = record->pid != 0 ? CPU_BUSY : CPU_IDLE;
        state->n_cpus[before] -= known;
        state->n_cpus[use->number]++;

        /* One leaves who never came, so that record fell into the last silence. */
        if (record->type == PERF_RECORD_SWITCH && out && before == CPU_IDLE && state->silence.until_ns != 0)
                return add_pause(state->importer->bundle, PTD_EXCHANGE(state->silence, (span){ 0 }));
        return 0;
}

/* A pause is a silence of all records and all rings, in which someone seems to be on a CPU. */
static int find_in_cpus(ptd_importer *importer) {
        PTD_AUTO(finder_clear) pause_finder state = { .importer = importer };
        int r = list_spans(&state);

        for (size_t i = 0; r >= 0 && i < importer->file.n_records; i++) {
                const ptd_perf_record *record = importer->file.records + i;

                /* Before the first trace, there is nothing that a pause could interrupt. */
                while (r >= 0 && state.next_span < state.n_spans &&
                       state.spans[state.next_span].from_ns <= record->time_ns)
                        r = see_activity(&state, state.spans[state.next_span++]);
                if (r >= 0 && state.next_span > 0 && state.next_span < state.n_spans)
                        r = see_activity(&state, (span){ record->time_ns, record->time_ns });
                if (r >= 0)
                        r = see_record(&state, record);
        }
        return r;
}

/* A thread's own ring comes without switch records. There, the sign is an interrupt after which tracing
 * starts anew, and at another address. */
static int find_in_thread(ptd_bundle *bundle, const ptd_blob *packets) {
        const uint8_t *at =
                packets->size > 0 ? memmem(packets->data, packets->size, PTD_PSB, PTD_PSB_SIZE) : NULL;
        uint64_t address = 0, due = 0, restart_ns = 0;
        bool after_fup = false;

        while (at && at < packets->data + packets->size) {
                const uint8_t *end = packets->data + packets->size;
                ptd_packet packet = ptd_packet_read(at, end);
                bool has_address = packet.type >= PTD_PACKET_TIP && packet.type <= PTD_PACKET_FUP &&
                                   packet.ip_form != 0;

                if (packet.type == PTD_PACKET_BAD || packet.type == PTD_PACKET_CUT) {
                        at = memmem(at + 1, end - at - 1, PTD_PSB, PTD_PSB_SIZE);
                        due = 0;
                        continue;
                }
                at += packet.size;
                if (has_address)
                        address = ptd_packet_address(&packet, address);
                else if (packet.type == PTD_PACKET_PSB)
                        address = 0;

                if (packet.type == PTD_PACKET_TSC)
                        restart_ns = ptd_tsc_to_ns(
                                &bundle->conversion,
                                ptd_tsc_from_packet(packet.payload, bundle->timing.reference_tsc));
                else if (packet.type == PTD_PACKET_PGD) {
                        due = after_fup ? address : 0;
                        restart_ns = 0;
                } else if (packet.type == PTD_PACKET_PGE && due != 0 && due != address && restart_ns > 1 &&
                           add_pause(bundle, (span){ restart_ns - 1, restart_ns }) < 0)
                        return -ENOMEM;

                if ((packet.type >= PTD_PACKET_TNT && packet.type <= PTD_PACKET_FUP) ||
                    packet.type == PTD_PACKET_PSBEND)
                        after_fup = packet.type == PTD_PACKET_FUP;
        }
        return 0;
}

int ptd_import_pauses(ptd_importer *importer, ptd_error *err) {
        const ptd_perf_file *file = &importer->file;
        ptd_bundle *bundle = importer->bundle;
        bool searchable = !file->info.snapshot && bundle->conversion.mult != 0;

        if (!file->controlled)
                return 0;
        if (!searchable || !file->info.per_cpu || file->info.switches != PTD_PERF_SWITCHES_CPU_WIDE)
                ptd_import_warn(
                        importer->options,
                        "perf ran with --control, and this file cannot show every time that it was told "
                        "to disable its events; a call that waits may hide one");
        if (!searchable)
                return 0;
        if (file->info.per_cpu)
                return find_in_cpus(importer) < 0 ? ptd_error_oom(err) : 0;

        PTD_FOREACH(process, bundle->processes, bundle->n_processes)
                PTD_FOREACH(task, process->tasks, process->n_tasks)
                        if (find_in_thread(bundle, &task->stream.packets) < 0)
                                return ptd_error_oom(err);
        return 0;
}
