#include "daemon/capture/process/tracker.h"

#include <time.h>

#include "daemon/capture/process/sideband.h"
#include "lib/base/units.h"

/* A storm goes on losing records, so a rescan for each loss would keep the loop from all else. */
#define REPAIR_DELAY_USEC 250000
/* A ring with less room than the longest record may have dropped one. The kernel says so only with the next
 * record that fits, and that may never come. */
#define LONGEST_RECORD_BYTES (4096 + 128)

typedef struct batch_entry {
        uint64_t time_ns;
        size_t order;
        struct perf_event_header *record;
} batch_entry;

typedef struct batch {
        batch_entry *entries;
        size_t count;
        uint64_t newest_ns;
} batch;

static void batch_clear(batch *b) {
        PTD_FOREACH(entry, b->entries, b->count)
                free(entry->record);
        free(b->entries);
}

static int compare_entries(const void *left, const void *right) {
        const batch_entry *a = left, *b = right;

        return PTD_COMPARE(a->time_ns, b->time_ns) ?: PTD_COMPARE(a->order, b->order);
}

static int on_sync_due(PTD_UNUSED sd_event_source *source, PTD_UNUSED uint64_t usec, void *userdata) {
        ptd_tracker *tracker = userdata;

        tracker->sync_timer = sd_event_source_disable_unref(tracker->sync_timer);
        ptd_tracker_sync(tracker);
        return 0;
}

/* Without the timer, the next snapshot still does it. */
void ptd_tracker_sync_later(ptd_tracker *tracker, uint64_t usec) {
        uint64_t due = ptd_now_ns(CLOCK_MONOTONIC) / PTD_NS_PER_USEC + usec, earlier;

        if (!tracker->sync_timer)
                sd_event_add_time(tracker->rings.event, &tracker->sync_timer, CLOCK_MONOTONIC, due, 1,
                                  on_sync_due, tracker);
        else if (sd_event_source_get_time(tracker->sync_timer, &earlier) >= 0 && due < earlier)
                sd_event_source_set_time(tracker->sync_timer, due);
}

static void mark_loss(ptd_tracker *tracker, uint64_t from_ns) {
        from_ns = PTD_MAX(from_ns, 1);
        if (tracker->lost_ns) {
                tracker->lost_ns = PTD_MIN(tracker->lost_ns, from_ns);
                return;
        }
        tracker->lost_ns = from_ns;
        ptd_tracker_sync_later(tracker, REPAIR_DELAY_USEC);
}

static int batch_add(batch *b, const struct perf_event_header *record, uint64_t time_ns) {
        PTD_AUTO(ptd_freep) struct perf_event_header *copy = malloc(record->size);
        batch_entry *entry = copy ? PTD_APPEND(b->entries, b->count) : NULL;

        if (!entry)
                return -ENOMEM;
        memcpy(copy, record, record->size);
        *entry = (batch_entry){ .time_ns = time_ns, .order = b->count, .record = PTD_STEAL(copy) };
        b->newest_ns = PTD_MAX(b->newest_ns, time_ns);
        return 0;
}

/* Takes what is in the ring now, up to a time. Space is given back at the very end, so that a loss can only
 * come after the last record taken. */
static void collect(ptd_tracker *tracker, ptd_ring *ring, uint64_t until_ns, batch *b) {
        uint64_t buffer[PTD_RECORD_MAX_BYTES / sizeof(uint64_t)], last_ns = tracker->drained_ns;
        struct perf_event_header *record = (void *) buffer;
        size_t pending = ptd_ring_pending_bytes(ring), taken = 0;

        while (taken < pending && ptd_ring_peek(ring, taken, record)) {
                ptd_perf_sample_id id = { 0 };

                ptd_perf_read_sample_id(record, &id);
                if (id.time_ns > until_ns)
                        break;
                taken += record->size;
                if (record->type == PERF_RECORD_LOST) {
                        tracker->lost_records += ((const ptd_perf_lost *) (record + 1))->count;
                        mark_loss(tracker, last_ns);
                } else if (batch_add(b, record, id.time_ns) < 0) {
                        tracker->lost_records++;
                        mark_loss(tracker, id.time_ns);
                }
                last_ns = id.time_ns;
        }
        if (taken > 0 && ptd_ring_pending_bytes(ring) + LONGEST_RECORD_BYTES > ring->size)
                mark_loss(tracker, last_ns);
        ptd_ring_consume(ring, taken);
}

