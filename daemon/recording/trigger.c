#include "daemon/recording/trigger.h"

#include <time.h>

#include "daemon/recording/process.h"
#include "lib/base/units.h"

static ptd_trigger_state *find_state(ptd_recording *recording, ptd_trigger_kind kind, const char *function) {
        PTD_FOREACH(state, recording->triggers, recording->n_triggers)
                if (state->kind == kind && (!function || ptd_streq(state->function->name, function)))
                        return state;
        return NULL;
}

/* Triggers of one kind on functions of one name share a state. */
static int add_state(ptd_recording *recording, ptd_trigger_kind kind, const ptd_function_spec *function) {
        ptd_trigger_state *state;

        if (find_state(recording, kind, function ? function->name : NULL))
                return 0;

        state = PTD_APPEND(recording->triggers, recording->n_triggers);
        if (!state)
                return -ENOMEM;

        *state = (ptd_trigger_state){ .kind = kind, .function = function };
        return 0;
}

int ptd_triggers_init(ptd_recording *recording) {
        const ptd_spec *spec = &recording->spec;

        if (spec->on_crash && add_state(recording, PTD_TRIGGER_CRASH, NULL) < 0)
                return -ENOMEM;
        if (spec->on_exit && add_state(recording, PTD_TRIGGER_EXIT, NULL) < 0)
                return -ENOMEM;
        PTD_FOREACH(function, spec->functions, spec->n_functions)
                if (add_state(recording, ptd_function_spec_kind(function), function) < 0)
                        return -ENOMEM;
        return spec->on_program ? add_state(recording, PTD_TRIGGER_PROGRAM, NULL) : 0;
}

const char *ptd_trigger_problem(const ptd_recording *recording, const ptd_trigger_state *state) {
        const ptd_spec *spec = &recording->spec;
        const char *problem = NULL;

        if (!recording->recorder)
                return "The recording has not begun";
        PTD_FOREACH(function, spec->functions, state->function ? spec->n_functions : 0)
                if (ptd_function_spec_kind(function) == state->kind &&
                    ptd_streq(function->name, state->function->name))
                        problem = problem
                                          ?: ptd_recorder_function_problem(recording->recorder,
                                                                           function - spec->functions);
        return problem;
}

/* A program chooses its own reasons, so all of its calls share one limit. */
static bool is_within_limit(const ptd_options *options, ptd_trigger_state *state, uint64_t signature) {
        return ptd_trigger_limits_allow(&state->limits, state->kind == PTD_TRIGGER_PROGRAM ? 1 : signature,
                                        options->trigger_burst, options->trigger_interval_ns,
                                        ptd_now_ns(CLOCK_MONOTONIC));
}

static bool admit(ptd_snapshots *snapshots, ptd_recording *recording, ptd_trigger_state *state,
                  uint64_t signature) {
        ptd_trigger_limits before = state->limits;
        bool allowed = is_within_limit(&recording->spec.options, state, signature);
        bool backed_up = allowed && !ptd_snapshots_make_room(snapshots, recording, signature);

        /* A trigger that the backlog stops does not count against its rate limit. */
        if (backed_up)
                state->limits = before;
        if (allowed && !backed_up) {
                state->fired++;
                state->announced = false;
                return true;
        }

        state->suppressed++;
        snapshots->n_suppressed++;
        ptd_housekeeping_count_repeat(snapshots->housekeeping, recording->spec.name, signature);
        if (!PTD_EXCHANGE(state->announced, true))
                ptd_log_with(LOG_NOTICE,
                             PTD_LOG_ABOUT(recording, TRIGGERS_SUPPRESSED,
                                           .trigger = ptd_trigger_kind_name(state->kind)),
                             "%s: Suppressing %s triggers, which come faster than %s", recording->spec.name,
                             ptd_trigger_kind_name(state->kind),
                             backed_up ? "the disk takes their snapshots" : "the rate limit");
        return false;
}

void ptd_trigger_fire(ptd_snapshots *snapshots, ptd_recording *recording,
                      const ptd_trigger_record *trigger) {
        ptd_trigger_state *state =
                find_state(recording, ptd_trigger_classes[trigger->kind].armed_by,
                           ptd_trigger_classes[trigger->kind].has_argument ? trigger->reason : NULL);
        uint64_t signature = trigger->shape
                                     ? ptd_known_crashes_sign(&snapshots->announcer.crashes, trigger->shape)
                                     : ptd_trigger_signature(trigger);

        if (state && !recording->stopped && admit(snapshots, recording, state, signature))
                ptd_snapshot_triggered(snapshots, recording, trigger, signature);
        else
                ptd_recorder_release(recording->recorder);
}

void ptd_trigger_fire_program(ptd_snapshots *snapshots, ptd_recording *recording, pid_t pid,
                              long claimed_tid, char *reason) {
        ptd_trigger_record trigger = { .kind = PTD_TRIGGER_PROGRAM, .pid = pid, .reason = reason };
        ptd_trigger_state *state = find_state(recording, PTD_TRIGGER_PROGRAM, NULL);
        uint64_t signature = ptd_trigger_signature(&trigger);

        if (!state || !recording->recorder || recording->paused ||
            !ptd_recorder_covers(recording->recorder, pid) || !admit(snapshots, recording, state, signature))
                return;

        ptd_recorder_hold(recording->recorder);
        trigger.tid = ptd_process_find_thread(pid, claimed_tid);
        ptd_snapshot_triggered(snapshots, recording, &trigger, signature);
}
