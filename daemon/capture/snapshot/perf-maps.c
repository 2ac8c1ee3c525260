#include "daemon/capture/snapshot/perf-maps.h"

#include <inttypes.h>

#include "daemon/capture/process/perf-map.h"
#include "lib/base/bisect.h"
#include "lib/base/text.h"
#include "lib/format/perf-map.h"

/* Read for one bundle. */
#define MAX_TOTAL_BYTES (4 * PTD_PERF_MAP_MAX_BYTES)

/* Sorted, and apart from each other. */
typedef struct jit_memory {
        ptd_mapping *ranges;
        size_t count;
} jit_memory;

static void jit_memory_clear(jit_memory *memory) {
        free(memory->ranges);
}

static int find_jit_memory(const ptd_bundle *bundle, const ptd_process *process, jit_memory *ret) {
        PTD_FOREACH(mapping, process->mappings, process->n_mappings) {
                ptd_mapping *last = ret->count > 0 ? &ret->ranges[ret->count - 1] : NULL;

                if (!ptd_file_is_jit(&bundle->files[mapping->file]))
                        continue;
                if (last && mapping->start <= last->end)
                        last->end = PTD_MAX(last->end, mapping->end);
                else if ((last = PTD_APPEND(ret->ranges, ret->count)))
                        *last = *mapping;
                else
                        return -ENOMEM;
        }
        return 0;
}

static bool lies_in(const jit_memory *memory, const ptd_perf_map_line *line) {
        size_t i = PTD_BISECT(j, 0, memory->count, memory->ranges[j].end <= line->start);

        return i < memory->count && memory->ranges[i].start < line->end;
}

/* For a process that had its JIT code from its parent, or has changed its root or its user since. */
static int look_again(ptd_process *process) {
        PTD_AUTO(ptd_perf_map_watch_clear) ptd_perf_map_watch watch = { 0 };

        PTD_FOREACH(task, process->tasks, process->n_tasks)
                if (!task->exit_ns)
                        ptd_perf_map_watch_locate(&watch, (pid_t) process->pid, (pid_t) task->tid);
        return watch.located ? ptd_perf_map_watch_export(&watch, &process->perf_map) : 0;
}

/* No line grows by being written anew, so this works in place. */
static void keep_own_lines(ptd_blob *text, size_t offset, const jit_memory *memory) {
        char buffer[PTD_PERF_MAP_MAX_NAME + 64];
        ptd_perf_map_line line;
        size_t kept = 0;

        while (ptd_perf_map_next(text, &offset, &line))
                if (lies_in(memory, &line)) {
                        int length =
                                snprintf(buffer, sizeof(buffer), "%" PRIx64 " %" PRIx64 " %.*s\n",
                                         line.start, line.end - line.start, line.name_length, line.name);

                        memcpy((uint8_t *) text->data + kept, buffer, length);
                        kept += length;
                }
        text->size = kept;
}

static int read_end(ptd_perf_map *map, const jit_memory *memory, size_t *budget_bytes) {
        PTD_AUTO(ptd_blob_clear) ptd_blob file = PTD_EXCHANGE(map->text, (ptd_blob){ 0 }), text = { 0 };
        size_t size = PTD_MIN(file.size, PTD_MIN(*budget_bytes, PTD_PERF_MAP_MAX_BYTES)), first = 0;
        uint8_t *data = malloc(size + 1);

        if (!data)
                return -ENOMEM;
        text = (ptd_blob){ .storage = PTD_BLOB_HEAP, .data = data, .size = size };
        *budget_bytes -= size;
        if (ptd_blob_read_at(&file, file.size - size, data, size) < 0)
                return ptd_set_string(&map->missing, "it shrank, or could not be read in time");

        map->truncated = size < file.size;
        while (map->truncated && first < size && data[first++] != '\n')
                continue;
        keep_own_lines(&text, first, memory);
        map->text = PTD_EXCHANGE(text, (ptd_blob){ 0 });
        return 0;
}

static int read_map(const ptd_bundle *bundle, ptd_process *process, size_t *budget_bytes) {
        PTD_AUTO(jit_memory_clear) jit_memory memory = { 0 };
        ptd_perf_map *map = &process->perf_map;

        if (find_jit_memory(bundle, process, &memory) < 0)
                return -ENOMEM;
        if (memory.count == 0)
                ptd_perf_map_clear(map);
        else if (!ptd_blob_present(&map->text) && look_again(process) < 0)
                return -ENOMEM;
        return ptd_blob_present(&map->text) ? read_end(map, &memory, budget_bytes) : 0;
}

int ptd_read_perf_maps(ptd_bundle *bundle) {
        size_t budget_bytes = MAX_TOTAL_BYTES;

        /* The event's process comes first. */
        for (int pass = 0; pass < 2; pass++)
                PTD_FOREACH(process, bundle->processes, bundle->n_processes)
                        if ((process->pid == bundle->trigger.pid) == (pass == 0) &&
                            read_map(bundle, process, &budget_bytes) < 0)
                                return -ENOMEM;
        return 0;
}
