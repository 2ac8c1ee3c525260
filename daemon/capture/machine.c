/* The ptd_capture object: the CPUs, cgroups and PT unit that all recorders share. */
#include <cpuid.h>
#include <time.h>

#include "daemon/capture/host/cgroup.h"
#include "daemon/capture/process/rewritten.h"
#include "daemon/capture/recorder.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

static void on_hotplug(int cpu, bool online, void *userdata) {
        ptd_capture *capture = userdata;
        ptd_recorder *recorder;

        /* An offline CPU's rings stay as they are, with their history. */
        if (ptd_cpus_read(&capture->cpus) < 0 || !online || (size_t) cpu >= capture->cpus.n_possible)
                return;
        LIST_FOREACH(recorder, &capture->recorders, siblings)
                ptd_recorder_reopen_cpu(recorder, cpu);
}

static void on_mapping(uint64_t start, uint64_t end, void *userdata) {
        ptd_stack_programs_add_code(userdata, start, end);
}

static void list_code(uint8_t *filter, void *userdata) {
        const ptd_capture *capture = userdata;
        const ptd_recorder *recorder;

        LIST_FOREACH(recorder, &capture->recorders, siblings)
                PTD_MAP_FOREACH(ptd_known_process, process, &recorder->tracker.table.by_pid)
                        PTD_FOREACH_LIVE_REGION(region, ptd_live_space(process))
                                ptd_code_filter_add(filter, region->start, region->end);
}

void ptd_capture_refresh_code_filter(ptd_capture *capture) {
        ptd_stack_programs_refresh_filter(&capture->stacks, list_code, capture);
}

static void on_code_write(const ptd_code_write *write, void *userdata) {
        const ptd_capture *capture = userdata;
        ptd_recorder *recorder;

        LIST_FOREACH(recorder, &capture->recorders, siblings) {
                uint64_t before_ns, now_ns, after_ns;

                if (recorder->source.driver->kind != PTD_SOURCE_INTEL_PT)
                        continue;
                ptd_tracker_drain(&recorder->tracker);
                /* The two clocks cannot be read at once, so the write is taken to be a little longer. */
                before_ns = ptd_clock_now(&recorder->clock);
                now_ns = ptd_now_ns(CLOCK_MONOTONIC);
                after_ns = ptd_clock_now(&recorder->clock);
                ptd_rewritten_apply(&recorder->tracker.table, &recorder->clock, (pid_t) write->pid,
                                    write->start, write->end, before_ns - (now_ns - write->began_ns),
                                    after_ns - (now_ns - write->ended_ns));
        }
}

static void list_tables(ptd_code_release *release, void *userdata) {
        const ptd_capture *capture = userdata;
        const ptd_recorder *recorder;

        LIST_FOREACH(recorder, &capture->recorders, siblings)
                ptd_code_release_keep(release, &recorder->tracker.table);
}

int ptd_capture_keep_code_in(ptd_capture *capture, const char *directory, uint64_t keep_free_bytes) {
        return ptd_code_release_configure(&capture->code_release, directory, keep_free_bytes);
}

int ptd_capture_new(sd_event *event, ptd_budget *budget, ptd_capture **ret, ptd_error *err) {
        PTD_AUTO(ptd_capture_freep) ptd_capture *capture = malloc(sizeof(*capture));
        int r;

        if (!capture)
                return ptd_error_oom(err);
        *capture = (ptd_capture){
                .event = event,
                .budget = budget,
                .pt.tracers = TAILQ_HEAD_INITIALIZER(capture->pt.tracers),
                .code = { .on_mapping = on_mapping, .userdata = &capture->stacks },
                .code_watch = { .on_write = on_code_write, .userdata = capture },
                .code_release = { .event = event,
                                  .cache = &capture->code,
                                  .list_tables = list_tables,
                                  .userdata = capture },
                .call_timer = { .event = event },
                .hotplug = { .on_change = on_hotplug, .userdata = capture },
        };

        /* A host that lacks these can still record, and the probe says what it misses. */
        ptd_hotplug_watch(&capture->hotplug, event);
        ptd_priority_manage(&capture->priority, event);
        ptd_tracepoints_find(&capture->tracepoints);
        capture->crashes = (ptd_crash_feed){ .event = event,
                                             .exit_comes_late = !capture->tracepoints.exit_comes_early };

        r = ptd_cpus_read(&capture->cpus);
        if (r < 0)
                return ptd_error_set(err, r, "Cannot read the list of CPUs in /sys/devices/system/cpu: %m");
        capture->stacks.n_cpus = capture->cpus.n_possible;
        r = ptd_pmu_read(PTD_PMU_PATH, &capture->pt.pmu);
        if (r < 0)
                return ptd_error_set(err, r, "Cannot read " PTD_PMU_PATH ": %m");

        *ret = PTD_STEAL(capture);
        return 0;
}

