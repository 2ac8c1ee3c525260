#include "daemon/capture/perf/event-set.h"

#include "lib/base/map.h"

/* How often a process's threads are listed again before the ones that still appear are left to inheritance.
 */
#define THOROUGH_ROUNDS 4

static bool is_per_task(const ptd_scope *scope) {
        return scope->kind == PTD_SCOPE_PROCESSES || scope->kind == PTD_SCOPE_THREADS;
}

static int open_event(ptd_event_set *set, const ptd_scope *scope, pid_t tid, int cpu, ptd_error *err) {
        struct perf_event_attr attr = set->attr;
        PTD_AUTO(ptd_closep) int fd = -1;
        ptd_set_member *event;

        attr.write_backward = !set->rings->handler;
        fd = ptd_event_open(&attr, scope, tid, cpu, err);
        if (fd < 0)
                return fd;
        if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, set->rings->by_cpu[cpu].fd) < 0 ||
            (set->filter && ioctl(fd, PERF_EVENT_IOC_SET_FILTER, set->filter) < 0) ||
            (set->program && ioctl(fd, PERF_EVENT_IOC_SET_BPF, set->program) < 0) ||
            (set->enabled && ioctl(fd, PERF_EVENT_IOC_ENABLE, 0) < 0))
                return ptd_error_set(err, ptd_errno(), "Cannot set up a perf event: %m");

        event = PTD_APPEND(set->events, set->n_events);
        if (!event)
                return ptd_error_oom(err);
        *event = (ptd_set_member){ .fd = PTD_STEAL_FD(fd), .cpu = cpu };
        return 0;
}

static int open_on_cpus(ptd_event_set *set, const ptd_scope *scope, pid_t tid, const ptd_cpus *cpus,
                        int only_cpu, ptd_error *err) {
        for (int cpu = 0; cpu < (int) set->rings->count; cpu++) {
                int r;

                if ((only_cpu != PTD_ANY_CPU && cpu != only_cpu) || !cpus->online[cpu] ||
                    !set->rings->by_cpu[cpu].header)
                        continue;
                r = open_event(set, scope, tid, cpu, err);
                /* The thread has just exited, or the CPU has just gone offline. */
                if (r < 0 && r != -ESRCH && r != -ENODEV)
                        return r;
        }
        return 0;
}

static int list_tasks(const ptd_scope *scope, ptd_pids *tids) {
        PTD_FOREACH(id, scope->ids->items, scope->ids->count) {
                int r = scope->kind == PTD_SCOPE_THREADS ? ptd_pids_add(tids, *id)
                                                         : ptd_list_threads(*id, tids);

                if (r < 0 && r != -ESRCH)
                        return r;
        }
        return 0;
}

static int open_on_tasks(ptd_event_set *set, const ptd_scope *scope, const ptd_cpus *cpus, int cpu,
                         ptd_error *err) {
        PTD_AUTO(ptd_map_clear) ptd_map done = { 0 };

        for (int round = 0; round < (set->thorough ? THOROUGH_ROUNDS : 1); round++) {
                PTD_AUTO(ptd_pids_clear) ptd_pids tids = { 0 };
                size_t before = done.count;
                int r = list_tasks(scope, &tids);

                if (r < 0)
                        return ptd_error_set(err, r, "Cannot list the threads to record: %m");
                PTD_FOREACH(tid, tids.items, tids.count) {
                        if (ptd_map_find(&done, *tid))
                                continue;
                        if (!ptd_map_ensure(&done, *tid))
                                return ptd_error_oom(err);
                        r = open_on_cpus(set, scope, *tid, cpus, cpu, err);
                        if (r < 0)
                                return r;
                }
                if (done.count == before)
                        break;
        }
        return 0;
}

static void close_event(ptd_set_member *event) {
        sd_event_source_disable_unref(event->first_sample);
        ptd_event_close(event->fd);
}

/* Closes the events of a CPU among those from index first until just before end. */
static void close_events(ptd_event_set *set, size_t first, size_t end, int cpu) {
        size_t kept = first;

        for (size_t i = first; i < set->n_events; i++)
                if (i < end && (cpu == PTD_ANY_CPU || set->events[i].cpu == cpu))
                        close_event(&set->events[i]);
                else
                        set->events[kept++] = set->events[i];
        set->n_events = kept;
}

int ptd_event_set_attach(ptd_event_set *set, const ptd_scope *scope, const ptd_cpus *cpus, int cpu,
                         ptd_error *err) {
        size_t n_old = set->n_events;
        int r;

        if (!set->rings)
                return 0;
        /* A task's events outlast their CPU's time offline, whereas a CPU's own are detached for good. */
        if (is_per_task(scope))
                PTD_FOREACH(event, set->events, set->n_events)
                        if (event->cpu == cpu)
                                return 0;

        r = is_per_task(scope) ? open_on_tasks(set, scope, cpus, cpu, err)
                               : open_on_cpus(set, scope, 0, cpus, cpu, err);
        if (r < 0)
                close_events(set, n_old, set->n_events, PTD_ANY_CPU);
        else
                close_events(set, 0, n_old, cpu);
        return r;
}

void ptd_event_set_close(ptd_event_set *set) {
        close_events(set, 0, set->n_events, PTD_ANY_CPU);
        free(PTD_STEAL(set->events));
}

void ptd_event_set_enable(ptd_event_set *set, bool enable) {
        if (set->enabled == enable)
                return;
        set->enabled = enable;
        PTD_FOREACH(event, set->events, set->n_events)
                ioctl(event->fd, enable ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

static int on_first_sample(sd_event_source *source, int fd, PTD_UNUSED uint32_t events,
                           PTD_UNUSED void *userdata) {
        ioctl(fd, PERF_EVENT_IOC_DISABLE, 0);
        return sd_event_source_set_enabled(source, SD_EVENT_OFF);
}

/* PERF_EVENT_IOC_REFRESH would have the kernel disable the event. But some releases of Linux 6.16 and 6.17
 * then cancel a timer from within its own interrupt, and the whole machine hangs. */
void ptd_event_set_arm(ptd_event_set *set) {
        ptd_event_set_disarm(set);
        PTD_FOREACH(event, set->events, set->n_events)
                if (sd_event_add_io(set->rings->event, &event->first_sample, event->fd, EPOLLIN,
                                    on_first_sample, NULL) >= 0)
                        ioctl(event->fd, PERF_EVENT_IOC_ENABLE, 0);
}

void ptd_event_set_disarm(ptd_event_set *set) {
        PTD_FOREACH(event, set->events, set->n_events) {
                ioctl(event->fd, PERF_EVENT_IOC_DISABLE, 0);
                event->first_sample = sd_event_source_disable_unref(event->first_sample);
        }
}
