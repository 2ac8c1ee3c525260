#include "lib/convert/import/import.h"

#include <inttypes.h>
#include <stddef.h>

#include "lib/base/text.h"
#include "lib/convert/import/crystal.h"
#include "lib/convert/import/importer.h"

static void importer_clear(ptd_importer *importer) {
        ptd_perf_file_clear(&importer->file);
        ptd_bundle_freep(&importer->bundle);
        ptd_map_clear(&importer->processes);
        ptd_map_clear(&importer->tasks);
        ptd_map_clear(&importer->pids);
        ptd_map_clear(&importer->cpus);
        ptd_map_clear(&importer->ran);
        free(importer->seams);
}

static int refuse_kind(uint32_t kind, ptd_error *err) {
        static const char *const names[] = {
                [0] = "no hardware trace",  [2] = "an Intel BTS trace",   [3] = "an Arm CoreSight trace",
                [4] = "an Arm SPE profile", [5] = "an s390 sample trace", [6] = "a HiSilicon PCIe trace",
        };

        return ptd_error_set(err, -EPROTONOSUPPORT,
                             "The file holds %s; record with \"perf record -e intel_pt//u\"",
                             kind < PTD_ELEMENTS(names) ? names[kind] : "a trace that is not Intel PT");
}

/* Linux 6.13 named the field after aux_sample_size aux_action, and older headers keep it reserved. */
static bool pauses_itself(const struct perf_event_attr *event) {
        uint32_t action;

        memcpy(&action, (const char *) event + offsetof(struct perf_event_attr, aux_sample_size) + 4,
               sizeof(action));
        return action != 0;
}

/* NULL if the instructions can be told from what the event wrote. */
static const char *why_undecodable(const struct perf_event_attr *event, bool is_pt) {
        if (event->sample_type & PERF_SAMPLE_AUX)
                return "The trace is in pieces inside samples; record again without --aux-sample";
        if (event->aux_output)
                return "The trace has PEBS records among its packets; record again without aux-output";
        if (pauses_itself(event))
                return "The trace does not show where events paused it; record again without aux-action";
        if (!is_pt)
                return NULL;
        /* Without the pt bit, the kernel turns branch tracing on by itself. */
        if ((event->config & PTD_PT_CONFIG_PT) && !(event->config & PTD_PT_CONFIG_BRANCH))
                return "The trace has no branches; record again without branch=0";
        if (event->config & PTD_PT_CONFIG_NO_TNT)
                return "The trace does not say which way conditional branches went; record again without notnt";
        if (event->config & PTD_PT_CONFIG_EVENT)
                return "The trace has the packets of event tracing; record again without event=1";
        return NULL;
}

/* A perf.data of "ptctl export" has a ring for each thread on each CPU. The kernel would have written AUX or
 * switch records. */
static bool has_ring_per_thread_and_cpu(const ptd_perf_file *file) {
        PTD_FOREACH(event, file->events, file->n_events)
                if (event->context_switch || event->inherit)
                        return false;
        PTD_FOREACH(record, file->records, file->n_records)
                if (record->type == PERF_RECORD_AUX || record->type == PERF_RECORD_ITRACE_START)
                        return false;
        PTD_FOREACH(chunk, file->chunks, file->n_chunks)
                if (chunk->header.tid <= 0)
                        return false;
        return file->info.per_cpu;
}

static int find_event(ptd_importer *importer, ptd_error *err) {
        const ptd_perf_file *file = &importer->file;

        if (file->n_chunks == 0 && file->damage_offset > 0)
                return ptd_error_set(err, -EBADMSG,
                                     "The file is damaged or cut short at byte %zu, before any trace; "
                                     "copy or record it again",
                                     file->damage_offset);
        if (file->info.kind != PTD_PERF_AUXTRACE_INTEL_PT)
                return refuse_kind(file->info.kind, err);

        PTD_FOREACH(event, file->events, file->n_events) {
                const char *refusal = why_undecodable(event, event->type == file->info.pmu_type);

                if (refusal)
                        return ptd_error_set(err, -EPROTONOSUPPORT, "%s", refusal);
                if (event->type == file->info.pmu_type && !importer->event)
                        importer->event = event;
        }
        if (!importer->event)
                return ptd_error_set(err, -EBADMSG, "The file lists no Intel PT event; record it again");
        if (file->n_chunks == 0)
                return ptd_error_set(err, -ENODATA, "perf saved no Intel PT packets; %s",
                                     file->info.snapshot ? "send it SIGUSR2, or record with --snapshot=e"
                                                         : "record while the program runs");
        return 0;
}

/* perf writes "GenuineIntel,6,78,3". */
static int read_cpuid(ptd_bundle *bundle, const char *cpuid) {
        uint64_t *const numbers[] = { &bundle->cpu_info.family, &bundle->cpu_info.model,
                                      &bundle->cpu_info.stepping };
        char *rest = cpuid ? strchr(cpuid, ',') : NULL;

        for (size_t i = 0; i < PTD_ELEMENTS(numbers) && rest && *rest == ','; i++)
                *numbers[i] = (uint8_t) strtoul(rest + 1, &rest, 10);
        return ptd_set_string(&bundle->cpu_info.vendor, "GenuineIntel");
}

