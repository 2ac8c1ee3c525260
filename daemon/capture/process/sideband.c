#include "daemon/capture/process/sideband.h"

#include <sys/mman.h>

#include "daemon/capture/process/rewritten.h"
#include "daemon/capture/process/scan.h"
#include "lib/format/elf.h"

struct perf_event_attr ptd_sideband_attr(const ptd_clock *clock) {
        struct perf_event_attr attr = ptd_dummy_attr(clock);

        attr.mmap = attr.mmap2 = attr.build_id = attr.comm = attr.comm_exec = attr.task = true;
        return attr;
}

/* Adds the threads that run now, and reads the code. A process that is gone has none of either. */
static int scan_process(ptd_processes *table, ptd_known_process *process, ptd_address_space *ret) {
        PTD_AUTO(ptd_pids_clear) ptd_pids tids = { 0 };
        pid_t live = 0;
        int r;

        r = ptd_list_threads(process->pid, &tids);
        for (size_t i = 0; r >= 0 && i < tids.count; i++) {
                char name[16];

                r = ptd_thread_state(process->pid, tids.items[i], name);
                if (r >= 0) {
                        live = live ?: tids.items[i];
                        r = ptd_processes_set_thread(table, process, tids.items[i], name);
                }
                r = r == -ESRCH ? 0 : r;
        }
        if (r >= 0 && live)
                r = ptd_scan_code(table, process->pid, live, ret);
        process->unread = r == -ETIMEDOUT;
        return r == -ESRCH || r == -EACCES || r == -ETIMEDOUT ? 0 : r;
}

static void meet_jit(ptd_processes *table, ptd_known_process *process, uint64_t time_ns) {
        const ptd_known_thread *thread;

        table->jit_ns = table->jit_ns ?: time_ns;
        TAILQ_FOREACH(thread, &process->threads, siblings)
                if (!thread->exit_ns) {
                        ptd_perf_map_watch_locate(&process->perf_map, process->pid, thread->tid);
                        return;
                }
}

int ptd_sideband_complete(ptd_processes *table, const ptd_clock *clock, ptd_known_process *process) {
        PTD_AUTO(ptd_address_space_clear) ptd_address_space found = { 0 };
        int r = scan_process(table, process, &found);

        process->scanned_ns = ptd_clock_now(clock);
        PTD_FOREACH(region, found.live, found.n_live)
                if (ptd_code_is_jit(ptd_region_code(region)))
                        meet_jit(table, process, process->scanned_ns);
        if (r >= 0 && !ptd_address_space_next(&process->space, &(ptd_region_cursor){ 0 })) {
                PTD_FOREACH(shared, found.shared, found.n_shared)
                        shared->scanned_ns = process->scanned_ns;
                PTD_FOREACH(region, found.live, found.n_live)
                        region->scanned_ns = process->scanned_ns;
                r = ptd_address_space_inherit(&process->space, &found, process->unread_from_ns);
                PTD_FOREACH(region, found.live, found.n_live)
                        if (r >= 0 && region->backing->missing)
                                r = ptd_rewritten_recognize(clock, process, region->start, region->end,
                                                            process->unread_from_ns);
                return r;
        }

        PTD_FOREACH_LIVE_REGION(region, &found) {
                ptd_region added = *region;

                added.from_ns = process->unread_from_ns;
                added.scanned_ns = process->scanned_ns;
                if (r >= 0 && !ptd_address_space_overlaps(&process->space, &added))
                        r = ptd_address_space_map(&process->space, added);
        }
        return r;
}

int ptd_sideband_discover(ptd_processes *table, const ptd_clock *clock, pid_t pid, uint64_t since_ns,
                          ptd_known_process **ret) {
        const ptd_known_process *earlier = ptd_map_get(&table->by_pid, pid);
        ptd_known_process *process;

        if (earlier)
                since_ns = PTD_MAX(since_ns, earlier->exit_ns);
        process = ptd_processes_begin(table, pid, since_ns);
        if (!process)
                return -ENOMEM;
        if (ret)
                *ret = process;
        process->unread_from_ns = since_ns;
        return ptd_sideband_complete(table, clock, process);
}

