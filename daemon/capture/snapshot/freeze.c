/* The quick half of a snapshot. The rings stand still only while they are copied. */
#include <sys/utsname.h>
#include <time.h>

#include "daemon/capture/recorder.h"
#include "daemon/capture/snapshot/frozen.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

void ptd_frozen_free(ptd_frozen *frozen) {
        if (!frozen)
                return;
        ptd_collector_free(frozen->collector);
        ptd_raw_states_clear(&frozen->states);
        ptd_bundle_freep(&frozen->bundle);
        free(frozen->pauses.entries);
        ptd_foreign_clear(&frozen->foreign);
        ptd_pids_clear(&frozen->only_tids);
        ptd_pids_clear(&frozen->dropped_tids);
        free(frozen);
}

static int describe_trigger(const ptd_trigger_record *given, ptd_bundle *bundle) {
        ptd_trigger_record *trigger = &bundle->trigger;

        if (given && ptd_trigger_record_copy(trigger, given) < 0)
                return -ENOMEM;
        trigger->kind = trigger->kind ?: PTD_TRIGGER_MANUAL;
        trigger->time_ns = trigger->time_ns ?: bundle->recording.end_ns;
        return 0;
}

static int describe(ptd_recorder *recorder, ptd_bundle *bundle) {
        uint64_t since_end_ns = ptd_clock_now(&recorder->clock) - bundle->recording.end_ns;
        struct utsname names = { 0 };
        ptd_host host;

        bundle->recording.end_realtime_ns = ptd_now_ns(CLOCK_REALTIME) - since_end_ns;
        bundle->recording.lost_records = recorder->tracker.lost_records;

        uname(&names);
        ptd_capture_host(recorder->capture, &host);
        bundle->cpu_info.family = host.family;
        bundle->cpu_info.model = host.model;
        bundle->cpu_info.stepping = host.stepping;
        if (ptd_set_string(&bundle->cpu_info.vendor, host.vendor) < 0 ||
            ptd_set_string(&bundle->host.name, names.nodename) < 0 ||
            ptd_set_string(&bundle->host.kernel, names.release) < 0 ||
            ptd_set_string(&bundle->recording.name, recorder->name) < 0)
                return -ENOMEM;
        return ptd_set_string(&bundle->recording.target, recorder->description);
}

static int copy_pids(const ptd_pids *from, ptd_pids *to) {
        PTD_FOREACH(pid, from->items, from->count)
                if (ptd_pids_add(to, *pid) < 0)
                        return -ENOMEM;
        return 0;
}

static int copy_pauses(ptd_recorder *recorder, ptd_frozen *frozen) {
        const ptd_pauses *pauses = &recorder->source.stops->pauses;

        PTD_FOREACH(entry, pauses->entries, pauses->count) {
                ptd_pause_entry *copy;

                if (entry->until_ns > frozen->bundle->recording.end_ns)
                        continue;
                copy = PTD_APPEND(frozen->pauses.entries, frozen->pauses.count);
                if (!copy)
                        return -ENOMEM;
                *copy = *entry;
        }
        if (ptd_pauses_export(&frozen->pauses, frozen->bundle) < 0)
                return -ENOMEM;
        return ptd_pauses_export(&recorder->tracker.losses, frozen->bundle);
}

static int copy_processes(ptd_recorder *recorder, ptd_bundle *bundle) {
        int r = ptd_tracker_sync(&recorder->tracker);

        /* A process that it fails to find is a gap, but after a loss the table may be wrong. */
        if (r < 0 && recorder->tracker.lost_ns)
                return r;
        return ptd_processes_export(&recorder->tracker.table, recorder->source.driver->per_cpu, bundle);
}

static int freeze(ptd_recorder *recorder, const ptd_trigger_record *trigger, ptd_frozen *frozen) {
        ptd_bundle *bundle = frozen->bundle = ptd_bundle_new();
        int r;

        if (!bundle || recorder->source.driver->copy(&recorder->source, bundle) < 0)
                return -ENOMEM;
        /* Only now, since it opens an event, and a busy ring would have run on meanwhile. */
        ptd_recorder_refresh_clock(recorder);
        if (recorder->source.driver->describe)
                recorder->source.driver->describe(&recorder->source, bundle);
        r = copy_processes(recorder, bundle);
        if (r < 0)
                return r;
        /* Every process of a host would be too many. */
        if (ptd_collector_start(bundle, trigger ? (pid_t) trigger->pid : 0,
                                recorder->target.kind == PTD_TARGET_ALL, &recorder->clock,
                                ptd_stack_programs_threads(&recorder->capture->stacks),
                                &frozen->collector) < 0)
                return -ENOMEM;
        frozen->target = recorder->target.kind;
        frozen->moves_known = ptd_code_watch_is_complete(&recorder->capture->code_watch);
        if (describe(recorder, bundle) < 0 || copy_pauses(recorder, frozen) < 0 ||
            ptd_foreign_copy(&recorder->source.foreign, &frozen->foreign) < 0 ||
            copy_pids(&recorder->target.tids, &frozen->only_tids) < 0)
                return -ENOMEM;
        return copy_pids(&recorder->dropped_tids, &frozen->dropped_tids);
}

static int take_evidence(const ptd_recorder *recorder, ptd_evidence *evidence, ptd_frozen *frozen) {
        PTD_FOREACH(cpu, frozen->bundle->cpus, evidence->tail.size > 0 ? frozen->bundle->n_cpus : 0)
                if (cpu->id == (uint64_t) evidence->tail_cpu &&
                    recorder->source.driver->restore_tail(&evidence->tail, &cpu->stream) < 0)
                        return -ENOMEM;
        PTD_FOREACH(state, evidence->states.items, evidence->states.count)
                if (state->blocked && state->time_ns > frozen->bundle->recording.end_ns)
                        state->moved = ptd_collector_has_moved(frozen->collector, state->tid);
        return ptd_raw_states_take_all(&frozen->states, &evidence->states);
}

int ptd_recorder_freeze(ptd_recorder *recorder, const ptd_trigger_record *trigger, ptd_frozen **ret,
                        ptd_error *err) {
        ptd_evidence *evidence = recorder->evidence;
        PTD_AUTO(ptd_frozen_freep) ptd_frozen *frozen = evidence ? PTD_STEAL(evidence->history) : NULL;
        int r = 0;

        if (!frozen) {
                frozen = calloc(1, sizeof(*frozen));
                r = frozen ? freeze(recorder, trigger, frozen) : -ENOMEM;
        }
        if (r >= 0 && evidence)
                r = take_evidence(recorder, evidence, frozen);
        if (r >= 0)
                r = describe_trigger(trigger, frozen->bundle);
        if (r < 0)
                return ptd_error_set(err, r, "Cannot copy recording \"%s\" (%m); it goes on, so try again",
                                     recorder->name);
        *ret = PTD_STEAL(frozen);
        return 0;
}
