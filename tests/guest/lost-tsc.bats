#!/usr/bin/env bats
# A kernel that gives up on the TSC while a recording runs. That is for good, so this has a guest of its own.
# shellcheck disable=SC2154 # stopped_in_cgroup sets pid.

load common

has_no_conversion() {
        ! ptctl doctor --json | jq --exit-status '.checks[] | select(.name == "tsc").state == "ok"'
}

@test "once the TSC is unstable, a CPU's trace is given to no thread, and the journal says why" {
        stopped_in_cgroup bare-walk
        record_cgroup
        pt_parameter unstable_tsc 1
        wait_until has_no_conversion
        run_to_end "$pid"
        ptctl snapshot bundle

        assert_equal "$(threads bundle)" ''
        assert_contains "$(ptctl info bundle)" nattributed
        wait_until journalctl --quiet --unit=ptd --grep='does not relate the TSC'
}
