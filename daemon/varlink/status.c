#include "daemon/varlink/status.h"

#include "daemon/recording/trigger.h"

static const char *state_of(const ptd_recording *recording, const ptd_recorder_status *status) {
        const ptd_target_spec *target = &recording->spec.target;

        if (!recording->recorder)
                return "waiting";
        if (status->yielded)
                return "yielded";
        if (status->paused)
                return "paused";
        if (status->target_gone)
                return target->cgroup || target->unit ? "waiting" : "ended";
        return "recording";
}

static const char *note_of(const ptd_recording *recording, const ptd_recorder_status *status) {
        const ptd_target_spec *target = &recording->spec.target;

        if (recording->obstacle.code < 0)
                return recording->obstacle.message;
        if (status->target_gone && (target->cgroup || target->unit))
                return "Its cgroup is gone; the history is kept, and recording goes on when it is back";
        if (status->target_gone)
                return "Its target has exited; the history is kept until it is stopped";
        return NULL;
}

static void write_options(const ptd_recording *recording, const ptd_recorder_status *status,
                          ptd_json *json) {
        ptd_options options = recording->spec.options;

        if (status->buffer_bytes > 0) {
                options.buffer_bytes = status->buffer_bytes;
                options.per_cpu = status->per_cpu;
                options.psb_period = status->pt.has_psb_period ? status->pt.psb_period : PTD_UNSET;
                options.mtc_period = status->pt.has_mtc_period ? status->pt.mtc_period : PTD_UNSET;
                options.no_tsc = status->pt.no_tsc;
                options.cyc = status->pt.cyc;
                options.no_return_compression = status->pt.no_return_compression;
                options.sample_period_ns = status->sample_period_ns;
        }

        ptd_json_begin_object(json, "options");
        ptd_fields_write(ptd_option_fields, &options, json);
        ptd_json_end_object(json);
}

static void write_triggers(const ptd_recording *recording, ptd_json *json) {
        ptd_json_begin_array(json, "triggers");
        PTD_FOREACH(state, recording->triggers, recording->n_triggers) {
                ptd_json_begin_object(json, NULL);
                ptd_json_string(json, "kind", ptd_trigger_kind_name(state->kind));
                if (state->function) {
                        ptd_json_string(json, "function", state->function->name);
                        ptd_json_string(json, "file", state->function->file);
                        if (state->function->slow_ns)
                                ptd_json_u64(json, "slowNs", state->function->slow_ns);
                }
                ptd_json_bool(json, "armed", !ptd_trigger_problem(recording, state));
                ptd_json_string(json, "problem", ptd_trigger_problem(recording, state));
                ptd_json_u64(json, "fired", state->fired);
                ptd_json_u64(json, "suppressed", state->suppressed);
                ptd_json_end_object(json);
        }
        ptd_json_end_array(json);
}

static void write_buffers(const ptd_recorder_status *status, ptd_json *json) {
        ptd_json_begin_array(json, "buffers");
        PTD_FOREACH(buffer, status->buffers, status->n_buffers) {
                ptd_json_begin_object(json, NULL);
                ptd_json_string(json, "kind", buffer->kind);
                if (buffer->cpu >= 0)
                        ptd_json_i64(json, "cpu", buffer->cpu);
                if (buffer->tid > 0)
                        ptd_json_i64(json, "tid", buffer->tid);
                ptd_json_u64(json, "sizeBytes", buffer->size_bytes);
                ptd_json_u64(json, "usedBytes", buffer->charged_bytes);
                ptd_json_bool(json, "wrapped", buffer->wrapped);
                if (buffer->history_ns > 0)
                        ptd_json_u64(json, "historyNs", buffer->history_ns);
                ptd_json_end_object(json);
        }
        ptd_json_end_array(json);
}