static void read_clock(ptd_importer *importer) {
        const ptd_perf_file *file = &importer->file;
        const ptd_perf_pt_info *info = &file->info;
        uint64_t config = importer->event->config;
        ptd_bundle *bundle = importer->bundle;

        if (info->has_time_zero && info->time_shift < 64 && info->time_mult <= UINT32_MAX)
                bundle->conversion = (ptd_tsc_conversion){ .mult = info->time_mult,
                                                           .shift = info->time_shift,
                                                           .zero = info->time_zero };
        if ((config & info->mtc_mask) && info->mtc_period_mask) {
                bundle->timing.mtc_period =
                        (config & info->mtc_period_mask) >> __builtin_ctzll(info->mtc_period_mask) & 0xf;
                bundle->timing.tsc_ctc_numerator = (uint32_t) info->tsc_ctc_numerator;
                bundle->timing.tsc_ctc_denominator = (uint32_t) info->tsc_ctc_denominator;
        }
        bundle->timing.nominal_ratio = (uint8_t) info->nominal_ratio;
        PTD_FOREACH(chunk, file->chunks, file->n_chunks)
                bundle->timing.reference_tsc =
                        PTD_MAX(bundle->timing.reference_tsc, chunk->header.reference_tsc);

        importer->timed = bundle->conversion.mult != 0 && (config & info->tsc_mask) && file->n_records > 0 &&
                          file->records[file->n_records - 1].time_ns != 0;
}

static int read_settings(ptd_importer *importer, ptd_error *err) {
        ptd_perf_file *file = &importer->file;
        ptd_bundle *bundle = importer->bundle;

        read_clock(importer);
        if (has_ring_per_thread_and_cpu(file))
                file->info.per_cpu = false;
        if (file->info.per_cpu && !importer->timed)
                return ptd_error_set(err, -EPROTONOSUPPORT,
                                     "The trace is per CPU but has no clock to tell threads apart by; "
                                     "record with tsc=1 and no --clockid, or with --per-thread");

        bundle->recording.no_return_compression =
                importer->event->config & file->info.no_return_compression_mask;
        if (read_cpuid(bundle, file->cpuid) < 0 || ptd_set_string(&bundle->host.name, file->host) < 0 ||
            ptd_set_string(&bundle->host.kernel, file->kernel) < 0 ||
            ptd_set_string(&bundle->recording.target, "perf record") < 0)
                return ptd_error_oom(err);
        return 0;
}

static void complete_clock(ptd_importer *importer) {
        ptd_bundle *bundle = importer->bundle;

        if (!(importer->event->config & importer->file.info.mtc_mask) ||
            (bundle->timing.tsc_ctc_numerator != 0 && bundle->timing.tsc_ctc_denominator != 0))
                return;
        bundle->timing.tsc_ctc_numerator = bundle->timing.tsc_ctc_denominator = 0;
        if (!ptd_crystal_find_ratio(bundle))
                ptd_import_warn(importer->options,
                                "perf did not record the rate of MTC packets, so times are coarse");
}

static void report_losses(ptd_importer *importer) {
        const ptd_perf_file *file = &importer->file;
        uint64_t *lost = &importer->bundle->recording.lost_records;
        bool partial = false;

        PTD_FOREACH(record, file->records, file->n_records) {
                ptd_bytes body = record->body;
                ptd_perf_lost loss;
                ptd_perf_aux aux;

                if (record->type == PERF_RECORD_LOST && ptd_bytes_take(&body, &loss, sizeof(loss)))
                        *lost += loss.count;
                if (record->type == PERF_RECORD_AUX && ptd_bytes_take(&body, &aux, sizeof(aux)))
                        partial |= aux.flags & PERF_AUX_FLAG_PARTIAL;
        }

        if (file->damage_offset > 0)
                ptd_import_warn(importer->options,
                                "The file is damaged or cut short at byte %zu; what follows is left out",
                                file->damage_offset);
        if (*lost > 0)
                ptd_import_warn(importer->options,
                                "perf lost %" PRIu64
                                " records about threads and mappings; give it a larger -m",
                                *lost);
        if (partial)
                ptd_import_warn(importer->options, "Nothing was traced while a CPU hosted virtual machines");
        if (file->info.filter_length > 0)
                ptd_import_warn(importer->options, "What perf's address filter left out shows as gaps");
        if (!importer->event->exclude_kernel)
                ptd_import_warn(importer->options,
                                "Kernel code is not imported and shows as gaps; record with -e intel_pt//u");
}

/* "perf record -a" describes every process of the host, whether it ran or not. */
static void drop_idle_processes(ptd_importer *importer) {
        ptd_bundle *bundle = importer->bundle;
        size_t n_processes = 0;

        PTD_FOREACH(process, bundle->processes, bundle->n_processes) {
                size_t n_tasks = 0;

                PTD_FOREACH(task, process->tasks, process->n_tasks) {
                        if (ptd_map_find(&importer->ran, task->tid))
                                process->tasks[n_tasks++] = *task;
                        else
                                free(task->name);
                }
                process->n_tasks = n_tasks;

                if (n_tasks > 0 && (process->n_mappings > 0 || bundle->n_cpus == 0))
                        bundle->processes[n_processes++] = *process;
                else
                        ptd_process_clear(process);
        }
        bundle->n_processes = n_processes;
}

int ptd_import_perf(const void *data, size_t size, const ptd_import_options *options, ptd_bundle **ret,
                    ptd_error *err) {
        static int (*const stages[])(ptd_importer *, ptd_error *) = {
                find_event,           read_settings,     ptd_import_processes, ptd_import_streams,
                ptd_import_snapshots, ptd_import_pauses, ptd_import_switches,
        };
        PTD_AUTO(importer_clear) ptd_importer importer = { .options = options, .bundle = ptd_bundle_new() };
        int r;

        if (!importer.bundle)
                return ptd_error_oom(err);
        r = ptd_perf_file_parse(&importer.file, (ptd_bytes){ data, size }, err);
        for (size_t i = 0; r >= 0 && i < PTD_ELEMENTS(stages); i++)
                r = stages[i](&importer, err);
        if (r < 0)
                return r;

        complete_clock(&importer);
        report_losses(&importer);
        drop_idle_processes(&importer);
        *ret = PTD_STEAL(importer.bundle);
        return 0;
}
