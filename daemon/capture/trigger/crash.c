#include "daemon/capture/trigger/crash.h"

#include <signal.h>
#include <sys/stat.h>

#include "daemon/capture/trigger/suspect.h"

/* The signals whose default action is a core dump: QUIT to FPE, SEGV, XCPU, XFSZ and SYS. A handled one is
 * no crash, and neither is being told to stop. */
#define CRASH_FILTER \
        "sa_handler == 0 && ((sig >= 3 && sig <= 8) || sig == 11 || sig == 24 || sig == 25 || sig == 31)"
/* The OOM killer picks no process that has been gone for longer. */
#define JUST_EXITED_NS PTD_NS_PER_SEC
/* A storm that goes on is reported more often than this. */
#define CALM_USEC 1000000
#define RETRY_NS (10 * PTD_NS_PER_MSEC)

static void advance_in(ptd_crash_trigger *crash, uint64_t delay_ns) {
        sd_event_source_set_time_relative(crash->timer, delay_ns / PTD_NS_PER_USEC + (delay_ns > 0));
        sd_event_source_set_enabled(crash->timer, SD_EVENT_ONESHOT);
}

static int compare_deaths(const void *a, const void *b) {
        return PTD_COMPARE((*(ptd_suspect *const *) a)->died_ns, (*(ptd_suspect *const *) b)->died_ns);
}

/* In the order of their deaths, since one crash may cause the next and the rate limit keeps only the first
 * few. Returns when to do so again at the latest. */
static uint64_t advance_suspects(ptd_crash_trigger *crash) {
        PTD_AUTO(ptd_freep) ptd_suspect **ordered = calloc(crash->suspects.count + 1, sizeof(ptd_suspect *));
        uint64_t next_ns = UINT64_MAX;
        size_t count = 0;

        if (!ordered)
                return ptd_clock_now(crash->context->rings.clock) + RETRY_NS;
        PTD_MAP_FOREACH(ptd_suspect, suspect, &crash->suspects)
                ordered[count++] = suspect;
        PTD_SORT(ordered, count, compare_deaths);

        PTD_FOREACH(suspect, ordered, count) {
                uint64_t due_ns = ptd_suspect_advance(*suspect);

                if (due_ns == 0) {
                        ptd_map_remove(&crash->suspects, (*suspect)->pid);
                        ptd_suspect_free(*suspect);
                } else {
                        next_ns = PTD_MIN(next_ns, due_ns);
                }
        }
        return next_ns;
}

/* A report comes before the record of its thread's exit, so it is read after. */
static int on_timer(sd_event_source *source, PTD_UNUSED uint64_t usec, void *userdata) {
        ptd_crash_trigger *crash = userdata;
        uint64_t next_ns, now_ns;
        int woken = SD_EVENT_OFF;

        ptd_tracker_drain(crash->context->tracker);
        if (crash->feed)
                ptd_crash_feed_drain(crash->feed);
        sd_event_source_set_enabled(source, SD_EVENT_OFF);

        next_ns = advance_suspects(crash);
        now_ns = ptd_clock_now(crash->context->rings.clock);
        sd_event_source_get_enabled(source, &woken);
        if (next_ns != UINT64_MAX && woken == SD_EVENT_OFF)
                advance_in(crash, next_ns - PTD_MIN(next_ns, now_ns));
        return 0;
}

void ptd_crash_trigger_on_change(ptd_crash_trigger *crash) {
        if (crash->suspects.count > 0)
                advance_in(crash, 0);
}

/* NULL if memory is short. */
static ptd_suspect *suspect_of(ptd_crash_trigger *crash, pid_t pid) {
        ptd_suspect *suspect = ptd_map_get(&crash->suspects, pid);
        ptd_map_entry *entry;

        advance_in(crash, 0);
        if (suspect)
                return suspect;

        suspect = malloc(sizeof(*suspect));
        entry = suspect ? ptd_map_ensure(&crash->suspects, pid) : NULL;
        if (!entry) {
                free(suspect);
                return NULL;
        }
        *suspect = (ptd_suspect){
                .pid = pid,
                .context = crash->context,
                .flags = crash->listener.flags,
                .has_reports = crash->feed,
                .n_copies = &crash->n_copies,
        };
        entry->pointer = suspect;
        return suspect;
}

static int on_calm(PTD_UNUSED sd_event_source *source, PTD_UNUSED uint64_t usec, void *userdata) {
        const ptd_crash_trigger *crash = userdata;

        crash->context->owner->mute_tails(crash->context->recorder, false);
        return 0;
}