uint64_t ptd_write_recording(const ptd_recording *recording, ptd_json *json, const char *key) {
        ptd_recorder_status status = { 0 };
        bool unknown = recording->recorder && ptd_recorder_status_get(recording->recorder, &status) < 0;

        ptd_json_begin_object(json, key);
        ptd_json_string(json, "name", recording->spec.name);
        ptd_json_begin_object(json, "target");
        ptd_target_write(&recording->spec.target, json);
        ptd_json_end_object(json);
        ptd_json_string(json, "description", recording->spec.description);
        ptd_json_string(json, "cgroup", status.cgroup);
        ptd_json_string(json, "state", state_of(recording, &status));
        ptd_json_string(json, "note",
                        unknown ? "Its figures are missing, for lack of memory"
                                : note_of(recording, &status));
        ptd_json_string(json, "source", ptd_recording_uses_pt(recording) ? "intel-pt" : "sample");
        ptd_json_bool(json, "standing", recording->standing);
        ptd_json_bool(json, "shared", status.shared);
        ptd_json_string(json, "tracedCgroup", status.traced_cgroup);
        write_options(recording, &status, json);
        ptd_json_u64(json, "usedBytes", status.charged_bytes);
        if (status.history_ns > 0)
                ptd_json_u64(json, "historyNs", status.history_ns);
        ptd_json_u64(json, "startTime", recording->start_time);
        ptd_json_u64(json, "snapshots", recording->n_snapshots);
        ptd_json_u64(json, "lostRecords", status.lost_records);
        ptd_json_u64(json, "processes", status.n_processes);
        ptd_json_u64(json, "untracedThreads", status.n_untraced_threads);
        ptd_json_u64(json, "breakpoints", status.n_breakpoints);
        write_triggers(recording, json);
        write_buffers(&status, json);
        ptd_json_end_object(json);

        free(status.buffers);
        return status.lost_records;
}

void ptd_write_state(const ptd_service *service, ptd_json *json) {
        const ptd_registry *registry = service->registry;
        const ptd_snapshots *snapshots = &registry->snapshots;
        uint64_t lost_records = registry->lost_records;

        ptd_json_begin_array(json, "recordings");
        PTD_FOREACH_RECORDING(recording, registry)
                lost_records += ptd_write_recording(recording, json, NULL);
        ptd_json_end_array(json);

        ptd_json_begin_object(json, "budget");
        ptd_json_u64(json, "limitBytes", registry->budget.limit_bytes);
        ptd_json_u64(json, "usedBytes", registry->budget.used_bytes);
        ptd_json_end_object(json);

        ptd_json_begin_object(json, "counters");
        ptd_json_u64(json, "snapshots", snapshots->n_written);
        ptd_json_u64(json, "failedSnapshots", snapshots->n_failed);
        ptd_json_u64(json, "prunedSnapshots", service->housekeeping->n_pruned);
        ptd_json_u64(json, "suppressedTriggers", snapshots->n_suppressed);
        ptd_json_u64(json, "lostRecords", lost_records);
        ptd_json_u64(json, "refusedClients", service->server.n_refused);
        ptd_json_u64(json, "lastFreezeNs", snapshots->last_freeze_ns);
        ptd_json_end_object(json);
}

void ptd_write_status(const ptd_service *service, ptd_json *json) {
        ptd_host host;

        ptd_capture_host(service->registry->context.capture, &host);

        ptd_json_string(json, "version", PACKAGE_VERSION);
        ptd_json_i64(json, "pid", getpid());
        ptd_json_string(json, "stateDirectory", service->housekeeping->store.path);
        ptd_json_bool(json, "yielded", service->yield.yielded);

        ptd_json_begin_object(json, "cpu");
        ptd_json_string(json, "vendor", host.vendor);
        ptd_json_u64(json, "family", host.family);
        ptd_json_u64(json, "model", host.model);
        ptd_json_u64(json, "stepping", host.stepping);
        ptd_json_u64(json, "count", host.n_cpus);
        ptd_json_bool(json, "intelPt", host.has_pt);
        ptd_json_end_object(json);

        if (host.conversion.mult > 0) {
                ptd_json_begin_object(json, "tscConversion");
                ptd_json_u64(json, "timeMult", host.conversion.mult);
                ptd_json_u64(json, "timeShift", host.conversion.shift);
                ptd_json_decimal(json, "timeZero", host.conversion.zero);
                ptd_json_end_object(json);
        }

        ptd_write_state(service, json);
}

void ptd_write_checks(const ptd_service *service, const ptd_check *store, ptd_json *json) {
        ptd_check checks[PTD_N_CHECKS + 1];

        ptd_capture_probe(service->registry->context.capture, checks);
        checks[PTD_N_CHECKS] = *store;

        ptd_json_begin_array(json, "checks");
        PTD_FOREACH(check, checks, PTD_ELEMENTS(checks)) {
                ptd_json_begin_object(json, NULL);
                ptd_json_string(json, "name", check->name);
                ptd_json_bool(json, "ok", check->ok);
                ptd_json_bool(json, "required", check->required);
                ptd_json_string(json, "message", check->text.message);
                ptd_json_end_object(json);
        }
        ptd_json_end_array(json);
}