/* Workers that load their libraries after the fork get them at the same addresses. An exec ends that. */
static void share_code(ptd_tracker *tracker, ptd_known_process *process, bool all) {
        const ptd_known_process *leader = ptd_map_get(&tracker->table.by_pid, tracker->leading_worker);

        if (process && !process->exit_ns && !process->unread &&
            (process->n_execs == 0 || process->execs_ns[process->n_execs - 1] == process->born_ns) &&
            ptd_address_space_share_added(&process->space, leader ? &leader->space : NULL,
                                          process->unread_from_ns, all))
                tracker->leading_worker = process->pid;
}

static void apply(ptd_tracker *tracker, const batch_entry *entry) {
        const ptd_perf_ids *ids = ptd_perf_body_before_id(entry->record, sizeof(*ids));

        if (ptd_sideband_apply(&tracker->table, tracker->rings.clock, ptd_target_filter(tracker->target),
                               entry->record) < 0) {
                tracker->lost_records++;
                mark_loss(tracker, entry->time_ns);
        } else if (ids && entry->record->type == PERF_RECORD_MMAP2 && !tracker->lost_ns) {
                share_code(tracker, ptd_map_get(&tracker->table.by_pid, ids->pid), false);
        }
}

void ptd_tracker_drain(ptd_tracker *tracker) {
        const ptd_clock *clock = tracker->rings.clock;
        PTD_AUTO(batch_clear) batch b = { 0 };
        uint64_t now_ns = ptd_clock_now(clock);

        /* A record's cause, such as a fork before an exec, may reach a ring that was read just before. It is
         * there by the second pass, which takes nothing newer than the first did. */
        PTD_FOREACH(ring, tracker->rings.by_cpu, tracker->rings.count)
                collect(tracker, ring, UINT64_MAX, &b);
        if (b.count > 0)
                PTD_FOREACH(ring, tracker->rings.by_cpu, tracker->rings.count)
                        collect(tracker, ring, b.newest_ns, &b);
        tracker->drained_ns = now_ns;

        PTD_SORT(b.entries, b.count, compare_entries);
        PTD_FOREACH(entry, b.entries, b.count)
                apply(tracker, entry);
        ptd_processes_prune(&tracker->table, now_ns);
        if (b.count > 0)
                tracker->on_change(tracker->userdata);
}

static int on_records(PTD_UNUSED sd_event_source *source, PTD_UNUSED int fd, PTD_UNUSED uint32_t events,
                      void *userdata) {
        ptd_tracker_drain(userdata);
        return 0;
}

static int repair(ptd_tracker *tracker) {
        PTD_MAP_FOREACH(ptd_known_process, process, &tracker->table.by_pid) {
                int r = 0;

                if (!process->exit_ns || process->exit_ns > tracker->lost_ns)
                        r = ptd_sideband_repair(&tracker->table, tracker->rings.clock, process,
                                                tracker->lost_ns);
                if (r < 0)
                        return r;
                share_code(tracker, process, true);
        }
        return 0;
}

static int add_newcomers(ptd_tracker *tracker, const ptd_pids *members) {
        const ptd_clock *clock = tracker->rings.clock;

        PTD_FOREACH(pid, members->items, members->count) {
                ptd_known_process *known = ptd_map_get(&tracker->table.by_pid, *pid);
                char name[16];
                int r = 0;

                /* An exiting process stays in its cgroup for a moment, and a zombie in /proc until it is
                 * reaped. */
                if (!known || (known->exit_ns && !ptd_process_is_exiting(*pid) &&
                               ptd_thread_state(*pid, *pid, name) != -ESRCH))
                        r = ptd_sideband_discover(&tracker->table, clock, *pid,
                                                  tracker->lost_ns ? ptd_clock_now(clock) : 0, NULL);
                else if (!known->exit_ns && known->unread)
                        r = ptd_sideband_complete(&tracker->table, clock, known);
                if (r < 0)
                        return r;
        }
        return 0;
}