static void on_storm(ptd_crash_trigger *crash) {
        crash->context->owner->mute_tails(crash->context->recorder, true);
        sd_event_source_set_time_relative(crash->calm_timer, CALM_USEC);
        sd_event_source_set_enabled(crash->calm_timer, SD_EVENT_ONESHOT);
}

static void on_report(const ptd_thread_report *report, const ptd_page_report *pages, size_t n_pages,
                      void *userdata) {
        ptd_crash_trigger *crash = userdata;
        ptd_suspect *suspect;

        /* Another recording has asked for it. */
        if (!(crash->listener.flags & PTD_WATCH_CRASHES) && report->header.kind < PTD_REPORT_FATAL)
                return;
        if (report->header.kind == PTD_REPORT_STORM) {
                on_storm(crash);
                return;
        }
        suspect = suspect_of(crash, report->pid);
        if (!suspect)
                return;
        ptd_suspect_add_report(suspect, report, pages, n_pages);
        if (report->header.kind >= PTD_REPORT_FATAL)
                ptd_suspect_hold(suspect);
}

static void on_notice(ptd_crash_trigger *crash, int cpu, ptd_trigger_record *notice) {
        const ptd_pids *only = ptd_target_filter(crash->context->tracker->target);
        ptd_suspect *suspect;

        if (only && !ptd_pids_contain(only, (pid_t) notice->pid))
                return;
        suspect = suspect_of(crash, (pid_t) notice->pid);
        if (!suspect)
                return;
        notice->death.time_ns = notice->time_ns;
        notice->death.signal = notice->signal;
        ptd_suspect_add_notice(suspect, notice, cpu);
        ptd_suspect_hold(suspect);
}

static void on_signal(ptd_crash_trigger *crash, const ptd_hit *hit, int signal) {
        PTD_AUTO(ptd_trigger_record_clear)
        ptd_trigger_record notice = ptd_hit_describe(hit, PTD_TRIGGER_CRASH);
        int32_t code;

        notice.reason = ptd_signal_reason(signal);
        notice.signal = signal;
        if (ptd_hit_read_field(hit, &crash->tracepoints.signal_code, &code)) {
                notice.signal_sent = code <= 0;
                notice.signal_code = PTD_MAX(code, 0);
        }
        on_notice(crash, hit->cpu, &notice);
}

/* The killer runs in whichever task needed memory, so this hears of every victim on the host. */
static void on_oom_kill(ptd_crash_trigger *crash, const ptd_hit *hit, pid_t victim) {
        PTD_AUTO(ptd_trigger_record_clear) ptd_trigger_record notice = { 0 };
        ptd_tracker *tracker = crash->context->tracker;
        const ptd_known_thread *thread;
        pid_t pid;

        ptd_tracker_drain(tracker);
        thread = ptd_map_get(&tracker->table.by_tid, victim);
        pid = thread ? thread->process->pid : ptd_process_of(victim);
        if (thread ? thread->exit_ns && thread->exit_ns + JUST_EXITED_NS < hit->time_ns
                   : pid < 0 || !ptd_target_covers(tracker->target, pid))
                return;
        notice = (ptd_trigger_record){
                .kind = PTD_TRIGGER_OOM,
                .reason = strdup("killed for lack of memory"),
                .pid = pid,
                .tid = victim,
                .signal = SIGKILL,
                .time_ns = hit->time_ns,
        };
        on_notice(crash, hit->cpu, &notice);
}

void ptd_crash_trigger_on_hit(ptd_crash_trigger *crash, const ptd_hit *hit) {
        int32_t field;

        if (ptd_hit_read_field(hit, &crash->tracepoints.signal_deliver, &field))
                on_signal(crash, hit, field);
        else if (ptd_hit_read_field(hit, &crash->tracepoints.oom_mark_victim, &field))
                on_oom_kill(crash, hit, field);
}

static ptd_event_set events_of(ptd_trigger_context *context, uint32_t type, uint64_t config) {
        return (ptd_event_set){
                .attr = ptd_hit_attr(context->rings.clock, type, config, 0),
                .rings = &context->rings,
                .enabled = true,
                .thorough = true,
        };
}

