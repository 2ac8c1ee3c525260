#include "ctl/bundle/info.h"
#include "ctl/output.h"
#include "lib/bundle/description.h"
#include "lib/format/perf-map.h"

static void write_counts(ptd_json *json, const ptd_counts *info, const ptd_thread_counts *t) {
        ptd_json_u64(json, "instructions", t->stats.instructions);
        if (info->sampled)
                ptd_json_u64(json, "samples", t->stats.samples);
        ptd_json_u64(json, "errors", t->errors);
        ptd_json_u64(json, "events", t->events);
        ptd_json_u64(json, "gaps", t->gaps);
        ptd_json_u64(json, "items", t->items);
        ptd_json_u64(json, "continuousExecutions", t->stats.executions);

        ptd_json_begin_object(json, "errorsByKind");
        for (int fault = 0; fault < PTD_FAULT_COUNT; fault++)
                if (t->stats.faults[fault] > 0)
                        ptd_json_u64(json, ptd_fault_name(fault), t->stats.faults[fault]);
        ptd_json_end_object(json);

        ptd_json_begin_object(json, "eventsByKind");
        for (int event = 0; event < PTD_EVENT_COUNT; event++)
                if (t->stats.events[event] > 0)
                        ptd_json_u64(json, ptd_event_name(event), t->stats.events[event]);
        ptd_json_end_object(json);

        if (t->stats.first_ns > 0) {
                ptd_json_decimal(json, "firstNs", t->stats.first_ns);
                ptd_json_decimal(json, "lastNs", t->stats.last_ns);
                ptd_json_u64(json, "historyNs", ptd_counts_history_ns(info, t));
                if (info->triggered && t->stats.last_ns > info->end_ns)
                        ptd_json_u64(json, "afterEventNs", t->stats.last_ns - info->end_ns);
        }
}

static void write_thread(ptd_json *json, const ptd_counts *info, const ptd_thread_counts *t) {
        ptd_json_begin_object(json, NULL);
        ptd_json_i64(json, "pid", ptd_thread_pid(t->thread));
        ptd_json_i64(json, "tid", ptd_thread_tid(t->thread));
        ptd_json_string(json, "name", ptd_thread_name(t->thread));
        write_counts(json, info, t);
        ptd_json_bool(json, "hasState", ptd_thread_task(t->thread)->state.n_words > 0);
        ptd_json_u64(json, "traceBytes", t->stats.trace_bytes);
        ptd_json_u64(json, "psbBlocks", t->stats.psb_blocks);
        ptd_json_end_object(json);
}

static void write_decoding(ptd_json *json, const ptd_counts *info) {
        const ptd_trace_stats *stats = &info->stats;

        ptd_json_u64(json, "traceBytes", stats->trace_bytes);
        ptd_json_u64(json, "psbBlocks", stats->psb_blocks);
        ptd_json_u64(json, "clockResolutionNs", stats->clock_resolution_ns);
        ptd_json_u64(json, "foreignBytes", stats->foreign_bytes);

        ptd_json_begin_object(json, "unattributed");
        ptd_json_u64(json, "stretches", stats->unattributed_stretches);
        ptd_json_u64(json, "bytes", stats->unattributed_bytes);
        ptd_json_end_object(json);

        /* Nothing outside this object depends on the engine, the jobs or the machine. */
        ptd_json_begin_object(json, "decoder");
        ptd_json_u64(json, "elapsedNs", info->elapsed_ns);
        ptd_json_u64(json, "memoryBytes", stats->memory_bytes);
        ptd_json_double(json, "memoryBytesPerItem", ctl_ratio(stats->memory_bytes, info->total.items));
        ptd_json_u64(json, "fallbackBlocks", stats->fallback_blocks);
        ptd_json_double(json, "fallbackShare", ctl_ratio(stats->fallback_blocks, stats->psb_blocks));
        ptd_json_end_object(json);
}

static void write_perf_maps(ptd_json *json, const ptd_bundle *bundle) {
        ptd_json_begin_array(json, "jitNames");
        PTD_FOREACH(process, bundle->processes, bundle->n_processes) {
                if (!ptd_process_has_perf_map(process))
                        continue;
                ptd_json_begin_object(json, NULL);
                ptd_json_i64(json, "pid", process->pid);
                ptd_json_u64(json, "names", ptd_perf_map_count(&process->perf_map.text));
                ptd_json_bool(json, "truncated", process->perf_map.truncated);
                ptd_json_string(json, "cause", process->perf_map.missing);
                ptd_json_end_object(json);
        }
        ptd_json_end_array(json);
}

int ctl_info_print_json(const ptd_counts *info, ptd_error *err) {
        PTD_AUTO(ptd_json_freep) ptd_json *json = ptd_json_new(stdout, true);

        ptd_json_begin_object(json, NULL);
        ptd_description_write_summary(info->bundle, json);
        write_counts(json, info, &info->total);
        write_decoding(json, info);

        ptd_json_begin_array(json, "missingCode");
        PTD_FOREACH(file, info->bundle->files, info->bundle->n_files) {
                if (!file->missing)
                        continue;
                ptd_json_begin_object(json, NULL);
                ptd_json_string(json, "path", file->system_path);
                ptd_json_string(json, "cause", file->missing);
                ptd_json_end_object(json);
        }
        ptd_json_end_array(json);
        write_perf_maps(json, info->bundle);

        ptd_json_begin_array(json, "threads");
        PTD_FOREACH(t, info->threads, info->n_threads)
                write_thread(json, info, t);
        ptd_json_end_array(json);
        ptd_json_end_object(json);
        return ctl_json_finish(json, err);
}
