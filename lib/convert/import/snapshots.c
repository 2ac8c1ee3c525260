/* perf stops tracing while it copies the rings for a snapshot, but goes on recording switches. It does not
 * say for how long, so that is worked out here. A break in the stream would mark the place too, but costs
 * all up to the next PSB. */
#include "lib/convert/import/importer.h"

/* What the records so far say of one CPU. */
typedef struct cpu_state {
        uint64_t stopped_ns; /* when tracing last stopped */
        int32_t stopped_tid; /* the thread that was on the CPU then, if it still is */
        uint64_t paused_until_ns;
} cpu_state;

static int compare_seams(const void *left, const void *right) {
        return PTD_COMPARE(((const ptd_import_seam *) left)->read_tsc,
                           ((const ptd_import_seam *) right)->read_tsc);
}

/* The kernel writes an AUX record at each stop. An exit stops tracing a moment before its own record. */
static void follow(cpu_state *cpu, const ptd_perf_record *record) {
        if (record->type == PERF_RECORD_AUX) {
                cpu->stopped_ns = record->time_ns;
                cpu->stopped_tid = record->tid;
        } else if (record->type == PERF_RECORD_EXIT && record->tid == cpu->stopped_tid)
                cpu->stopped_ns = record->time_ns;
        else if (record->type == PERF_RECORD_SWITCH || record->type == PERF_RECORD_SWITCH_CPU_WIDE)
                cpu->stopped_tid = 0;
}

/* When tracing went on after a seam; 0 if it never did. Where the stream does not say, at once. */
static uint64_t find_restart_ns(const ptd_bundle *bundle, const ptd_import_seam *seam) {
        const ptd_blob *packets = &bundle->cpus[seam->cpu].stream.packets;
        uint64_t read_ns = ptd_tsc_to_ns(&bundle->conversion, seam->read_tsc);
        uint64_t restart_ns = ptd_import_restart_ns(bundle, (ptd_bytes){ packets->data, packets->size },
                                                    seam->offset, seam->read_tsc);

        /* The last chunk is padded with zeros. */
        if (restart_ns == 0 && packets->size - PTD_MIN(seam->offset, packets->size) < sizeof(uint64_t))
                return 0;
        return restart_ns >= read_ns ? restart_ns : read_ns + 1;
}

static int mark_seam(ptd_bundle *bundle, const ptd_import_seam *seam, cpu_state *cpu,
                     uint64_t last_stop_ns) {
        uint64_t read_ns = ptd_tsc_to_ns(&bundle->conversion, seam->read_tsc);
        ptd_pause pause = {
                .from_ns = cpu->stopped_ns ?: read_ns,
                .until_ns = find_restart_ns(bundle, seam),
                .cpu = bundle->cpus[seam->cpu].id,
        };

        /* This ring got no more. That is the end of the recording, unless other rings did. */
        if (pause.until_ns == 0 && last_stop_ns > read_ns)
                pause.until_ns = last_stop_ns;
        if (pause.until_ns <= pause.from_ns || pause.from_ns < cpu->paused_until_ns)
                return 0;
        cpu->paused_until_ns = pause.until_ns;
        return ptd_import_add_pause(bundle, pause, "perf took a snapshot");
}

/* Of the stops that a snapshot came after. */
static uint64_t find_last_stop_ns(const ptd_importer *importer) {
        const ptd_bundle *bundle = importer->bundle;
        uint64_t last_read_ns = ptd_tsc_to_ns(&bundle->conversion, bundle->timing.reference_tsc),
                 last_ns = 0;

        PTD_FOREACH(record, importer->file.records, importer->file.n_records)
                if (record->type == PERF_RECORD_AUX && record->time_ns <= last_read_ns)
                        last_ns = record->time_ns;
        return last_ns;
}

int ptd_import_snapshots(ptd_importer *importer, ptd_error *err) {
        PTD_AUTO(ptd_freep) cpu_state *cpus = calloc(importer->bundle->n_cpus + 1, sizeof(*cpus));
        const ptd_perf_file *file = &importer->file;
        uint64_t last_stop_ns = find_last_stop_ns(importer);
        size_t next = 0;

        if (!cpus)
                return ptd_error_oom(err);
        PTD_SORT(importer->seams, importer->n_seams, compare_seams);

        PTD_FOREACH(seam, importer->seams, importer->n_seams) {
                uint64_t read_ns = ptd_tsc_to_ns(&importer->bundle->conversion, seam->read_tsc);

                for (; next < file->n_records && file->records[next].time_ns <= read_ns; next++) {
                        const ptd_map_entry *cpu = ptd_map_find(&importer->cpus, file->records[next].cpu);

                        if (cpu)
                                follow(cpus + cpu->number, file->records + next);
                }
                if (mark_seam(importer->bundle, seam, cpus + seam->cpu, last_stop_ns) < 0)
                        return ptd_error_oom(err);
        }
        return 0;
}
