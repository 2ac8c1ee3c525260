#include "tests/unit/convert/perf-sample.h"

#define PMU_TYPE 9
#define CONFIG_TSC (1 << 10)

static size_t padded(size_t size) {
        return (size + 7) / 8 * 8;
}

static void put(perf_sample *sample, const void *data, size_t size) {
        if (size > 0)
                memcpy(sample->bytes + sample->size, data, size);
        sample->size += padded(size);
}

void perf_sample_record(perf_sample *sample, uint32_t type, uint16_t misc, const void *body, size_t size,
                        const char *name) {
        struct perf_event_header header = { .type = type, .misc = misc };
        size_t start = sample->size;

        sample->size += sizeof(header);
        put(sample, body, size);
        if (name)
                put(sample, name, strlen(name) + 1);
        if (type < PTD_PERF_RECORD_ATTR) {
                sample->time_ns += 10;
                put(sample, &(ptd_perf_ids){ sample->pid, sample->pid }, sizeof(ptd_perf_ids));
                put(sample, &sample->time_ns, sample->timed ? sizeof(sample->time_ns) : 0);
                put(sample, &sample->cpu, sizeof(sample->cpu));
        }
        header.size = sample->size - start;
        memcpy(sample->bytes + start, &header, sizeof(header));
}

void perf_sample_start(perf_sample *sample, ptd_perf_pt_info info, bool timed) {
        const uint64_t header[] = { PTD_PERF_MAGIC, 16 };
        const struct perf_event_attr event = {
                .type = PMU_TYPE,
                .size = sizeof(event),
                .config = CONFIG_TSC,
                .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_CPU | (timed ? PERF_SAMPLE_TIME : 0),
                .exclude_kernel = 1,
                .sample_id_all = 1,
                .context_switch = info.per_cpu,
        };

        *sample = (perf_sample){ .timed = timed, .pid = 100 };
        info.kind = info.kind ?: PTD_PERF_AUXTRACE_INTEL_PT;
        info.pmu_type = PMU_TYPE;
        info.time_mult = info.has_time_zero = 1;
        info.tsc_mask = CONFIG_TSC;
        put(sample, header, sizeof(header));
        perf_sample_record(sample, PTD_PERF_RECORD_ATTR, 0, &event, sizeof(event), NULL);
        perf_sample_record(sample, PTD_PERF_RECORD_AUXTRACE_INFO, 0, &info, sizeof(info), NULL);
}

void perf_sample_comm(perf_sample *sample, const char *name, bool exec) {
        const ptd_perf_ids ids = { sample->pid, sample->pid };

        perf_sample_record(sample, PERF_RECORD_COMM, exec ? PERF_RECORD_MISC_COMM_EXEC : 0, &ids,
                           sizeof(ids), name);
}

void perf_sample_mmap(perf_sample *sample, uint64_t start, uint64_t end, const char *path,
                      const void *build_id) {
        ptd_perf_mmap map = {
                .pid = sample->pid, .tid = sample->pid, .start = start, .length = end - start
        };

        if (build_id) {
                map.build_id.size = sizeof(map.build_id.bytes);
                memcpy(map.build_id.bytes, build_id, map.build_id.size);
        }
        perf_sample_record(sample, PERF_RECORD_MMAP2,
                           PERF_RECORD_MISC_USER | (build_id ? PERF_RECORD_MISC_MMAP_BUILD_ID : 0), &map,
                           sizeof(map), path);
}

void perf_sample_chunk(perf_sample *sample, uint64_t offset, const void *packets, size_t size) {
        const ptd_perf_auxtrace chunk = {
                .size = padded(size),
                .offset = offset,
                .reference_tsc = sample->time_ns,
                .tid = sample->pid,
                .cpu = sample->cpu,
        };

        perf_sample_record(sample, PTD_PERF_RECORD_AUXTRACE, 0, &chunk, sizeof(chunk), NULL);
        put(sample, packets, size);
}

static void collect_warning(const char *message, void *userdata) {
        perf_sample *sample = userdata;
        size_t used = strlen(sample->warnings);

        snprintf(sample->warnings + used, sizeof(sample->warnings) - used, "%s\n", message);
}

ptd_import_options perf_sample_options(perf_sample *sample) {
        return (ptd_import_options){ .warn = collect_warning, .userdata = sample };
}

ptd_bundle *perf_sample_import(perf_sample *sample) {
        const ptd_import_options options = perf_sample_options(sample);
        ptd_bundle *bundle = NULL;

        ptd_import_perf(sample->bytes, sample->size, &options, &bundle, &sample->err);
        return bundle;
}
