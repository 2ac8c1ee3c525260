#include "daemon/capture/source/task-events.h"

#include <poll.h>
#include <pthread.h>

int ptd_task_events_init(ptd_task_events *events, const struct perf_event_attr *attr, bool follow_forks,
                         const ptd_pt_ring *rings, size_t n_cpus) {
        ptd_task_event_list *by_cpu = calloc(n_cpus, sizeof(*by_cpu));

        if (!by_cpu)
                return -ENOMEM;
        *events = (ptd_task_events){
                .attr = *attr,
                .scope.kind = follow_forks ? PTD_SCOPE_DESCENDANTS : PTD_SCOPE_PROCESSES,
                .rings = rings,
                .by_cpu = by_cpu,
                .n_cpus = n_cpus,
        };
        return 0;
}

void ptd_task_events_close(ptd_task_events *events) {
        PTD_FOREACH(list, events->by_cpu, events->n_cpus) {
                PTD_FOREACH(fd, list->fds, list->count)
                        close(*fd);
                free(list->fds);
        }
        free(events->by_cpu);
        *events = (ptd_task_events){ 0 };
}

typedef struct ring_request {
        const struct perf_event_attr *attr;
        ptd_pt_ring *ring;
        int cpu;
        size_t size;
        uint64_t now_ns;
        ptd_error *err;
        int result;
} ring_request;

static void *open_own_ring(void *userdata) {
        ring_request *request = userdata;

        request->result =
                ptd_pt_ring_open(request->ring, request->attr, &(ptd_scope){ .kind = PTD_SCOPE_THREADS }, 0,
                                 request->cpu, request->size, request->now_ns, request->err);
        return NULL;
}

/* A ring needs a PT event to own it, and a task can have only one for each CPU. An event outlives its task,
 * so a thread that exits at once will do, and the ring stays while the target's tasks come and go. */
int ptd_task_events_open_ring(const ptd_task_events *events, ptd_pt_ring *ring, int cpu, size_t size,
                              uint64_t now_ns, ptd_error *err) {
        ring_request request = { &events->attr, ring, cpu, size, now_ns, err, 0 };
        pthread_t thread;
        int r = -pthread_create(&thread, NULL, open_own_ring, &request);

        if (r < 0)
                return ptd_error_set(err, r, "Cannot start a thread to open a ring: %m");
        pthread_join(thread, NULL);
        return request.result;
}

/* An event hangs up when its task and all who inherited it have exited. */
static void reap(ptd_task_events *events) {
        events->count = 0;
        PTD_FOREACH(list, events->by_cpu, events->n_cpus) {
                size_t kept = 0;

                PTD_FOREACH(fd, list->fds, list->count) {
                        struct pollfd state = { .fd = *fd };

                        if (poll(&state, 1, 0) > 0 && state.revents & POLLHUP)
                                close(*fd);
                        else
                                list->fds[kept++] = *fd;
                }
                list->count = kept;
                events->count += kept;
        }
        events->count_after_reaping = events->count;
}

static int attach_on_cpu(ptd_task_events *events, pid_t tid, size_t cpu, bool enable, ptd_error *err) {
        PTD_AUTO(ptd_closep) int fd = ptd_event_open(&events->attr, &events->scope, tid, (int) cpu, err);
        ptd_task_event_list *list = &events->by_cpu[cpu];
        int *slot;

        if (fd < 0)
                return fd;
        if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, events->rings[cpu].fd) < 0)
                return ptd_error_set(err, ptd_errno(), "Cannot set up a perf event: %m");
        ptd_pt_tails_attach(events->tails, fd, &events->scope, tid, (int) cpu);
        if (enable && ioctl(fd, PERF_EVENT_IOC_ENABLE, 0) < 0)
                return ptd_error_set(err, ptd_errno(), "Cannot set up a perf event: %m");

        slot = PTD_APPEND(list->fds, list->count);
        if (!slot)
                return ptd_error_oom(err);
        *slot = PTD_STEAL_FD(fd);
        events->count++;
        return 0;
}

int ptd_task_events_attach(ptd_task_events *events, pid_t tid, bool enable, ptd_error *err) {
        int result = -EBUSY;

        if (events->count >= 2 * events->count_after_reaping)
                reap(events);
        /* A thread that began while its creator was being attached to has inherited some of them. */
        for (size_t cpu = 0; cpu < events->n_cpus; cpu++) {
                int r = events->rings[cpu].header ? attach_on_cpu(events, tid, cpu, enable, err) : -ENODEV;

                if (r >= 0)
                        result = 0;
                else if (r != -EBUSY && r != -ENODEV)
                        return r;
        }
        return result;
}

void ptd_task_events_enable(const ptd_task_events *events, size_t cpu, bool enable) {
        const ptd_task_event_list *list = &events->by_cpu[cpu];

        PTD_FOREACH(fd, list->fds, list->count)
                ioctl(*fd, enable ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}