void ptd_capture_free(ptd_capture *capture) {
        if (!capture)
                return;
        sd_event_source_disable_unref(capture->hotplug.source);
        ptd_priority_close(&capture->priority);
        ptd_code_watch_stop(&capture->code_watch);
        ptd_code_release_close(&capture->code_release);
        ptd_map_clear(&capture->code.by_path);
        ptd_stack_programs_clear(&capture->stacks);
        ptd_call_timer_clear(&capture->call_timer);
        ptd_crash_feed_clear(&capture->crashes);
        free(capture->cpus.online);
        free(capture->cgroup_mount);
        free(capture);
}

int ptd_capture_find_cgroups(ptd_capture *capture, ptd_error *err) {
        return capture->cgroup_mount ? 0 : ptd_cgroup_find_mount(&capture->cgroup_mount, err);
}

static int normalize(ptd_capture *capture, const char *typed, char **ret, ptd_error *err) {
        int r = ptd_capture_find_cgroups(capture, err);

        return r < 0 ? r : ptd_cgroup_normalize(capture->cgroup_mount, typed, ret, err);
}

int ptd_capture_watch_cgroup(ptd_capture *capture, const char *typed, ptd_cgroup_watch *watch,
                             ptd_error *err) {
        PTD_AUTO(ptd_freep) char *path = NULL;
        int r = normalize(capture, typed, &path, err);

        if (r >= 0)
                r = ptd_cgroup_watch_update(watch, capture->event, capture->cgroup_mount, path, err);
        return r < 0 ? r : ptd_cgroup_id(capture->cgroup_mount, path) != 0;
}

int ptd_capture_cgroup_processes(ptd_capture *capture, const char *typed, pid_t **ret, size_t *ret_count,
                                 ptd_error *err) {
        PTD_AUTO(ptd_pids_clear) ptd_pids pids = { 0 };
        PTD_AUTO(ptd_freep) char *path = NULL;
        PTD_AUTO(ptd_closep) int fd = -1;
        uint64_t id;
        int r = normalize(capture, typed, &path, err);

        if (r < 0)
                return r;
        fd = ptd_cgroup_open(capture->cgroup_mount, path, &id, err);
        if (fd < 0)
                return fd;
        r = ptd_cgroup_list_processes(capture->cgroup_mount, path, &pids);
        if (r < 0)
                return ptd_error_set(err, r, "Cannot list the processes of cgroup %s: %m", path);
        *ret = PTD_STEAL(pids.items);
        *ret_count = pids.count;
        return 0;
}

void ptd_capture_yield(ptd_capture *capture) {
        ptd_pt_unit_yield(&capture->pt);
}

int ptd_capture_take_back(ptd_capture *capture, ptd_error *err) {
        return ptd_pt_unit_take_back(&capture->pt, err);
}

void ptd_capture_host(ptd_capture *capture, ptd_host *ret) {
        unsigned a, b, c, d, family;
        ptd_clock clock = { 0 };

        ptd_clock_read(&clock, NULL);
        *ret = (ptd_host){
                .n_cpus = capture->cpus.n_online,
                .has_pt = capture->pt.pmu.present,
                .yielded = capture->pt.yielded,
                .conversion = clock.conversion,
        };

        __cpuid(0, a, b, c, d);
        memcpy(ret->vendor, (unsigned[]){ b, d, c }, 12);
        __cpuid(1, a, b, c, d);
        family = a >> 8 & 0xf;
        ret->family = family + (family == 0xf ? a >> 20 & 0xff : 0);
        ret->model = (a >> 4 & 0xf) | (family >= 6 ? (a >> 16 & 0xf) << 4 : 0);
        ret->stepping = a & 0xf;
}
