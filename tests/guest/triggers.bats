#!/usr/bin/env bats
# Triggers on Intel PT, under the shipped unit.
# shellcheck disable=SC2154 # start_in_cgroup sets pid.

load common

LAST=/var/lib/ptd/last

setup() {
        enter_test_directory
        rm -rf /var/lib/ptd/*
}

# fired KEY...: those values of the newest bundle's trigger, once there is a bundle.
fired() {
        local keys

        wait_until test -e "$LAST"
        keys=$(printf '.%s,' "$@")
        jq --raw-output "[.ptd.trigger | ${keys%,}] | join(\" \")" "$LAST/trace.json"
}

has_bundles() {
        (($(ptctl list --json | json_strings name | wc -l) == $1))
}

@test "a crash is caught up to the last instruction that retired, while another process spins" {
        record_cgroup --on crash --buffer-size 64K
        stopped_in_cgroup bare-crash
        # On CPUs of their own, so that a busy host cannot let one overwrite the other.
        taskset --pid --cpu-list 1 "$pid"
        (start_in_cgroup taskset --cpu-list 0 bare-spin)
        run_to_end "$pid"

        assert_equal "$(fired kind signal tid)" "crash 11 $pid"
        assert_contains "$(fired coreDump)" core
        assert_exact "$LAST" "$pid" "$(truth bare-crash)"
        # The store that faults is the second instruction of crash(), after one of 7 bytes.
        assert_equal "$(($(fired address) - $(address_of crash bare-crash)))" 7
}

@test "a fault that is handled, and an orderly stop, are no crash" {
        record_cgroup --on crash
        in_cgroup bare-signal
        start_in_cgroup sleep infinity
        kill -TERM "$pid"
        wait "$pid" || true
        assert_equal "$(ptctl status --json | grep -oP '"fired": ?\K\d+' | sort -u)" 0
}

@test "a crash loop is held to the rate limit" {
        record_cgroup --on crash --trigger-burst 2 --trigger-interval 1h
        for _ in 1 2 3 4; do
                in_cgroup bare-crash || true
                ptctl status >/dev/null
        done
        wait_until has_bundles 2
        assert_contains "$(ptctl metrics)" 'ptd_suppressed_triggers_total 2'
}

@test "an OOM kill is caught" {
        echo +memory >/sys/fs/cgroup/cgroup.subtree_control
        echo 8M >"/sys/fs/cgroup$CGROUP/memory.max"
        record_cgroup --on crash
        in_cgroup busybox dd if=/dev/zero of=/dev/null bs=64M count=1 || true
        assert_equal "$(fired kind signal pid)" "oom 9 $pid"
        assert_equal "$(ptctl why last --json | jq -c '[.finding, (.thread.stack | length > 1 and all(.module))]')" '["limit",true]'
}

@test "a function trigger has the trace up to the function's entry" {
        record_cgroup --on "function:crash@$(command -v bare-crash)"
        stopped_in_cgroup bare-crash
        wait_until has_breakpoint
        run_to_end "$pid"

        assert_equal "$(fired kind reason tid address)" "function crash $pid $(address_of crash bare-crash)"
        sed "/$(address_of crash bare-crash)/,\$d" "$(truth bare-crash)" >before-entry
        # The program is not stopped, so its one further instruction may come before the daemon wakes.
        assert_exact "$LAST" "$pid" before-entry || assert_exact "$LAST" "$pid" "$(truth bare-crash)"
}

has_breakpoint() {
        ptctl status --json | grep -qP '"breakpoints": ?[1-9]'
}

@test "ptd_trigger lets an unprivileged container freeze its own recording alone, and read nothing" {
        local subject=$PTD_BUILD/tests/control/subject

        [[ -x $subject ]] || skip 'the check programs are not built'
        cp "$subject" subject
        mkdir "/sys/fs/cgroup$CGROUP"/{own,other}
        record --cgroup "$CGROUP/own"
        record --cgroup "$CGROUP/other"

        as_user ./subject trigger
        REASON=slow CGROUP=$CGROUP/own start_in_cgroup unshare --pid --fork --setuid "$(id -u user)" \
                --setgid "$(id -g user)" ./subject trigger wait
        assert_equal "$(fired kind reason tid)" "program slow $(xargs <"/proc/$pid/task/$pid/children")"
        assert_equal "$(ptctl list --json | json_strings recording)" own
        run ! as_user cat "$LAST/trace.json"
}

announced() {
        journalctl --quiet --output=json MESSAGE_ID=931f03a911424d3dbd55fcfee380562a PTD_RECORDING=doomed >entries
        [[ -s entries ]]
}

@test "a recording outlasts a restart, and its crash gives one journal entry with the sentence of why" {
        mkdir "$CGROUP_MOUNT$CGROUP/doomed.service"
        record --cgroup "$CGROUP/doomed.service" --on crash --buffer-size 64K
        systemctl restart ptd
        CGROUP=$CGROUP/doomed.service in_cgroup bare-crash || true

        wait_until announced
        assert_equal "$(jq -r '.PTD_UNIT, .PTD_BUNDLE, .PTD_FUNCTION, .PTD_SIGNATURE, .PTD_EXPLANATION' entries)" \
                "$(printf '%s\n' doomed.service "$(realpath "$LAST")" crash \
                        "$(json_strings signature <"$LAST/.ptd-label.json")" "$(ptctl why --json last | jq -r .explanation)")"
}

@test "a recording of the root cgroup takes no snapshot for any user's program" {
        record --cgroup / --on crash --buffer-size 64K
        assert_equal "$(ptctl status --json | jq -c '[.recordings[].triggers[].kind]')" '["crash"]'
}
