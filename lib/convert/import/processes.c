/* Replays perf's records to learn the threads, and what each process had mapped when. */
#include <zlib.h>

#include "lib/base/text.h"
#include "lib/bundle/address-space.h"
#include "lib/bundle/schedule.h"
#include "lib/convert/import/importer.h"
#include "lib/format/elf.h"

/* Each fork copies its parent's mappings, so a small file can describe very many. No bundle has room for
 * more than this. */
#define MAX_MAPPINGS (1 << 20)
#define KERNEL_START UINT64_C(0xffff800000000000)

typedef struct replay {
        ptd_importer *importer;
        ptd_map files;    /* from a hash of path and build id to an index into the bundle's files */
        ptd_map binaries; /* from a hash of the path to an entry of perf's table of build ids */
        ptd_map spaces;   /* from a pid to its ptd_address_space */
        size_t n_mappings;
} replay;

static void replay_clear(replay *state) {
        ptd_map_clear(&state->files);
        ptd_map_clear(&state->binaries);
        PTD_MAP_FOREACH(ptd_address_space, space, &state->spaces) {
                ptd_address_space_clear(space);
                free(space);
        }
        ptd_map_clear(&state->spaces);
}

static uint64_t hash(const char *text) {
        return text ? crc32_z(0, (const uint8_t *) text, strlen(text)) : 0;
}

static ptd_process *ensure_process(ptd_importer *importer, int32_t pid) {
        ptd_map_entry *entry = ptd_map_find(&importer->processes, pid);
        ptd_bundle *bundle = importer->bundle;
        ptd_process *process;

        if (entry)
                return bundle->processes + entry->number;
        process = PTD_APPEND(bundle->processes, bundle->n_processes);
        entry = ptd_map_ensure(&importer->processes, pid);
        if (!process || !entry)
                return NULL;
        process->pid = pid;
        entry->number = bundle->n_processes - 1;
        return process;
}

static ptd_task *find_task(const ptd_importer *importer, int32_t pid, int32_t tid) {
        const ptd_map_entry *process = ptd_map_find(&importer->processes, pid);
        const ptd_map_entry *task = ptd_map_find(&importer->tasks, ptd_thread_key(pid, tid));

        return process && task ? importer->bundle->processes[process->number].tasks + task->number : NULL;
}

static ptd_task *add_task(ptd_importer *importer, int32_t pid, int32_t tid) {
        ptd_process *process = ensure_process(importer, pid);
        ptd_task *task = process ? PTD_APPEND(process->tasks, process->n_tasks) : NULL;
        ptd_map_entry *entry = ptd_map_ensure(&importer->tasks, ptd_thread_key(pid, tid));

        if (!task || !entry)
                return NULL;
        task->tid = tid;
        entry->number = process->n_tasks - 1;
        return task;
}

ptd_task *ptd_import_task(ptd_importer *importer, int32_t pid, int32_t tid) {
        ptd_map_entry *last_pid = ptd_map_ensure(&importer->pids, tid);

        if (!last_pid)
                return NULL;
        if (pid < 0)
                pid = (int32_t) last_pid->number ?: tid;
        last_pid->number = pid;
        return find_task(importer, pid, tid) ?: add_task(importer, pid, tid);
}

/* Where two hashes collide, the file is listed again, which does no harm. */
static int ensure_file(replay *state, const char *path, const char *build_id, const char *missing,
                       uint64_t *ret_index) {
        ptd_map_entry *entry = ptd_map_ensure(&state->files, hash(path) << 32 | hash(build_id));
        ptd_bundle *bundle = state->importer->bundle;
        ptd_file *file;

        if (!entry)
                return -ENOMEM;
        file = entry->number < bundle->n_files ? bundle->files + entry->number : NULL;
        if (!file || !ptd_streq(file->system_path, path) ||
            !ptd_streq(file->build_id ?: "", build_id ?: "")) {
                file = PTD_APPEND(bundle->files, bundle->n_files);
                if (!file || ptd_set_string(&file->system_path, path) < 0 ||
                    ptd_set_string(&file->build_id, build_id) < 0 ||
                    ptd_set_string(&file->missing, missing) < 0)
                        return -ENOMEM;
                entry->number = bundle->n_files - 1;
        }
        *ret_index = entry->number;
        return 0;
}

/* NULL if memory is short. */
static ptd_address_space *ensure_space(replay *state, const ptd_process *process) {
        ptd_map_entry *entry = ptd_map_ensure(&state->spaces, process->pid);

        if (entry && !entry->pointer)
                entry->pointer = calloc(1, sizeof(ptd_address_space));
        return entry ? entry->pointer : NULL;
}

static int count_mappings(replay *state, size_t added) {
        state->n_mappings += added;
        return state->n_mappings > MAX_MAPPINGS ? -E2BIG : 0;
}

static int add_region(replay *state, const ptd_process *process, ptd_region region) {
        ptd_address_space *space = ensure_space(state, process);

        return space ? count_mappings(state, 1) ?: ptd_address_space_overlay(space, region) : -ENOMEM;
}