static void end_missing_threads(ptd_processes *table, ptd_known_process *process, uint64_t now_ns) {
        ptd_known_thread *thread;
        char name[16];

        TAILQ_FOREACH(thread, &process->threads, siblings)
                if (!thread->exit_ns && ptd_thread_state(process->pid, thread->tid, name) == -ESRCH)
                        ptd_processes_end_thread(table, thread->tid, now_ns);
}

static bool has_all(const ptd_address_space *space, const ptd_region_list *list) {
        PTD_FOREACH(region, list->regions, list->count)
                if (!ptd_address_space_has(space, region))
                        return false;
        return true;
}

int ptd_sideband_repair(ptd_processes *table, const ptd_clock *clock, ptd_known_process *process,
                        uint64_t lost_ns) {
        PTD_AUTO(ptd_address_space_clear) ptd_address_space found = { 0 };
        ptd_address_space *space = &process->space;
        uint64_t now_ns;
        int r;

        r = process->exit_ns ? 0 : scan_process(table, process, &found);
        if (r < 0)
                return r;
        now_ns = process->unread_from_ns = ptd_clock_now(clock);
        end_missing_threads(table, process, now_ns);

        for (size_t i = space->n_shared; i-- > 0;)
                if (!space->shared[i].until_ns && !has_all(&found, space->shared[i].list))
                        ptd_address_space_unshare(space, i);
        for (size_t i = 0; i < space->n_live;) {
                const ptd_region *region = &space->live[i];

                /* A region that the kernel reported after the loss was certainly there at first. */
                if (ptd_address_space_has(&found, region))
                        i++;
                else
                        ptd_address_space_unmap(space, region->start, region->end,
                                                region->from_ns > lost_ns ? now_ns : lost_ns);
        }
        PTD_FOREACH_LIVE_REGION(region, &found) {
                ptd_region added = *region;

                added.from_ns = now_ns;
                added.scanned_ns = 0;
                if (!ptd_address_space_has(space, &added) && ptd_address_space_map(space, added) < 0)
                        return -ENOMEM;
        }
        return 0;
}

static int find_or_discover(ptd_processes *table, const ptd_clock *clock, pid_t pid,
                            ptd_known_process **ret) {
        *ret = ptd_processes_find_live(table, pid);
        return *ret ? 0 : ptd_sideband_discover(table, clock, pid, 0, ret);
}

/* A record from before a process was scanned shows that the scan saw a later state. Children that were
 * forked before the record have been given that state too. */
static void retract_scan(ptd_processes *table, const ptd_known_process *process, uint64_t start,
                         uint64_t end, uint64_t time_ns) {
        uint64_t scanned_ns = process->scanned_ns;

        if (time_ns >= scanned_ns)
                return;
        PTD_MAP_FOREACH(ptd_known_process, other, &table->by_pid)
                if (other->scanned_ns == scanned_ns)
                        ptd_address_space_retract(&other->space, start, end, scanned_ns);
}

/* mprotect() reports a file's pages again when they become executable after a time of being writable. So
 * does loading the same library at the same place again, which must not become a gap. */
static bool is_patched(const ptd_known_process *process, const ptd_code_query *query, const ptd_code *code) {
        const ptd_region *old = ptd_address_space_find(&process->space, query->start);

        if (old && code->file.fd >= 0 && ptd_blob_present(&ptd_region_code(old)->bytes))
                return true;
        if (!old || code->file.fd < 0 || !ptd_streq(ptd_region_code(old)->path, code->path) ||
            old->start - old->offset != query->start - query->offset)
                return false;
        if (ptd_region_code(old)->file.missing)
                return ptd_streq(ptd_region_code(old)->file.missing, PTD_CODE_PATCHED) ||
                       ptd_streq(ptd_region_code(old)->file.missing, PTD_CODE_REWRITTEN);
        if (ptd_region_code(old) != code)
                return false;
        if (query->end - query->start < old->end - old->start)
                return true;
        return ptd_find_patched_pages(query, code->file.size, NULL, NULL) > 0;
}

