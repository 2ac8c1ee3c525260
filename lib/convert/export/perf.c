/* Each thread has a ring of its own on each CPU, so perf needs no switch records and cannot mix threads up.
 */
#include <fcntl.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/utsname.h>

#include "lib/base/map.h"
#include "lib/base/text.h"
#include "lib/convert/export/encoder.h"
#include "lib/convert/export/perf-binaries.h"
#include "lib/format/perf-data.h"
#include "lib/format/records.h"

#define EVENT_ID 1
/* Any number will do that is none of the kernel's fixed types. */
#define PT_PMU_TYPE 8
/* A record's size is 16 bits. */
#define MAX_FRAMES 8000
/* So much is sent to the disk at a time, so that little is left to wait for at the end. */
#define WRITEBACK_BYTES (2 * PTD_MIB)

typedef struct preamble {
        ptd_perf_header header;
        uint64_t id;
        struct perf_event_attr event;
        ptd_perf_section ids;
} preamble;

typedef struct sample_id {
        ptd_perf_ids ids;
        uint64_t time_ns, cpu, id;
} sample_id;

typedef struct sample_body {
        uint64_t id, address;
        ptd_perf_ids ids;
        uint64_t time_ns, cpu, period, n_frames, context;
} sample_body;

typedef struct perf_writer {
        ptd_export *export;
        const ptd_bundle *bundle;
        FILE *file;
        ptd_perf_binaries binaries;
        bool timed; /* perf crashes if it is promised a TSC and finds none */
        const ptd_process *process;
        ptd_perf_auxtrace chunk; /* says whose packets are being written */
        ptd_map rings;           /* from the thread's CPUs to their rings, from 1 */
        uint32_t n_rings;
        size_t unsent_bytes;
} perf_writer;

static void writer_clear(perf_writer *state) {
        ptd_perf_binaries_clear(&state->binaries);
        ptd_map_clear(&state->rings);
}

static size_t padded(size_t size) {
        return (size + 7) & ~(size_t) 7;
}

static void put_padded(FILE *file, const void *data, size_t size) {
        static const uint8_t zeros[8];

        fwrite(data, 1, size, file);
        fwrite(zeros, 1, padded(size) - size, file);
}

/* more is the number of bytes that the caller adds to the record. */
static void put_record(FILE *file, uint32_t type, const void *body, size_t size, size_t more) {
        uint16_t misc =
                PERF_RECORD_MISC_USER | (type == PERF_RECORD_MMAP2 ? PERF_RECORD_MISC_MMAP_BUILD_ID : 0);
        const struct perf_event_header header = { type, misc, sizeof(header) + size + more };

        fwrite(&header, sizeof(header), 1, file);
        fwrite(body, size, 1, file);
}

static void put_named_record(FILE *file, uint32_t type, const void *body, size_t size, const char *name,
                             sample_id trailer) {
        put_record(file, type, body, size, padded(strlen(name) + 1) + sizeof(trailer));
        put_padded(file, name, strlen(name) + 1);
        trailer.id = EVENT_ID;
        fwrite(&trailer, sizeof(trailer), 1, file);
}

/* False if the file has none that fits. */
static bool set_build_id(ptd_perf_mmap *body, const ptd_file *file) {
        size_t size = file->build_id && ptd_blob_present(&file->content) ? strlen(file->build_id) / 2 : 0;

        if (size == 0 || size > sizeof(body->build_id.bytes))
                return false;
        body->build_id.size = size;
        for (size_t i = 0; i < size; i++)
                sscanf(file->build_id + 2 * i, "%2hhx", body->build_id.bytes + i);
        return true;
}

static int put_mapping(perf_writer *state, const ptd_mapping *mapping, uint64_t time_ns) {
        const ptd_file *file = state->bundle->files + mapping->file;
        PTD_AUTO(ptd_freep) char *path = ptd_perf_binaries_path(&state->binaries, file);
        const ptd_perf_ids ids = { state->process->pid, state->process->pid };
        ptd_perf_mmap body = {
                .pid = ids.pid,
                .tid = ids.tid,
                .start = mapping->start,
                .length = mapping->end - mapping->start,
                .offset = mapping->offset,
                .protection = PROT_READ | PROT_EXEC,
                .flags = MAP_PRIVATE,
        };
        bool has_id = set_build_id(&body, file);

        if (!path)
                return -ENOMEM;
        if (strlen(path) >= PATH_MAX)
                return -ENAMETOOLONG;
        put_named_record(state->file, has_id ? PERF_RECORD_MMAP2 : PERF_RECORD_MMAP, &body,
                         has_id ? sizeof(body) : PTD_PERF_MMAP_V1_BYTES, path,
                         (sample_id){ .ids = ids, .time_ns = time_ns });
        return 0;
}