static int format_build_id(const replay *state, const ptd_perf_record *record, const ptd_perf_mmap *map,
                           const char *path, char **ret) {
        const ptd_perf_binary *binary = ptd_map_get(&state->binaries, hash(path));

        if (record->type == PERF_RECORD_MMAP2 && (record->misc & PERF_RECORD_MISC_MMAP_BUILD_ID) &&
            map->build_id.size > 0)
                *ret = ptd_build_id_format(map->build_id.bytes,
                                           PTD_MIN(map->build_id.size, sizeof(map->build_id.bytes)));
        else if (binary && binary->build_id_size > 0 && ptd_streq(binary->path, path))
                *ret = ptd_build_id_format(binary->build_id, binary->build_id_size);
        else
                return 0;
        return *ret ? 0 : -ENOMEM;
}

static const char *why_never_found(const char *path) {
        if (ptd_streq(path, "//anon") || ptd_skip_prefix(path, "/memfd:"))
                return "a JIT wrote it";
        return path[0] == '/' || ptd_streq(path, "[vdso]") ? NULL : "it is not in a file";
}

static int replay_mmap(replay *state, const ptd_perf_record *record, uint64_t time_ns) {
        size_t size = record->type == PERF_RECORD_MMAP2 ? sizeof(ptd_perf_mmap) : PTD_PERF_MMAP_V1_BYTES;
        PTD_AUTO(ptd_freep) char *build_id = NULL;
        ptd_bytes body = record->body;
        ptd_perf_mmap map = { 0 };
        ptd_process *process;
        ptd_region region;
        const char *path;

        if ((record->misc & PERF_RECORD_MISC_CPUMODE_MASK) != PERF_RECORD_MISC_USER ||
            (record->misc & PERF_RECORD_MISC_MMAP_DATA) || !ptd_bytes_take(&body, &map, size))
                return 0;
        path = ptd_bytes_string(body);
        region = (ptd_region){
                .start = map.start, .end = map.start + map.length, .offset = map.offset, .from_ns = time_ns
        };
        if (!path || map.pid <= 0 || region.end <= region.start)
                return 0;

        process = ensure_process(state->importer, map.pid);
        if (!process || format_build_id(state, record, &map, path, &build_id) < 0 ||
            ensure_file(state, path, build_id, why_never_found(path), &region.file) < 0)
                return -ENOMEM;
        return add_region(state, process, region);
}

/* The process starts afresh: it ran another program, or its pid went to a new one. */
static int end_mappings(replay *state, ptd_process *process, uint64_t time_ns) {
        ptd_address_space *space = ensure_space(state, process);
        uint64_t *exec_ns;

        if (!space)
                return -ENOMEM;
        if (time_ns == 0 || space->n_live == 0)
                return 0;
        if (ptd_address_space_end(space, time_ns) < 0)
                return -ENOMEM;
        exec_ns = PTD_APPEND(process->execs_ns, process->n_execs);
        if (!exec_ns)
                return -ENOMEM;
        *exec_ns = time_ns;
        return 0;
}

static int name_task(ptd_importer *importer, int32_t pid, int32_t tid, const char *name) {
        ptd_task *task = ptd_import_task(importer, pid, tid);

        if (!task || ptd_set_string(&task->name, name) < 0)
                return -ENOMEM;
        /* A fork may use an id again, and an exec takes over that of the process's first thread. */
        task->exit_ns = 0;
        return pid == tid ? ptd_set_string(&ensure_process(importer, pid)->name, name) : 0;
}

static int replay_comm(replay *state, const ptd_perf_record *record, uint64_t time_ns) {
        ptd_bytes body = record->body;
        char name[16];
        ptd_perf_ids ids;
        int r;

        if (!ptd_bytes_take(&body, &ids, sizeof(ids)) || !ptd_bytes_string(body) || ids.pid <= 0 ||
            ids.tid <= 0)
                return 0;
        snprintf(name, sizeof(name), "%s", ptd_bytes_string(body));
        r = name_task(state->importer, ids.pid, ids.tid, name);
        if (r < 0 || !(record->misc & PERF_RECORD_MISC_COMM_EXEC))
                return r;
        return end_mappings(state, ensure_process(state->importer, ids.pid), time_ns);
}

static int inherit_mappings(replay *state, const ptd_perf_task *fork, uint64_t time_ns) {
        ptd_process *child = ensure_process(state->importer, fork->pid);
        const ptd_address_space *parent = ptd_map_get(&state->spaces, fork->parent_pid);
        int r = end_mappings(state, child, time_ns);

        if (r < 0 || !parent)
                return r;
        /* They keep their times, which say which of two at one address counts, unless they would then reach
         * back into the life of the pid's last owner. */
        return count_mappings(state, parent->n_live)
                       ?: ptd_address_space_inherit(ensure_space(state, child), parent,
                                                    child->n_execs > 0 ? time_ns : 0);
}

