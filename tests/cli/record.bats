#!/usr/bin/env bats
# record and doctor.
# shellcheck disable=SC2016,SC2154 # Inner shells expand their own variables; bats sets stderr.

load common
load daemon

setup() {
        prepare_daemon
        mkdir tmp
        export TMPDIR=$PWD/tmp
        SUBJECT=$PTD_BUILD/tests/control/subject
}

# Runs ptctl in $CGROUP, so that the cgroup it makes is below that.
contained() {
        in_cgroup ptctl "$@"
}

assert_nothing_is_left() {
        assert_equal "$(find "$CGROUP_MOUNT$CGROUP" tmp -mindepth 1 -type d)" ''
        assert_equal "$(<"$CGROUP_MOUNT$CGROUP/cgroup.procs")" ''
}

@test "record starts a private daemon, and leaves only the bundle" {
        run -0 --separate-stderr contained record -o bundle --source sample -- "$SUBJECT" work
        assert_equal "$output" ''
        assert_contains "$stderr" "Saved $PWD/bundle"

        assert_equal "$(described bundle '.ptd.trigger | [.kind, .reason]')" '["exit","subject exited with status 0"]'
        ptctl info bundle --json | jq -e 'any(.threads[]; .samples > 0)'
        assert_nothing_is_left
}

@test "record uses the running daemon, and gives its budget back" {
        start_daemon
        contained record -o "$STORE/run1" -- ptctl status --json >seen
        assert_equal "$(jq -c '[.pid, (.recordings | length)]' seen)" "[$DAEMON_PID,1]"
        assert_equal "$(ptctl list --json | jq -c '[.bundles[] | .name, .trigger]')" '["run1","exit"]'
        assert_nothing_is_recorded
        assert_nothing_is_left
}

@test "the command has a cgroup of its own, in which none of ptctl runs" {
        run -0 --separate-stderr contained record -o bundle -- sed -n 's/^0:://p' /proc/self/cgroup
        assert_contains "$output" "$CGROUP/ptd-record-"
        assert_equal "$(described bundle '[.ptd.processes[].name]')" '["sed"]'
        refute_contains "$(described bundle '.ptd.files[].systemPath')" ptctl
}

@test "the command keeps stdin, its own options and its exit status" {
        run -3 --separate-stderr ptctl record -o exited sh -c 'cat; exit 3' --json <<<hello
        assert_equal "$output" hello

        run -139 --separate-stderr ptctl record -o crashed --json sh -c 'echo noise; exec "$0" crash' "$SUBJECT"
        assert_equal "$(jq -c '[.exitStatus, .bundle.path]' <<<"$output")" "[139,\"$PWD/crashed\"]"
        assert_contains "$stderr" 'killed by signal 11'
        assert_contains "$stderr" noise
        assert_equal "$(described crashed '[.ptd.trigger.signal, .ptd.trigger.pid == .processes[0].pid]')" '[11,true]'
}

@test "a crash is caught without being asked for, and takes the place of the end if the command fails" {
        run -139 contained record -o crashed --source sample -- "$PTD_BUILD/tests/control/crasher" raise-again fault
        assert_equal "$(ptctl why crashed --json | jq -c '[.finding, .thread.stack[0].function]')" '["fault","read_quota"]'

        contained record -o survived --source sample -- sh -c '"$0" fault; true' "$PTD_BUILD/tests/control/crasher"
        assert_equal "$(described survived .ptd.trigger.kind) $(described survived-2 .ptd.trigger.kind)" 'exit crash'
        assert_nothing_is_left

        start_daemon
        run -139 contained record -o "$STORE/run1" --source sample -- "$PTD_BUILD/tests/control/crasher" fault
        assert_equal "$(ptctl list --json | jq -c '[.bundles[] | [.name == "run1", .trigger]] | sort')" \
                '[[false,"crash"],[true,"exit"]]'
}

@test "SIGTERM reaches the command, and the bundle is still saved" {
        start_in_cgroup ptctl record -o bundle "$SUBJECT" ready wait
        wait_until test -e ready
        kill -TERM "$pid"
        wait "$pid" || assert_equal $? 143
        assert_contains "$(described bundle .ptd.trigger.reason)" 'signal 15'
        assert_nothing_is_left
}

@test "what the command leaves running lives on in the caller's cgroup" {
        contained record -o bundle -- sh -c 'sleep 600 & echo $! >survivor'
        assert_equal "$(sed -n 's/^0:://p' "/proc/$(<survivor)/cgroup")" "$CGROUP"
        assert_equal "$(find "$CGROUP_MOUNT$CGROUP" -mindepth 1 -type d)" ''
}