/* The listing is older than the table, so each process that it lacks is looked at once more. */
static int end_leavers(ptd_tracker *tracker, const ptd_pids *members) {
        PTD_AUTO(ptd_map_clear) ptd_map listed = { 0 };
        PTD_AUTO(ptd_pids_clear) ptd_pids leavers = { 0 };
        size_t n_left = 0;

        PTD_FOREACH(pid, members->items, members->count)
                if (!ptd_map_ensure(&listed, *pid))
                        return -ENOMEM;
        PTD_MAP_FOREACH(ptd_known_process, process, &tracker->table.by_pid)
                if (!process->exit_ns && !ptd_map_find(&listed, process->pid) &&
                    (!ptd_target_covers(tracker->target, process->pid) ||
                     ptd_process_of(process->pid) == -ESRCH) &&
                    ptd_pids_add(&leavers, process->pid) < 0)
                        return -ENOMEM;

        /* Their last records must not find them ended. */
        ptd_tracker_drain(tracker);
        PTD_FOREACH(pid, leavers.items, leavers.count) {
                ptd_known_process *process = ptd_processes_find_live(&tracker->table, *pid);

                if (!process)
                        continue;
                ptd_processes_end(&tracker->table, process, ptd_clock_now(tracker->rings.clock));
                leavers.items[n_left++] = *pid;
        }
        leavers.count = n_left;
        if (n_left > 0)
                tracker->on_leavers(&leavers, tracker->userdata);
        return 0;
}

int ptd_tracker_sync(ptd_tracker *tracker) {
        PTD_AUTO(ptd_pids_clear) ptd_pids members = { 0 };
        int r = ptd_target_list(tracker->target, &members);

        if (r < 0)
                return r;
        ptd_tracker_drain(tracker);
        if (tracker->lost_ns)
                r = repair(tracker);
        if (r >= 0)
                r = add_newcomers(tracker, &members);
        if (r < 0)
                return r;

        if (tracker->lost_ns) {
                ptd_pauses_add(&tracker->losses,
                               (ptd_pause_entry){
                                       .from_ns = PTD_EXCHANGE(tracker->lost_ns, 0),
                                       .until_ns = ptd_clock_now(tracker->rings.clock),
                                       .cause = "records of new processes and mappings were lost",
                                       .cpu = PTD_ANY_CPU,
                               });
                tracker->on_loss(tracker->userdata);
        }
        PTD_MAP_FOREACH(ptd_known_process, process, &tracker->table.by_pid)
                share_code(tracker, process, true);
        r = end_leavers(tracker, &members);
        tracker->on_change(tracker->userdata);
        return r;
}

int ptd_tracker_rescan(ptd_tracker *tracker) {
        ptd_tracker_drain(tracker);
        mark_loss(tracker, ptd_clock_now(tracker->rings.clock));
        return ptd_tracker_sync(tracker);
}

int ptd_tracker_attach(ptd_tracker *tracker, const ptd_scope *scope, const ptd_cpus *cpus, int cpu,
                       ptd_error *err) {
        int r;

        if (!tracker->events.rings) {
                tracker->rings.kind = "sideband";
                tracker->rings.handler = on_records;
                tracker->rings.userdata = tracker;
                tracker->events = (ptd_event_set){
                        .attr = ptd_sideband_attr(tracker->rings.clock),
                        .rings = &tracker->rings,
                        .enabled = true,
                        .thorough = true,
                };
                tracker->drained_ns = ptd_clock_now(tracker->rings.clock);
        }
        r = ptd_rings_open(&tracker->rings, cpus, err);
        return r < 0 ? r : ptd_event_set_attach(&tracker->events, scope, cpus, cpu, err);
}

void ptd_tracker_close(ptd_tracker *tracker) {
        sd_event_source_disable_unref(tracker->sync_timer);
        ptd_event_set_close(&tracker->events);
        ptd_rings_close(&tracker->rings);
        ptd_processes_clear(&tracker->table);
        free(tracker->losses.entries);
}