/* A mapping that never shares its place is there from the start, however coarse the trace's clock is. */
static int put_mappings(perf_writer *state) {
        const ptd_process *process = state->process;
        uint64_t furthest = 0;
        int r = 0;

        for (size_t i = 0; r >= 0 && i < process->n_mappings; i++) {
                const ptd_mapping *mapping = process->mappings + i;
                bool shares = furthest > mapping->start ||
                              (i + 1 < process->n_mappings && mapping[1].start < mapping->end);

                r = put_mapping(state, mapping, shares ? mapping->from_ns : 0);
                furthest = PTD_MAX(furthest, mapping->end);
        }
        return r;
}

/* perf prints names as they are, so they are escaped here. */
static int describe_thread(ptd_thread *thread, void *userdata, PTD_UNUSED ptd_error *err) {
        const ptd_perf_ids ids = { ptd_thread_pid(thread), ptd_thread_tid(thread) };
        perf_writer *state = userdata;

        put_named_record(state->file, PERF_RECORD_COMM, &ids, sizeof(ids),
                         PTD_ESCAPED(ptd_export_thread_name(thread)), (sample_id){ .ids = ids });
        state->timed =
                state->timed || (state->bundle->conversion.mult != 0 && ptd_thread_last_ns(thread) != 0);
        if (state->process == ptd_thread_process(thread))
                return 0;
        state->process = ptd_thread_process(thread);
        return put_mappings(state);
}

static int arrive(ptd_encoder *encoder, const ptd_item *item, PTD_UNUSED const ptd_mapping *mapping,
                  void *userdata) {
        perf_writer *state = userdata;
        /* Without a clock, perf could not put a thread's rings back in order. */
        int32_t cpu = state->timed ? item->cpu : -1;
        int r = cpu != state->chunk.cpu && state->chunk.cpu >= 0 ? ptd_encoder_cut(encoder) : 0;

        state->chunk.cpu = cpu;
        return r;
}

static int write_packets(const uint8_t *packets, size_t size, uint64_t tsc, void *userdata) {
        perf_writer *state = userdata;
        ptd_map_entry *ring = ptd_map_ensure(&state->rings, state->chunk.cpu);

        if (!ring)
                return -ENOMEM;
        if (ring->number == 0)
                ring->number = ++state->n_rings;
        state->chunk.ring = ring->number - 1;
        state->chunk.size = padded(size);
        state->chunk.reference_tsc = tsc;
        put_record(state->file, PTD_PERF_RECORD_AUXTRACE, &state->chunk, sizeof(state->chunk), 0);
        put_padded(state->file, packets, size);
        state->chunk.offset += size;
        state->unsent_bytes += size;
        if (state->unsent_bytes >= WRITEBACK_BYTES) {
                sync_file_range(fileno(state->file), 0, 0, SYNC_FILE_RANGE_WRITE);
                state->unsent_bytes = 0;
        }
        return ptd_export_file_status(state->file);
}

static int put_thread(ptd_thread *thread, void *userdata, ptd_error *err) {
        perf_writer *state = userdata;
        const ptd_encoder_sink sink = { arrive, write_packets, state, state->timed, PTD_TRANSCRIBE_FREELY };

        ptd_map_clear(&state->rings);
        state->chunk = (ptd_perf_auxtrace){ .tid = ptd_thread_tid(thread), .cpu = -1 };
        return ptd_encode_thread(state->export, thread, &sink, err);
}

static int put_trace(perf_writer *state, ptd_error *err) {
        const ptd_tsc_conversion *conversion = &state->bundle->conversion;
        const ptd_perf_pt_info info = {
                .kind = PTD_PERF_AUXTRACE_INTEL_PT,
                .pmu_type = PT_PMU_TYPE,
                .time_shift = conversion->shift,
                .time_mult = conversion->mult ?: 1,
                .time_zero = conversion->zero,
                .has_time_zero = state->timed,
                .tsc_mask = PTD_PT_CONFIG_TSC,
                .no_return_compression_mask = PTD_PT_CONFIG_NO_RETURN_COMPRESSION,
                .per_cpu = state->timed && state->bundle->n_cpus > 0,
                .mtc_mask = PTD_PT_CONFIG_MTC,
                .mtc_period_mask = PTD_PT_CONFIG_MTC_PERIOD,
                .cyc_mask = PTD_PT_CONFIG_CYC,
        };

        put_record(state->file, PTD_PERF_RECORD_AUXTRACE_INFO, &info, sizeof(info), 0);
        return ptd_export_each_thread(state->export, put_thread, state, err);
}

