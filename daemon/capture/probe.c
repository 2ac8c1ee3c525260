/* What ptctl doctor says about the host. */
#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "daemon/capture/host/cgroup.h"
#include "daemon/capture/recorder.h"
#include "lib/base/units.h"

#define PASS(text, ...) (ptd_error_format((text), 0, __VA_ARGS__), 0)

static bool has_capability(unsigned capability) {
        struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
        struct __user_cap_data_struct data[_LINUX_CAPABILITY_U32S_3] = { 0 };

        return syscall(SYS_capget, &header, data) >= 0 &&
               data[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability);
}

/* The event is never enabled. */
static int try_event(const ptd_capture *capture, struct perf_event_attr attr, const ptd_scope *scope,
                     ptd_error *err) {
        PTD_AUTO(ptd_closep) int fd = -1;
        size_t cpu = 0;

        while (cpu + 1 < capture->cpus.n_possible && !capture->cpus.online[cpu])
                cpu++;
        fd = ptd_event_open(&attr, scope, 0, cpu, err);
        return PTD_MIN(fd, 0);
}

static int check_perf_events(ptd_capture *capture, ptd_error *text) {
        int r = try_event(capture, ptd_dummy_attr(&(ptd_clock){ 0 }), &(ptd_scope){ .kind = PTD_SCOPE_ALL },
                          text);

        return r < 0 ? r : PASS(text, "ptd may open perf events on every CPU");
}

static int check_cgroup(ptd_capture *capture, ptd_error *text) {
        PTD_AUTO(ptd_scope_close) ptd_scope scope = { 0 };
        uint64_t id;
        int r = ptd_capture_find_cgroups(capture, text);

        if (r >= 0)
                r = ptd_scope_open(capture->cgroup_mount, "/", &scope, &id, text);
        if (r >= 0)
                r = try_event(capture, ptd_dummy_attr(&(ptd_clock){ 0 }), &scope, text);
        return r < 0 ? r : PASS(text, "Events can be filtered on cgroup v2, at %s", capture->cgroup_mount);
}

static int check_pt(ptd_capture *capture, ptd_error *text) {
        if (!capture->pt.pmu.present)
                return ptd_error_set(text, -EOPNOTSUPP, PTD_NO_PT);
        if (!capture->pt.pmu.has_mtc)
                return ptd_error_set(
                        text, -EOPNOTSUPP,
                        "This CPU's Intel PT has no MTC clock, so threads that share a CPU are hard to "
                        "tell apart; record with --pid or --tid");
        return PASS(text, "The CPU has Intel PT, with MTC%s", capture->pt.pmu.has_psb_cyc ? " and CYC" : "");
}

static int check_pt_free(ptd_capture *capture, ptd_error *text) {
        const ptd_source *holder =
                ptd_pt_unit_holder(&capture->pt, true) ?: ptd_pt_unit_holder(&capture->pt, false);
        const ptd_pmu *pmu = &capture->pt.pmu;
        int r;

        if (!pmu->present)
                return PASS(text, "There is no Intel PT unit to hold");
        if (capture->pt.yielded)
                return ptd_error_set(
                        text, -EBUSY,
                        "The Intel PT unit is lent out through ptctl yield; wait for that command to end");
        if (holder)
                return PASS(text, "Recording \"%s\" has the Intel PT unit", holder->name);
        r = try_event(capture,
                      ptd_event_attr(&(ptd_clock){ 0 }, pmu->type, pmu->format.pt | pmu->format.branch),
                      &(ptd_scope){ .kind = PTD_SCOPE_ALL }, text);
        return r < 0 ? r : PASS(text, "No other program holds the Intel PT unit");
}

static int check_tsc(ptd_capture *capture, ptd_error *text) {
        ptd_clock clock;
        int r;

        if (!capture->pt.pmu.present)
                return PASS(text, "Sampling does not need the TSC");
        r = ptd_clock_read(&clock, text);
        if (r < 0)
                return r;
        if (clock.conversion.mult == 0)
                return ptd_error_set(text, -EOPNOTSUPP, PTD_NO_TSC);
        return PASS(text, "The kernel relates the TSC to its clock");
}

