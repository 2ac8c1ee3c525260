#include "daemon/capture/perf/event-set.h"

#include "lib/base/map.h"

/* How often a process's threads are listed again before the ones that still appear are left to inheritance.
 */
#define THOROUGH_ROUNDS 4

static bool is_per_task(const ptd_scope *scope) {
        return scope->kind == PTD_SCOPE_PROCESSES || scope->kind == PTD_SCOPE_THREADS;
}

static int open_event(ptd_tap *tap, const ptd_scope *scope, pid_t tid, int cpu, ptd_error *err) {
        struct perf_event_attr attr = tap->attr;
        PTD_AUTO(ptd_closep) int fd = -1;
        ptd_tap_event *event;

        attr.write_backward = !tap->rings->handler;
        fd = ptd_event_open(&attr, scope, tid, cpu, err);
        if (fd < 0)
                return fd;
        if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, tap->rings->by_cpu[cpu].fd) < 0 ||
            (tap->filter && ioctl(fd, PERF_EVENT_IOC_SET_FILTER, tap->filter) < 0) ||
            (tap->enabled && ioctl(fd, PERF_EVENT_IOC_ENABLE, 0) < 0))
                return ptd_error_set(err, ptd_errno(), "Cannot set up a perf event: %m");

        event = PTD_APPEND(tap->events, tap->n_events);
        if (!event)
                return ptd_error_oom(err);
        *event = (ptd_tap_event){ .fd = PTD_STEAL_FD(fd), .cpu = cpu };
        return 0;
}

static int open_on_cpus(ptd_tap *tap, const ptd_scope *scope, pid_t tid, const ptd_cpus *cpus, int only_cpu,
                        ptd_error *err) {
        for (int cpu = 0; cpu < (int) tap->rings->count; cpu++) {
                int r;

                if ((only_cpu != PTD_ANY_CPU && cpu != only_cpu) || !cpus->online[cpu] ||
                    !tap->rings->by_cpu[cpu].header)
                        continue;
                r = open_event(tap, scope, tid, cpu, err);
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

static int open_on_tasks(ptd_tap *tap, const ptd_scope *scope, const ptd_cpus *cpus, int cpu,
                         ptd_error *err) {
        PTD_AUTO(ptd_map_clear) ptd_map done = { 0 };

        for (int round = 0; round < (tap->thorough ? THOROUGH_ROUNDS : 1); round++) {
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
                        r = open_on_cpus(tap, scope, *tid, cpus, cpu, err);
                        if (r < 0)
                                return r;
                }
                if (done.count == before)
                        break;
        }
        return 0;
}

static void close_event(ptd_tap_event *event) {
        sd_event_source_disable_unref(event->first_sample);
        ptd_event_close(event->fd);
}

/* Closes the events of a CPU among those from index first until just before end. */
static void close_events(ptd_tap *tap, size_t first, size_t end, int cpu) {
        size_t kept = first;

        for (size_t i = first; i < tap->n_events; i++)
                if (i < end && (cpu == PTD_ANY_CPU || tap->events[i].cpu == cpu))
                        close_event(&tap->events[i]);
                else
                        tap->events[kept++] = tap->events[i];
        tap->n_events = kept;
}

int ptd_tap_attach(ptd_tap *tap, const ptd_scope *scope, const ptd_cpus *cpus, int cpu, ptd_error *err) {
        size_t n_old = tap->n_events;
        int r;

        if (!tap->rings)
                return 0;
        /* A task's events outlast their CPU's time offline, whereas a CPU's own are detached for good. */
        if (is_per_task(scope))
                PTD_FOREACH(event, tap->events, tap->n_events)
                        if (event->cpu == cpu)
                                return 0;

        r = is_per_task(scope) ? open_on_tasks(tap, scope, cpus, cpu, err)
                               : open_on_cpus(tap, scope, 0, cpus, cpu, err);
        if (r < 0)
                close_events(tap, n_old, tap->n_events, PTD_ANY_CPU);
        else
                close_events(tap, 0, n_old, cpu);
        return r;
}

void ptd_tap_close(ptd_tap *tap) {
        close_events(tap, 0, tap->n_events, PTD_ANY_CPU);
        free(PTD_STEAL(tap->events));
}

void ptd_tap_enable(ptd_tap *tap, bool enable) {
        if (tap->enabled == enable)
                return;
        tap->enabled = enable;
        PTD_FOREACH(event, tap->events, tap->n_events)
                ioctl(event->fd, enable ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

static int on_first_sample(sd_event_source *source, int fd, PTD_UNUSED uint32_t events,
                           PTD_UNUSED void *userdata) {
        ioctl(fd, PERF_EVENT_IOC_DISABLE, 0);
        return sd_event_source_set_enabled(source, SD_EVENT_OFF);
}

/* PERF_EVENT_IOC_REFRESH would have the kernel disable the event. But some releases of Linux 6.16 and 6.17
 * then cancel a timer from within its own interrupt, and the whole machine hangs. */
void ptd_tap_arm(ptd_tap *tap) {
        ptd_tap_disarm(tap);
        PTD_FOREACH(event, tap->events, tap->n_events)
                if (sd_event_add_io(tap->rings->event, &event->first_sample, event->fd, EPOLLIN,
                                    on_first_sample, NULL) >= 0)
                        ioctl(event->fd, PERF_EVENT_IOC_ENABLE, 0);
}

void ptd_tap_disarm(ptd_tap *tap) {
        PTD_FOREACH(event, tap->events, tap->n_events) {
                ioctl(event->fd, PERF_EVENT_IOC_DISABLE, 0);
                event->first_sample = sd_event_source_disable_unref(event->first_sample);
        }
}
