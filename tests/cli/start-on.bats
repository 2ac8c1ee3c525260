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

# trigger_status FILTER: of the function trigger.
trigger_status() {
        daemon_status ".recordings[0].triggers[] | select(.function) | $1"
}

is_armed() {
        [[ $(trigger_status .armed) == true ]]
}

has_problem() {
        [[ $(trigger_status .problem) == *"$1"* ]]
}

# build_app DIRECTORY FUNCTION PADDING: a program that calls the function at each SIGUSR1.
build_app() {
        mkdir -p "$1"
        cc -O1 -x c -o "$1/app" "${@:4}" - <<-END
		#include <signal.h>
		#include <stdio.h>
		#include <string.h>
		__attribute__((noipa)) void padding(void) { __asm__(".skip $3, 0x90"); }
		__attribute__((noipa)) void $2(char *to, size_t size) { memcpy(to, "a request", size); }
		int main(void) {
		        char to[16];
		        sigset_t go;
		        sigemptyset(&go);
		        sigaddset(&go, SIGUSR1);
		        sigprocmask(SIG_BLOCK, &go, NULL);
		        fclose(fopen("ready", "w"));
		        while (sigwait(&go, &(int){ 0 }) == 0)
		                $2(to, 9);
		}
	END
}

start_app() {
        empty_cgroup "$CGROUP"
        rm -f ready
        start_in_cgroup "$1"
        wait_until test -e ready
}

@test "a function trigger in ptd.conf follows deploys, and status says when it cannot" {
        needs function-trigger
        build_app v1 serve_order 1
        build_app v2 serve_order 5000
        build_app v3 serve_orders 1
        ln -s v1 current
        printf '%s\n' '[recording app]' "cgroup = $CGROUP" 'source = sample' 'trigger-interval = 0' \
                "on = Function:serve_order@$PWD/current/app" >ptd.conf
        stop_daemon
        start_daemon --config ptd.conf
        has_problem 'No process of the target has loaded'
        ptctl metrics | grep -x 'ptd_trigger_armed{.*function="serve_order"} 0'

        for version in v1 v2; do
                ln -sfn "$version" current
                start_app current/app
                wait_until is_armed
                assert_equal "$(fire '[.reason, .tid]')" "[\"serve_order\",$pid]"
                assert_equal "$(described "$STORE/last" ".ptd.processes[].threads[] | select(.tid == $pid).state.timeNs")" \
                        "$(described "$STORE/last" .ptd.trigger.timeNs)"
                ptctl rm last
                sleep 0.2 # The breakpoint rests after a hit.
        done
        ptctl metrics | grep -x 'ptd_trigger_armed{.*function="serve_order"} 1'

        ln -sfn v3 current
        start_app current/app
        wait_until has_problem 'did you mean serve_orders?'
        assert_contains "$(ptctl status)" 'not armed'
}

@test "a function that was found by its name alone follows a file that is replaced" {
        needs function-trigger
        build_app . serve_order 1 -Wl,--build-id=none
        build_app new serve_order 5000 -Wl,--build-id=none
        start_app ./app
        refuses 'did you mean serve_order?' start_on --on function:serve_odrer
        start_on --on function:serve_order

        rm app
        cp new/app app
        start_app ./app
        wait_until is_armed
        assert_equal "$(fire .tid)" "$pid"
}

@test "an IFUNC fires at the implementation that the process has chosen" {
        needs function-trigger
        build_app dynamic serve_order 1
        build_app static serve_order 1 -static
        for kind in dynamic static; do
                start_app "$kind/app"
                start_on --on function:memcpy
                wait_until is_armed
                assert_equal "$(fire '[.reason, .tid]')" "[\"memcpy\",$pid]"
                ptctl stop --all
                ptctl rm last
        done
}