static int apply_mmap(ptd_processes *table, const ptd_clock *clock, const struct perf_event_header *header,
                      uint64_t time_ns) {
        const ptd_perf_mmap *record = ptd_perf_body_before_id(header, sizeof(*record));
        const char *path = ptd_perf_string(header, sizeof(*record));
        PTD_AUTO(ptd_code_unrefp) ptd_code *code = NULL;
        PTD_AUTO(ptd_freep) char *build_id = NULL;
        ptd_known_process *process;
        ptd_code_query query;
        ptd_region region;
        int r;

        if (!path || record->start + record->length <= record->start)
                return 0;
        r = find_or_discover(table, clock, record->pid, &process);
        if (r < 0)
                return r;
        if (header->misc & PERF_RECORD_MISC_MMAP_BUILD_ID) {
                build_id =
                        ptd_build_id_format(record->build_id.bytes,
                                            PTD_MIN(record->build_id.size, sizeof(record->build_id.bytes)));
                if (!build_id)
                        return -ENOMEM;
        }
        query = (ptd_code_query){
                .pid = record->pid,
                .tid = record->tid,
                .parent = process->parent,
                .start = record->start,
                .end = record->start + record->length,
                .offset = record->offset,
                .writable = record->protection & PROT_WRITE,
                .path = path,
                .build_id = build_id,
                .inode = record->file.inode,
        };
        retract_scan(table, process, query.start, query.end, time_ns);

        code = ptd_code_get(table->cache, &query);
        if (code && is_patched(process, &query, code)) {
                ptd_code *patched = ptd_code_get_missing(table->cache, code->path, PTD_CODE_PATCHED);

                ptd_code_unref(PTD_EXCHANGE(code, patched));
        }
        if (!code) {
                ptd_address_space_unmap(&process->space, query.start, query.end, time_ns);
                return -ENOMEM;
        }
        if (ptd_code_is_jit(code))
                meet_jit(table, process, time_ns);
        region = (ptd_region){ .start = query.start,
                               .end = query.end,
                               .offset = query.offset,
                               .backing = &code->backing,
                               .from_ns = time_ns };
        r = ptd_address_space_has(&process->space, &region) ? 0
                                                            : ptd_address_space_map(&process->space, region);
        return r < 0 || !ptd_is_anonymous(&query)
                       ? r
                       : ptd_rewritten_recognize(clock, process, query.start, query.end, time_ns);
}

static int apply_comm(ptd_processes *table, const ptd_clock *clock, const struct perf_event_header *header,
                      uint64_t time_ns) {
        const ptd_perf_ids *record = ptd_perf_body_before_id(header, sizeof(*record));
        const char *name = ptd_perf_string(header, sizeof(*record));
        ptd_known_process *process = ptd_processes_find_live(table, record->pid);
        int r = 0;

        if (!name)
                return 0;

        if (!(header->misc & PERF_RECORD_MISC_COMM_EXEC)) {
                r = find_or_discover(table, clock, record->pid, &process);
        } else if (process) {
                retract_scan(table, process, 0, UINT64_MAX, time_ns);
                r = ptd_processes_exec(table, process, time_ns);
        } else {
                /* All of the new program will be reported, and the old one is not to be had. */
                process = ptd_processes_begin(table, record->pid, time_ns);
                if (!process)
                        return -ENOMEM;
                if (process->n_execs == 0)
                        r = ptd_processes_exec(table, process, time_ns);
        }
        return r < 0 ? r : ptd_processes_set_thread(table, process, record->tid, name);
}