@test "the recording ends when ptctl is killed" {
        start_daemon
        start_in_cgroup ptctl record -o bundle "$SUBJECT" ready wait
        wait_until test -e ready
        kill -KILL "$pid"
        wait_until daemon_status_is .budget.usedBytes 0
}

@test "the store gets the bundle if the destination is taken meanwhile" {
        start_daemon
        run -1 ptctl record -o bundle mkdir bundle
        assert_contains "$output" "The bundle is in $STORE/"
        assert_equal "$(described "$STORE/last" .ptd.trigger.kind)" exit
}

@test "a refusal comes before the command runs, and leaves nothing behind" {
        touch taken
        refuses 'already exists' contained record -o taken touch ran
        refuses 'power of two' contained record -o bundle --buffer-size 3M touch ran
        refuses 'There is no command no-such-command' contained record -o bundle no-such-command
        refuses 'Permission denied' contained record -o bundle ./taken
        [[ ! -e ran && ! -e bundle ]]
        assert_nothing_is_left
}

@test "doctor checks a running daemon with a real recording" {
        start_daemon
        run -0 contained doctor --json --report report.tar.zst
        assert_equal "$(jq -c '[.ok, (.checks[0, -1] | .name, .state)]' <<<"$output")" \
                '[true,"daemon","ok","self-test","ok"]'
        assert_equal "$(jq -r '.report, (.checks[] | select(.name == "test-crash").state)' <<<"$output")" $'report.tar.zst\nok'
        ptctl verify report.tar.zst
        tar --extract --to-stdout --file=report.tar.zst report/doctor.txt >text
        grep -F "Linux $(uname -r)" text
        grep -E '^ok +self-test' text
        assert_equal "$(ptctl list --json | jq -c .bundles)" '[]'
        assert_nothing_is_recorded
        assert_nothing_is_left
}

@test "doctor names a missing daemon and a missing PT unit, with remedies" {
        run -0 contained doctor
        grep -E '^warning +daemon .*systemctl start ptd' <<<"$output"
        grep -E '^ok +self-test' <<<"$output"
        [[ -e /sys/bus/event_source/devices/intel_pt ]] || grep -E '^warning +intel-pt .*sampl' <<<"$output"
        assert_nothing_is_left
}

@test "doctor fails for a user who may not record" {
        (($(</proc/sys/kernel/perf_event_paranoid) > 0)) || skip 'this machine lets every user record'
        cp "$PTD_BUILD"/{ptd,ptctl} .
        chmod 1777 tmp

        run -1 as_nobody ./ptctl doctor --report tmp/report.tar.zst
        grep -E '^failed +perf-events .*CAP_' <<<"$output"
        tar --extract --to-stdout --file=tmp/report.tar.zst report/doctor.txt | grep -E '^failed +perf-events'
        start_daemon
        run -1 as_nobody ./ptctl doctor
        grep -E '^failed +daemon .*ptd group' <<<"$output"
}

@test "a run whose destination is taken meanwhile is kept, by a private daemon too" {
        run -1 contained record -o bundle --source sample -- mkdir bundle
        ptctl verify "$(sed -n 's/.*The bundle is in \(.*\) instead/\1/p' <<<"$output")"

        start_daemon
        for destination in other "$STORE/run1"; do
                run -1 contained record -o "$destination" --source sample -- mkdir "$destination"
                assert_contains "$output" "The bundle is in $(realpath "$STORE/last") instead"
                ptctl rm last
        done
}

@test "record --on saves the events instead of the end, and leaves nothing in the store" {
        gcc -O1 -g -x c - -o twice <<'END'
#include <signal.h>
#include <unistd.h>
__attribute__((noinline)) void step(void) { usleep(300000); }
__attribute__((noinline)) void fail(int *volatile at) { *at = 1; }
int main(int argc, char **argv) { signal(SIGSEGV, _exit); step(); if (argc > 1) fail(0); }
END
        start_daemon
        run -11 contained record -o bundle --source sample --on function:step --on crash -- ./twice crash
        assert_equal "$(described bundle '.ptd.trigger | [.kind, .reason]')" '["function","step"]'
        assert_equal "$(ptctl why bundle-2 --json | jq -c '[.finding, .thread.stack[0].function]')" '["fault","fail"]'

        contained record -o slow --source sample --on slow:100ms:step --json -- ./twice >reply
        assert_equal "$(jq -c '.bundle | [.trigger, .path]' reply)" "[\"slow\",\"$PWD/slow\"]"
        contained record -o quiet --source sample --on crash -- ./twice
        assert_equal "$(described quiet .ptd.trigger.kind)" exit

        run -1 contained record -o never --on function:stap -- ./twice
        assert_contains "$output" 'step'
        store_has_no_bundle
        assert_nothing_is_left
}
