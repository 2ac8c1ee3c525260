#include <inttypes.h>
#include <stdarg.h>
#include <time.h>

#include "ctl/bundle/info.h"
#include "ctl/output.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/format/perf-map.h"

#define MAX_MISSING_LINES 10

#define COUNT(n) ptd_format_count(n).text
#define SIZE(n) ptd_format_size(n).text
#define DURATION(n) ptd_format_duration(n).text

PTD_PRINTF(2, 3) static void print_field(const char *label, const char *format, ...) {
        char text[1024];
        va_list arguments;

        va_start(arguments, format);
        vsnprintf(text, sizeof(text), format, arguments);
        va_end(arguments);
        printf("%s%-14s%s%s\n", ctl_paint(CTL_BOLD), label, ctl_paint(CTL_PLAIN), PTD_ESCAPED(text));
}

static void print_origin(const ptd_bundle *bundle) {
        const ptd_trigger_record *trigger = &bundle->trigger;
        time_t end = bundle->recording.end_realtime_ns / PTD_NS_PER_SEC;
        char text[64] = "";

        if (bundle->recording.target)
                print_field("Recording", "%s (%s)", bundle->recording.name ?: "unnamed",
                            bundle->recording.target);
        if (end > 0 && strftime(text, sizeof(text), "%F %T UTC", gmtime(&end)) > 0)
                print_field("Taken", "%s on %s", text, bundle->host.name ?: "an unnamed host");
        if (trigger->kind != PTD_TRIGGER_NONE) {
                snprintf(text, sizeof(text), " in thread %" PRId64, trigger->tid);
                print_field("Trigger", "%s%s%s%s", ptd_trigger_record_kind_name(trigger),
                            trigger->tid > 0 ? text : "", trigger->reason ? ": " : "",
                            trigger->reason ?: "");
        }
        print_field("CPU", "%s, family %" PRIu64 ", model %" PRIu64 ", stepping %" PRIu64,
                    bundle->cpu_info.vendor ?: "unknown", bundle->cpu_info.family, bundle->cpu_info.model,
                    bundle->cpu_info.stepping);
}

/* Adds "3 overflow" to a list. */
static void add_kind(char *text, size_t size, uint64_t count, const char *name) {
        size_t length = strlen(text);

        if (count > 0)
                snprintf(text + length, size - length, "%s%s %s", length > 0 ? ", " : "", COUNT(count),
                         name);
}

static void print_kinds(const ptd_thread_stats *stats) {
        char events[512] = "", errors[512] = "";

        for (int event = 0; event < PTD_EVENT_COUNT; event++)
                add_kind(events, sizeof(events), stats->events[event], ptd_event_name(event));
        for (int fault = 0; fault < PTD_FAULT_COUNT; fault++)
                add_kind(errors, sizeof(errors), stats->faults[fault], ptd_fault_name(fault));
        print_field("Events", "%s", *events ? events : "none");
        print_field("Errors", "%s", *errors ? errors : "none");
}

static void print_trace(const ptd_counts *info) {
        const ptd_trace_stats *stats = &info->stats;
        const ptd_thread_counts *shown = info->n_threads == 1 ? info->threads : &info->total;
        const char *layout = info->bundle->kernel   ? "of the kernel"
                             : info->bundle->n_cpus ? "per CPU"
                                                    : "per thread";

        print_field("Trace", "Intel PT %s, %s in %s PSB blocks", layout, SIZE(stats->trace_bytes),
                    COUNT(stats->psb_blocks));
        if (stats->clock_resolution_ns > 0)
                print_field("Clock", "ticks every %s", DURATION(stats->clock_resolution_ns));
        print_field("Decoded", "%s items in %s, with %s of memory (%.3f bytes per item)",
                    COUNT(info->total.items), DURATION(info->elapsed_ns), SIZE(stats->memory_bytes),
                    ctl_ratio(stats->memory_bytes, info->total.items));
        print_field("Fallback", "%.1f%% of the PSB blocks went to libipt",
                    100 * ctl_ratio(stats->fallback_blocks, stats->psb_blocks));

        if (stats->unattributed_stretches > 0)
                print_field("Unattributed", "%s stretches (%s) that the clock cannot give to a thread",
                            COUNT(stats->unattributed_stretches), SIZE(stats->unattributed_bytes));
        else
                print_field("Unattributed", "nothing");
        if (stats->foreign_bytes > 0)
                print_field("Others", "%s belong to processes that the bundle does not name",
                            SIZE(stats->foreign_bytes));
        print_kinds(&shown->stats);
}

