# A private daemon and cgroups for one test, on the host. Use "load common" and "load daemon".
#
# Nothing but the test's own cgroups and processes is recorded, and only its own processes are ended.

# shellcheck source=tests/cgroup.bash
. "$PTD_SOURCE/tests/cgroup.bash"

# A file that needs more defines its own setup or teardown, and calls these from it.
setup() {
        prepare_daemon
        start_daemon
}

teardown() {
        clean_up_daemon
}

# Sets PTD_SOCKET, STORE, DAEMON_LOG, and CGROUP: a new cgroup's path as /proc/PID/cgroup shows it.
prepare_daemon() {
        ((EUID == 0)) || skip 'recording needs root'
        make_cgroup "ptd-test-$BASHPID" || skip 'no cgroup v2 can be made here'

        # Other users must be able to reach the socket, to be judged by the daemon.
        chmod a+rx "$BATS_RUN_TMPDIR" "${BATS_TEST_TMPDIR%/*}" "$BATS_TEST_TMPDIR"
        cd "$BATS_TEST_TMPDIR" || return
        export PTD_SOCKET=$PWD/control
        STORE=$PWD/store
        DAEMON_LOG=$PWD/daemon.log
        DAEMON_COMMAND=(ptd --config /dev/null --socket "$PTD_SOCKET" --state-dir "$STORE")
        DAEMON_WRAPPER=()
        DAEMON_PID=
}

# start_daemon [OPTION...]: sets DAEMON_PID. DAEMON_WRAPPER is a command that execs ptd, such as prlimit.
# shellcheck disable=SC2120 # Test files pass the options.
start_daemon() {
        "${DAEMON_WRAPPER[@]}" "${DAEMON_COMMAND[@]}" "$@" </dev/null &>>"$DAEMON_LOG" 3>&- &
        DAEMON_PID=$!
        wait_until daemon_has_settled
        ptctl status >/dev/null
}

# record_crashes [OPTION...]: skips the test without BPF, which only "--on exit" refuses to do without.
# shellcheck disable=SC2120 # Test files pass the options.
record_crashes() {
        local answer

        answer=$(ptctl start --cgroup "$CGROUP" --source sample --on exit 2>&1) || true
        [[ $answer != *BPF* ]] || skip "this machine cannot: $answer"
        ptctl stop --all
        ptctl start --cgroup "$CGROUP" --source sample --on crash "$@"
}

daemon_has_settled() {
        ptctl status &>/dev/null || [[ ! -e /proc/$DAEMON_PID/exe ]]
}

# Fails unless the daemon exits cleanly, which under the sanitizers includes having no leak.
stop_daemon() {
        local pid=$DAEMON_PID

        DAEMON_PID=
        kill -TERM "$pid"
        wait "$pid"
}

kill_daemon() {
        kill -KILL "$DAEMON_PID" 2>/dev/null || true
        wait "$DAEMON_PID" 2>/dev/null || true
        DAEMON_PID=
}

clean_up_daemon() {
        local status=0

        [[ -z ${DAEMON_PID-} ]] || stop_daemon || status=$?
        [[ ! -s ${DAEMON_LOG-} ]] || tail --lines=40 "$DAEMON_LOG"
        [[ -z ${CGROUP-} ]] || remove_cgroup "$CGROUP"
        return "$status"
}

# start_subject ACTION...: starts tests/control/subject there, and waits for its "ready".
start_subject() {
        rm -f ready
        start_in_cgroup "$PTD_BUILD/tests/control/subject" "$@"
        wait_until test -e ready
}

# described BUNDLE FILTER: what jq makes of its description.
described() {
        jq --raw-output --compact-output "$2" "$1/trace.json"
}

# waits_in PID read|flock
waits_in() {
        local -A numbers=([read]=0 [pause]=34 [flock]=73)

        [[ $(<"/proc/$1/syscall") == "${numbers[$2]} "* ]]
}

as_nobody() {
        setpriv --reuid=65534 --regid=65534 --clear-groups "$@"
}

# daemon_status FILTER: what jq makes of "ptctl status --json".
daemon_status() {
        ptctl status --json | jq --raw-output --compact-output "$1"
}

# daemon_status_is FILTER VALUE, for wait_until.
daemon_status_is() {
        [[ $(daemon_status "$1") == "$2" ]]
}

assert_nothing_is_recorded() {
        assert_equal "$(daemon_status '[.budget.usedBytes, .recordings]')" '[0,[]]'
}

store_has_no_bundle() {
        [[ -z $(find "$STORE" -name trace.json) ]]
}

# Sends its input to the socket, and prints one reply a line.
exchange() {
        socat -t 30 - "UNIX-CONNECT:$PTD_SOCKET" | tr '\0' '\n'
}

# refuses PART COMMAND...: it exits with 1, prints nothing, and says one line that holds PART on stderr.
# shellcheck disable=SC2154 # bats sets stderr and stderr_lines.
refuses() {
        run -1 --separate-stderr "${@:2}"
        assert_equal "$output" ''
        assert_contains "$stderr" "$1"
        assert_equal "${#stderr_lines[@]}" 1
}

# misused PART COMMAND...: the same for bad usage, which exits with 2.
misused() {
        run -2 --separate-stderr "${@:2}"
        assert_contains "$stderr" "$1"
        assert_equal "${#stderr_lines[@]}" 1
}