static int add_forked(ptd_processes *table, const ptd_clock *clock, const ptd_perf_task *record,
                      uint64_t time_ns) {
        const ptd_known_thread *creator;
        ptd_known_process *parent, *child;
        bool reused;
        int r;

        if (record->parent_pid <= 0)
                return find_or_discover(table, clock, record->pid, &child);
        r = find_or_discover(table, clock, record->pid == record->tid ? record->parent_pid : record->pid,
                             &parent);
        if (r < 0)
                return r;
        creator = ptd_map_get(&table->by_tid, record->parent_tid);
        if (record->pid != record->tid)
                return ptd_processes_start_thread(table, parent, record->tid, NULL, creator, time_ns);

        /* A scan may have found the child before this record was read. */
        child = ptd_processes_find_live(table, record->pid);
        if (record->pid == record->parent_pid || (child && child->scanned_ns > time_ns))
                return 0;
        /* A parent that came from outside may have left again before it could be scanned. */
        if (!ptd_address_space_next(&parent->space, &(ptd_region_cursor){ 0 }) || parent->unread)
                return ptd_sideband_discover(table, clock, record->pid, time_ns, NULL);
        reused = ptd_map_find(&table->by_pid, record->pid);
        child = ptd_processes_begin(table, record->pid, time_ns);
        if (!child)
                return -ENOMEM;
        child->parent = parent->pid;
        child->born_ns = time_ns;
        child->scanned_ns = parent->scanned_ns;
        ptd_address_space_share(&parent->space, NULL);
        r = ptd_address_space_inherit(&child->space, &parent->space, reused ? time_ns : 0);
        creator = ptd_map_get(&table->by_tid, record->parent_tid);
        return r < 0 ? r
                     : ptd_processes_start_thread(table, child, record->tid, parent->name, creator, time_ns);
}

static int apply_fork(ptd_processes *table, const ptd_clock *clock, const ptd_perf_task *record,
                      uint64_t time_ns) {
        int r = add_forked(table, clock, record, time_ns);
        ptd_known_thread *thread = ptd_map_get(&table->by_tid, record->tid);

        if (thread && !thread->exit_ns && thread->process->pid == record->pid)
                thread->start_ns = time_ns;
        return r;
}

static int apply_exit(ptd_processes *table, const ptd_clock *clock, const ptd_perf_task *record,
                      uint64_t time_ns) {
        const ptd_known_thread *thread = ptd_map_get(&table->by_tid, record->tid);
        ptd_known_process *process = ptd_map_get(&table->by_pid, record->pid);
        int r = 0;

        if (!process)
                r = ptd_sideband_discover(table, clock, record->pid, 0, &process);
        if (r >= 0 && !thread && !process->exit_ns)
                r = ptd_processes_set_thread(table, process, record->tid, NULL);
        if (r >= 0)
                ptd_processes_end_thread(table, record->tid, time_ns);
        return r;
}

int ptd_sideband_apply(ptd_processes *table, const ptd_clock *clock, const ptd_pids *only,
                       const struct perf_event_header *record) {
        /* All four kinds begin with the pid. It is 0 for a process outside the daemon's pid namespace. */
        const ptd_perf_ids *ids = ptd_perf_body_before_id(record, sizeof(*ids));
        const ptd_perf_task *task = ptd_perf_body_before_id(record, sizeof(*task));
        ptd_perf_sample_id id;

        if (!ids || !ptd_perf_read_sample_id(record, &id) || id.time_ns == 0 || ids->pid <= 0 ||
            (only && !ptd_pids_contain(only, ids->pid)))
                return 0;

        if (record->type == PERF_RECORD_MMAP2)
                return apply_mmap(table, clock, record, id.time_ns);
        if (record->type == PERF_RECORD_COMM)
                return apply_comm(table, clock, record, id.time_ns);
        if (record->type == PERF_RECORD_FORK && task)
                return apply_fork(table, clock, task, id.time_ns);
        if (record->type == PERF_RECORD_EXIT && task)
                return apply_exit(table, clock, task, id.time_ns);
        return 0;
}
