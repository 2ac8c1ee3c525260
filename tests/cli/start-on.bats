#!/usr/bin/env bats
# Triggers as ptctl sets them: --on, and ptd_trigger().
# shellcheck disable=SC2154 # start_subject sets pid.

load common
load daemon

start_on() {
        ptctl start --cgroup "$CGROUP" --source sample "$@"
}

needs() {
        ptctl doctor --json >checks
        jq -e --arg name "$1" '.checks[] | select(.name == $name).state == "ok"' checks ||
                skip "this machine cannot: $(jq -r --arg name "$1" '.checks[] | select(.name == $name).message' checks)"
}

# Lets the subject go on, and prints what fired.
fire() {
        kill -USR1 "$pid"
        wait_until test -e "$STORE/last"
        described "$STORE/last" ".ptd.trigger | $1"
}

@test "--on crash catches a fatal signal and an abort, but not a handled fault" {
        needs crash-trigger
        start_subject ready wait survive abort
        start_on --on crash
        assert_equal "$(fire '[.kind, .signal, .tid]')" "[\"crash\",6,$pid]"
        ptctl rm last

        start_subject ready wait crash
        assert_equal "$(fire '[.kind, .signal, .tid]')" "[\"crash\",11,$pid]"
        assert_contains "$(ptctl status)" 'on crash: 2 fired, 0 suppressed'
}

@test "--on function finds a function of the program" {
        needs function-trigger
        start_subject ready wait request wait
        start_on --on function:handle_request
        assert_equal "$(fire '[.kind, .reason, .tid]')" "[\"function\",\"handle_request\",$pid]"
}

@test "--on function finds a function of a library" {
        needs function-trigger
        start_subject ready wait getppid wait
        start_on --on function:getppid
        assert_equal "$(fire .reason)" getppid
}

@test "--on function finds a program that only its container can see, even once it is deleted" {
        needs function-trigger
        mkdir container
        # shellcheck disable=SC2016 # The inner shell expands it.
        start_in_cgroup unshare --mount sh -c \
                'mount -t tmpfs none container && cp "$0" container/app && exec container/app ready wait request wait' \
                "$PTD_BUILD/tests/control/subject"
        wait_until test -e ready
        rm "/proc/$pid/cwd/container/app"

        start_on --on function:handle_request
        assert_equal "$(fire .reason)" handle_request
}

@test "NAME@FILE needs no running process" {
        needs function-trigger
        refuses 'function:handle_request@/' start_on --on function:handle_request
        start_on --on "function:handle_request@$PTD_BUILD/tests/control/subject"
        start_subject ready wait work request wait
        assert_equal "$(fire .reason)" handle_request
}

@test "an unknown function or file is refused" {
        start_subject ready wait
        refuses 'has a function no_such_function' start_on --on function:no_such_function
        refuses no_such_function start_on --on function:no_such_function@/bin/sh
        refuses 'Cannot read symbols from ./missing' start_on --on function:main@./missing
        assert_nothing_is_recorded
}

@test "ptd_trigger snapshots the caller's recording, within the rate limit" {
        REASON='took 2 s' start_subject ready wait trigger wait trigger wait
        start_on --trigger-burst 1 --trigger-interval 1h
        assert_equal "$(fire '[.kind, .reason, .tid]')" "[\"program\",\"took 2 s\",$pid]"

        kill -USR1 "$pid"
        wait_until daemon_status_is '.recordings[0].triggers[] | [.fired, .suppressed]' '[1,1]'
        ptctl metrics | grep -Fx 'ptd_suppressed_triggers_total 1'
}

@test "ptd_trigger from outside the recording does nothing" {
        REASON=inside start_subject ready wait trigger wait
        start_on
        REASON=outside "$PTD_BUILD/tests/control/subject" trigger
        assert_equal "$(fire .reason)" inside
        assert_equal "$(daemon_status '.recordings[0].triggers[] | [.fired, .suppressed]')" '[1,0]'
}