static void describe_events(ptd_crash_trigger *crash) {
        const ptd_tracepoints *tracepoints = &crash->tracepoints;
        int program = crash->feed ? ptd_crash_feed_page_fault_program(crash->feed) : 0;

        crash->signals = events_of(crash->context, PERF_TYPE_TRACEPOINT, tracepoints->signal_deliver.id);
        crash->signals.filter = CRASH_FILTER;
        if (tracepoints->oom_mark_victim.id)
                crash->oom_kills =
                        events_of(crash->context, PERF_TYPE_TRACEPOINT, tracepoints->oom_mark_victim.id);
        if (program) {
                crash->page_faults =
                        events_of(crash->context, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS);
                crash->page_faults.program = program;
        }
}

int ptd_crash_trigger_init(ptd_crash_trigger *crash, ptd_trigger_context *context,
                           const ptd_recorder_options *options, const ptd_tracepoints *tracepoints,
                           ptd_crash_feed *feed, ptd_error *err) {
        ptd_error refusal;
        int r;

        if (options->on_crash && !tracepoints->signal_deliver.id)
                return ptd_error_set(err, -EOPNOTSUPP, PTD_NO_TRACEPOINT);
        r = ptd_crash_feed_load(feed, &refusal);
        if (r < 0 && options->on_exit)
                return ptd_error_set(err, r, "ptd cannot watch for exits. %s", refusal.message);

        *crash = (ptd_crash_trigger){
                .context = context,
                .tracepoints = *tracepoints,
                .feed = r < 0 ? NULL : feed,
                .listener = { .on_report = on_report,
                              .userdata = crash,
                              .flags = (options->on_crash ? PTD_WATCH_CRASHES : 0) |
                                       (options->on_exit ? PTD_WATCH_EXITS : 0) },
        };
        if (options->on_crash)
                describe_events(crash);

        r = sd_event_add_time(context->rings.event, &crash->timer, CLOCK_MONOTONIC, UINT64_MAX, 1, on_timer,
                              crash);
        if (r >= 0)
                r = sd_event_source_set_priority(crash->timer, context->rings.priority + 1);
        if (r >= 0)
                r = sd_event_add_time(context->rings.event, &crash->calm_timer, CLOCK_MONOTONIC, UINT64_MAX,
                                      0, on_calm, crash);
        return r < 0 ? ptd_error_set(err, r, "Cannot make a timer: %m") : 0;
}

static int listen_to(ptd_crash_trigger *crash, const ptd_scope *scope, ptd_error *err) {
        const ptd_pids *only = ptd_target_filter(crash->context->tracker->target);
        size_t count = only ? only->count : 1;
        PTD_AUTO(ptd_freep) uint64_t *keys = calloc(count, sizeof(*keys));
        struct stat cgroup;

        if (!keys)
                return ptd_error_oom(err);
        if (only)
                for (size_t i = 0; i < count; i++)
                        keys[i] = PTD_WATCH_PROCESS | only->items[i];
        else if (scope->kind == PTD_SCOPE_CGROUP && fstat(scope->cgroup_fd, &cgroup) < 0)
                return ptd_error_set(err, ptd_errno(), "Cannot look at the cgroup: %m");
        else if (scope->kind == PTD_SCOPE_CGROUP)
                keys[0] = cgroup.st_ino;
        return ptd_crash_feed_listen(crash->feed, &crash->listener, keys, count, err);
}

int ptd_crash_trigger_attach(ptd_crash_trigger *crash, const ptd_scope *scope, int cpu, ptd_error *err) {
        static const ptd_scope host = { .kind = PTD_SCOPE_ALL };
        int r = 0;

        if (!crash->context)
                return 0;
        if (crash->feed && cpu == PTD_ANY_CPU)
                r = listen_to(crash, scope, err);
        if (r >= 0)
                r = ptd_event_set_attach(&crash->page_faults, scope, crash->context->cpus, cpu, err);
        if (r >= 0)
                r = ptd_event_set_attach(&crash->signals, scope, crash->context->cpus, cpu, err);
        return r < 0 ? r : ptd_event_set_attach(&crash->oom_kills, &host, crash->context->cpus, cpu, err);
}

void ptd_crash_trigger_close(ptd_crash_trigger *crash) {
        if (crash->feed)
                ptd_crash_feed_listen(crash->feed, &crash->listener, NULL, 0, NULL);
        ptd_event_set_close(&crash->page_faults);
        ptd_event_set_close(&crash->signals);
        ptd_event_set_close(&crash->oom_kills);
        PTD_MAP_FOREACH(ptd_suspect, suspect, &crash->suspects)
                ptd_suspect_free(suspect);
        ptd_map_clear(&crash->suspects);
        sd_event_source_disable_unref(crash->timer);
        sd_event_source_disable_unref(crash->calm_timer);
}