static int check_mapped_files(PTD_UNUSED ptd_capture *capture, ptd_error *text) {
        if (!has_capability(CAP_SYS_PTRACE) ||
            !(has_capability(CAP_DAC_READ_SEARCH) || has_capability(CAP_DAC_OVERRIDE)) ||
            !(has_capability(CAP_CHECKPOINT_RESTORE) || has_capability(CAP_SYS_ADMIN)))
                return ptd_error_set(
                        text, -EACCES,
                        "ptd cannot open other users' or deleted binaries, so their code will be gaps; give "
                        "it CAP_SYS_PTRACE, CAP_DAC_READ_SEARCH and CAP_CHECKPOINT_RESTORE");
        return PASS(text, "ptd may open the files that any process maps");
}

static int check_locked_memory(ptd_capture *capture, ptd_error *text) {
        struct rlimit limit = { 0 };

        getrlimit(RLIMIT_MEMLOCK, &limit);
        if (!has_capability(CAP_IPC_LOCK) && limit.rlim_cur < capture->budget->limit_bytes)
                return ptd_error_set(text, -EACCES,
                                     "ptd may lock only about %s of its budget of %s; give it CAP_IPC_LOCK",
                                     ptd_format_size(limit.rlim_cur).text,
                                     ptd_format_size(capture->budget->limit_bytes).text);
        return PASS(text, "ptd may lock its budget of %s",
                    ptd_format_size(capture->budget->limit_bytes).text);
}

static int check_bpf(ptd_capture *capture, ptd_error *text) {
        ptd_error refusal;
        int r = ptd_stack_programs_load(&capture->stacks, &refusal);

        if (r < 0)
                return ptd_error_set(text, r, "Samples need frame pointers, and waits have no cause. %s",
                                     refusal.message);
        return PASS(text, "The kernel runs ptd's BPF programs");
}

static int check_crash_trigger(ptd_capture *capture, ptd_error *text) {
        if (!capture->tracepoints.signal_deliver.id)
                return ptd_error_set(text, -EOPNOTSUPP, PTD_NO_TRACEPOINT);
        return PASS(text, "Fatal signals%s can trigger a snapshot",
                    capture->tracepoints.oom_mark_victim.id ? " and OOM kills" : "");
}

static int check_function_trigger(ptd_capture *capture, ptd_error *text) {
        struct perf_event_attr attr =
                ptd_breakpoint_attr(&(ptd_clock){ 0 }, (uintptr_t) check_function_trigger);
        int r = try_event(capture, attr, &(ptd_scope){ .kind = PTD_SCOPE_THREADS }, text);

        return r < 0 ? r : PASS(text, "A hardware breakpoint is free for a function trigger");
}

static int check_hotplug(ptd_capture *capture, ptd_error *text) {
        if (!capture->hotplug.source)
                return ptd_error_set(
                        text, -EOPNOTSUPP,
                        "ptd does not hear when a CPU comes online; allow AF_NETLINK in its unit's "
                        "RestrictAddressFamilies=");
        return PASS(text, "ptd hears when a CPU comes online");
}

void ptd_capture_probe(ptd_capture *capture, ptd_check ret[PTD_N_CHECKS]) {
        static const struct {
                const char *name;
                int (*run)(ptd_capture *capture, ptd_error *text);
                bool required;
        } checks[PTD_N_CHECKS] = {
                { "perf-events", check_perf_events, true },
                { "cgroup", check_cgroup, false },
                { "intel-pt", check_pt, false },
                { "pt-free", check_pt_free, false },
                { "tsc", check_tsc, false },
                { "mapped-files", check_mapped_files, false },
                { "locked-memory", check_locked_memory, false },
                { "bpf", check_bpf, false },
                { "crash-trigger", check_crash_trigger, false },
                { "function-trigger", check_function_trigger, false },
                { "cpu-hotplug", check_hotplug, false },
        };

        for (size_t i = 0; i < PTD_N_CHECKS; i++) {
                ret[i] = (ptd_check){ .name = checks[i].name, .required = checks[i].required };
                ret[i].ok = checks[i].run(capture, &ret[i].text) >= 0;
        }
}