static int replay_fork(replay *state, const ptd_perf_record *record, uint64_t time_ns) {
        ptd_bytes body = record->body;
        const ptd_task *parent;
        ptd_perf_task fork;
        int r;

        if (!ptd_bytes_take(&body, &fork, sizeof(fork)) || fork.pid <= 0 || fork.tid <= 0 ||
            fork.tid == fork.parent_tid)
                return 0;
        parent = find_task(state->importer, fork.parent_pid, fork.parent_tid);
        r = name_task(state->importer, fork.pid, fork.tid, parent ? parent->name : NULL);
        /* perf makes up a fork for each process that was there first, and lists its mappings itself. */
        if (r < 0 || fork.pid == fork.parent_pid || (record->misc & PERF_RECORD_MISC_FORK_EXEC) ||
            (state->importer->timed && time_ns == 0))
                return r;
        return inherit_mappings(state, &fork, time_ns);
}

static void replay_exit(replay *state, const ptd_perf_record *record, uint64_t time_ns) {
        ptd_bytes body = record->body;
        ptd_perf_task ended;
        ptd_task *task;

        if (!ptd_bytes_take(&body, &ended, sizeof(ended)))
                return;
        task = find_task(state->importer, ended.pid, ended.tid);
        if (task)
                task->exit_ns = time_ns;
}

static int replay_record(replay *state, const ptd_perf_record *record) {
        uint64_t time_ns = state->importer->timed ? record->time_ns : 0;

        switch (record->type) {
        case PERF_RECORD_MMAP:
        case PERF_RECORD_MMAP2:
                return replay_mmap(state, record, time_ns);
        case PERF_RECORD_COMM:
                return replay_comm(state, record, time_ns);
        case PERF_RECORD_FORK:
                return replay_fork(state, record, time_ns);
        case PERF_RECORD_EXIT:
                replay_exit(state, record, time_ns);
                return 0;
        default:
                return 0;
        }
}

/* Its from_ns of 1 puts it above the mappings that have no time. */
static int add_hole(replay *state, ptd_process *process, uint64_t start, uint64_t end, const char *name,
                    const char *why) {
        ptd_region hole = { .start = start, .end = end, .from_ns = 1 };
        int r = ensure_file(state, name, NULL, why, &hole.file);

        return r < 0 ? r : add_region(state, process, hole);
}

static int compare_regions(const void *a, const void *b) {
        return PTD_COMPARE(((const ptd_region *) a)->start, ((const ptd_region *) b)->start);
}

/* Without times, there is no telling which of two files at one address an instruction came from. */
static int hide_reused_addresses(replay *state, ptd_process *process, ptd_address_space *space) {
        size_t count = space->n_live;
        ptd_region furthest = { 0 };
        int r = 0;

        PTD_SORT(space->live, count, compare_regions);
        for (size_t i = 0; r >= 0 && i < count; i++) {
                ptd_region next = space->live[i];

                if (next.start < furthest.end &&
                    (next.file != furthest.file ||
                     next.start - next.offset != furthest.start - furthest.offset))
                        r = add_hole(state, process, next.start, PTD_MIN(next.end, furthest.end), "[reused]",
                                     "two files were mapped there, and without -T perf does not say when");
                if (next.end > furthest.end)
                        furthest = next;
        }
        return r;
}

static int store_mappings(replay *state, ptd_process *process) {
        ptd_address_space *space = ptd_map_get(&state->spaces, process->pid);
        int r = 0;

        if (!space || space->n_live + space->n_past == 0)
                return 0;
        if (!state->importer->timed)
                r = hide_reused_addresses(state, process, space);
        if (r >= 0 && !state->importer->event->exclude_kernel)
                r = add_hole(state, process, KERNEL_START, UINT64_MAX, "[kernel]",
                             "kernel code is not imported");
        return r < 0 ? r : ptd_address_space_store(space, process, NULL, NULL);
}

static int replay_all(replay *state) {
        ptd_importer *importer = state->importer;
        int r = 0;

        PTD_FOREACH(binary, importer->file.binaries, importer->file.n_binaries) {
                ptd_map_entry *entry = ptd_map_ensure(&state->binaries, hash(binary->path));

                if (!entry)
                        return -ENOMEM;
                entry->pointer = binary;
        }
        for (size_t i = 0; r >= 0 && i < importer->file.n_records; i++)
                r = replay_record(state, importer->file.records + i);

        for (size_t i = 0; r >= 0 && i < importer->bundle->n_processes; i++)
                r = store_mappings(state, importer->bundle->processes + i);
        return r;
}

int ptd_import_processes(ptd_importer *importer, ptd_error *err) {
        PTD_AUTO(replay_clear) replay state = { .importer = importer };
        int r = replay_all(&state);

        if (r == -E2BIG)
                return ptd_error_set(err, r, "The file has more than %d mappings; record fewer processes",
                                     MAX_MAPPINGS);
        return r < 0 ? ptd_error_oom(err) : 0;
}