static void put_sample(perf_writer *state, const ptd_cpu *cpu, const ptd_sample *sample) {
        size_t n_frames = PTD_MIN(sample->n_frames, MAX_FRAMES);
        const sample_body body = {
                .id = EVENT_ID,
                .address = sample->address,
                .ids = { sample->pid, sample->tid },
                .time_ns = sample->time_ns,
                .cpu = cpu->id,
                .period = state->bundle->recording.sample_period_ns,
                .n_frames = n_frames + 1,
                .context = PERF_CONTEXT_USER,
        };

        put_record(state->file, PERF_RECORD_SAMPLE, &body, sizeof(body), n_frames * sizeof(*sample->frames));
        if (n_frames > 0)
                fwrite(sample->frames, sizeof(*sample->frames), n_frames, state->file);
}

static int put_samples(perf_writer *state) {
        const ptd_window *window = &state->export->window;

        PTD_FOREACH(cpu, state->bundle->cpus, state->bundle->n_cpus) {
                ptd_sample sample;

                for (size_t offset = 0; ptd_samples_next(&cpu->samples, &offset, &sample);)
                        if (sample.time_ns >= window->since_ns &&
                            sample.time_ns <= (window->until_ns ?: UINT64_MAX) &&
                            ptd_export_find_thread(state->export, sample.pid, sample.tid))
                                put_sample(state, cpu, &sample);
        }
        return ptd_export_file_status(state->file);
}

static struct perf_event_attr describe_event(const perf_writer *state) {
        const ptd_bundle *bundle = state->bundle;
        struct perf_event_attr event = {
                .type = PT_PMU_TYPE,
                .size = sizeof(event),
                .config = PTD_PT_CONFIG_PT | PTD_PT_CONFIG_BRANCH | PTD_PT_CONFIG_NO_RETURN_COMPRESSION |
                          (state->timed ? PTD_PT_CONFIG_TSC : 0),
                .sample_period = 1,
                .sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
                               PERF_SAMPLE_CPU,
                .exclude_kernel = 1,
                .exclude_hv = 1,
                .sample_id_all = 1,
        };

        if (bundle->type == PTD_BUNDLE_SAMPLE) {
                event.type = PERF_TYPE_SOFTWARE;
                event.config = PERF_COUNT_SW_CPU_CLOCK;
                event.sample_period = bundle->recording.sample_period_ns;
                event.sample_type |= PERF_SAMPLE_PERIOD | PERF_SAMPLE_CALLCHAIN;
        }
        return event;
}

/* The one feature, after the data. It says where the paths of binaries without a build id are good. */
static void put_host_name(FILE *file) {
        struct utsname host = { 0 };
        const uint32_t length = sizeof(host.nodename);
        const ptd_perf_section section = { ftello(file) + sizeof(section), sizeof(length) + length };

        uname(&host);
        fwrite(&section, sizeof(section), 1, file);
        fwrite(&length, sizeof(length), 1, file);
        fwrite(host.nodename, length, 1, file);
}

static int put_preamble(const perf_writer *state) {
        preamble start = {
                .header = {
                        .magic = PTD_PERF_MAGIC,
                        .size = sizeof(start.header),
                        .attr_size = sizeof(start.event) + sizeof(start.ids),
                        .attrs = { offsetof(preamble, event), sizeof(start.event) + sizeof(start.ids) },
                        .data = { sizeof(start), ftello(state->file) - sizeof(start) },
                        .features = { 1 << PTD_PERF_FEATURE_HOSTNAME },
                },
                .id = EVENT_ID,
                .event = describe_event(state),
                .ids = { offsetof(preamble, id), sizeof(start.id) },
        };

        put_host_name(state->file);
        if (fseeko(state->file, 0, SEEK_SET) < 0)
                return ptd_errno();
        fwrite(&start, sizeof(start), 1, state->file);
        fflush(state->file);
        return ptd_export_file_status(state->file);
}

int ptd_export_perf(ptd_export *export, const char *module_directory, FILE *file, ptd_error *err) {
        PTD_AUTO(writer_clear)
        perf_writer state = { .export = export, .bundle = ptd_export_bundle(export), .file = file };
        int r;

        if (state.bundle->kernel)
                return ptd_error_set(err, -EOPNOTSUPP,
                                     "A kernel trace cannot be exported to perf; try --format lldb");
        if (fseeko(file, sizeof(preamble), SEEK_SET) < 0)
                return ptd_error_set(err, -ESPIPE,
                                     "perf cannot decode a trace from a pipe; name a file with -o");

        r = ptd_perf_binaries_open(&state.binaries, state.bundle, module_directory, err);
        if (r >= 0)
                r = ptd_export_each_thread(export, describe_thread, &state, err);
        if (r >= 0)
                r = state.bundle->type == PTD_BUNDLE_SAMPLE ? put_samples(&state) : put_trace(&state, err);
        if (r >= 0)
                r = put_preamble(&state);
        return r < 0 ? r : ptd_perf_binaries_commit(&state.binaries, err);
}