static void print_losses(const ptd_bundle *bundle) {
        size_t missing = 0;

        if (bundle->recording.lost_records > 0)
                print_field("Lost", "%s records about processes and mappings",
                            COUNT(bundle->recording.lost_records));

        PTD_FOREACH(file, bundle->files, bundle->n_files)
                if (file->missing && missing++ < MAX_MISSING_LINES)
                        print_field(missing == 1 ? "Missing code" : "", "%s: %s", file->system_path,
                                    file->missing);
        if (missing > MAX_MISSING_LINES)
                print_field("", "and %zu more; \"ptctl verify\" lists them", missing - MAX_MISSING_LINES);
}

static void print_perf_map(const ptd_bundle *bundle, const ptd_process *process, const char *label) {
        const ptd_perf_map *map = &process->perf_map;
        uint64_t end_ns = bundle->recording.end_realtime_ns;

        if (map->missing)
                print_field(label, "none for process %" PRId64 ", whose perf map was not read: %s",
                            process->pid, map->missing);
        else
                print_field(label,
                            "%s for process %" PRId64 ", from %s perf map, last written %s before the end",
                            COUNT(ptd_perf_map_count(&map->text)), process->pid,
                            map->truncated ? "the end of its" : "its",
                            DURATION(end_ns - PTD_MIN(end_ns, map->modified_realtime_ns)));
}

static void print_perf_maps(const ptd_bundle *bundle) {
        size_t count = 0;

        PTD_FOREACH(process, bundle->processes, bundle->n_processes)
                if (ptd_process_has_perf_map(process) && count++ < MAX_MISSING_LINES)
                        print_perf_map(bundle, process, count == 1 ? "JIT names" : "");
        if (count > MAX_MISSING_LINES)
                print_field("", "and %zu more processes; --json lists them", count - MAX_MISSING_LINES);
}

static void add_row(ctl_table *table, const ptd_counts *info, const ptd_thread_counts *t) {
        ctl_table_cell(table, "%" PRId64, ptd_thread_pid(t->thread));
        ctl_table_cell(table, "%" PRId64, ptd_thread_tid(t->thread));
        ctl_table_cell(table, "%s", ptd_thread_name(t->thread) ?: "-");
        ctl_table_cell(table, "%s", t->stats.first_ns ? DURATION(ptd_counts_history_ns(info, t)) : "-");

        if (info->sampled) {
                ctl_table_cell(table, "%s", COUNT(t->stats.samples));
                return;
        }
        ctl_table_cell(table, "%s", COUNT(t->stats.instructions));
        ctl_table_cell(table, "%s", COUNT(t->errors));
        ctl_table_cell(table, "%s", COUNT(t->gaps));
        ctl_table_cell(table, "%s", COUNT(t->stats.executions));
        ctl_table_cell(table, "%s", COUNT(t->stats.psb_blocks));
        ctl_table_cell(table, "%s", SIZE(t->stats.trace_bytes));
}

int ctl_info_print_text(const ptd_counts *info, ptd_error *err) {
        static const char *const sample_headings[] = {
                ">PID", ">TID", "NAME", ">HISTORY", ">SAMPLES", NULL
        };
        static const char *const trace_headings[] = { ">PID",          ">TID",    "NAME",  ">HISTORY",
                                                      ">INSTRUCTIONS", ">ERRORS", ">GAPS", ">RUNS",
                                                      ">PSB",          ">TRACE",  NULL };
        PTD_AUTO(ctl_table_freep)
        ctl_table *table = ctl_table_new(info->sampled ? sample_headings : trace_headings);

        print_origin(info->bundle);
        if (info->sampled)
                print_field("Samples", "%s, one every %s of CPU time; this is no instruction trace",
                            COUNT(info->total.stats.samples),
                            DURATION(info->bundle->recording.sample_period_ns));
        else
                print_trace(info);
        if (info->triggered && info->total.stats.last_ns > info->end_ns)
                print_field("After", "the history goes on for %s after the event",
                            DURATION(info->total.stats.last_ns - info->end_ns));
        if (info->sampled && info->total.gaps > 0)
                print_field("Gaps", "%s; \"ptctl calls\" shows them with their causes",
                            COUNT(info->total.gaps));
        print_losses(info->bundle);
        print_perf_maps(info->bundle);

        PTD_FOREACH(t, info->threads, info->n_threads)
                add_row(table, info, t);
        puts(info->n_threads > 0 ? "" : "\nThe bundle has no threads.");
        return ctl_table_print(table, err);
}
