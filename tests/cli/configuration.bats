#!/usr/bin/env bats
# ptd.conf: standing recordings, reloading, and the limits of the store.
# shellcheck disable=SC2154 # start_in_cgroup sets pid.

load common
load daemon

setup() {
        prepare_daemon
        mkdir ptd.conf.d
        touch ptd.conf
}

# standing NAME [LINE...]: defines a recording of $CGROUP/NAME, in a file of its own.
standing() {
        printf '%s\n' "[recording $1]" "cgroup = $CGROUP/$1" 'source = sample' "${@:2}" >"ptd.conf.d/$1.conf"
}

states() {
        daemon_status '[.recordings[] | "\(.name):\(.state)"] | sort | join(" ")'
}

states_are() {
        [[ $(states) == "$1" ]]
}

bundles() {
        ptctl list --json | jq -r '[.bundles[] | .reason // .name] | join(" ")'
}

bundles_are() {
        [[ $(bundles) == "$1" ]]
}

# trigger REASON: a process of recording "a" calls ptd_trigger() and exits, and the daemon deals with it.
trigger() {
        local before

        before=$(triggers_handled)
        REASON=$1 CGROUP=$CGROUP/a in_cgroup "$PTD_BUILD/tests/control/subject" trigger
        wait_until triggers_handled_exceed "$before"
}

triggers_handled() {
        daemon_status '.counters | .snapshots + .suppressedTriggers'
}

triggers_handled_exceed() {
        (($(triggers_handled) > $1))
}

@test "the shipped file states the defaults, and its example is valid" {
        ptd --check-config --config /dev/null >defaults
        ptd --check-config --config "$PTD_SOURCE/etc/ptd.conf" | diff - defaults

        sed 's/^#\([^ ]\)/\1/' "$PTD_SOURCE/etc/ptd.conf" >ptd.conf
        ptd --check-config --config ptd.conf >uncommented
        assert_equal "$(grep -cvxFf uncommented defaults)" 0
        grep -x 'unit = nginx.service' uncommented
}

@test "the command line wins over the file, and bad usage exits with 2" {
        echo 'budget = 32M' >ptd.conf
        ptd --check-config --config ptd.conf --budget '1 GiB' | grep -x 'budget = 1G'
        run -2 ptd --budget lots
        run -2 ptd --config
        run -2 ptd start
        refuses 'Cannot read missing.conf' ptd --config missing.conf
}

@test "a standing recording waits for its cgroup, follows it, and comes back after a kill" {
        printf '[recording a]\ncgroup = %s/x/y\nsource = sample\n' "$CGROUP" >ptd.conf
        start_daemon --config ptd.conf
        assert_equal "$(states)" a:waiting
        refuses 'recorded nothing yet' ptctl snapshot early

        mkdir -p "$CGROUP_MOUNT$CGROUP/x/y"
        wait_until states_are a:recording
        remove_cgroup "$CGROUP/x"
        wait_until states_are a:waiting
        mkdir -p "$CGROUP_MOUNT$CGROUP/x/y"
        wait_until states_are a:recording

        kill_daemon
        start_daemon --config ptd.conf
        assert_equal "$(states)" a:recording
}

@test "a reload starts, changes and stops recordings, and leaves the others running" {
        mkdir "$CGROUP_MOUNT$CGROUP"/{kept,changed,removed,added}
        standing kept 'buffer-size = 64K' && standing changed 'buffer-size = 64K' && standing removed 'buffer-size = 64K'
        start_daemon --config ptd.conf
        ptctl start --cgroup "$CGROUP" --name manual --source sample --buffer-size 64K
        ptctl pause --name kept
        ptctl pause --name changed

        standing kept '# The same, spelled differently.' 'BufferSize = 65536'
        standing changed 'buffer-size = 128K' && standing added
        rm ptd.conf.d/removed.conf
        echo 'budget = 100M' >ptd.conf
        kill -HUP "$DAEMON_PID"

        wait_until states_are 'added:recording changed:recording kept:paused manual:recording'
        assert_equal "$(daemon_status .budget.limitBytes)" $((100 << 20))
}

@test "a bad file names its line and changes nothing" {
        standing a
        start_daemon --config ptd.conf
        echo 'budget = 100M' >ptd.conf
        rm ptd.conf.d/a.conf
        standing b 'buffer-size = huge'

        refuses 'ptd.conf.d/b.conf:4: buffer-size' ptctl reload
        assert_equal "$(states) $(daemon_status .budget.limitBytes)" "a:waiting $((256 << 20))"
        refuses 'b.conf:4' ptd --config ptd.conf --socket other --state-dir other-store
        [[ ! -e other && ! -e other-store ]]
}

@test "a standing recording that does not fit says so, and starts once it does" {
        mkdir "$CGROUP_MOUNT$CGROUP/a"
        standing a 'buffer-size = 1M'
        echo 'budget = 64K' >ptd.conf
        start_daemon --config ptd.conf
        assert_equal "$(states)" a:waiting
        assert_contains "$(daemon_status '.recordings[0].note')" budget

        echo 'budget = 4G' >ptd.conf
        ptctl reload
        wait_until states_are a:recording
}

@test "triggered snapshots are pruned by size and by age, and named ones never" {
        mkdir "$CGROUP_MOUNT$CGROUP/a"
        standing a
        printf '[store]\nmax-size = 1K\n' >ptd.conf
        start_daemon --config ptd.conf
        ptctl snapshot "$STORE/named"
        trigger first
        trigger second
        wait_until bundles_are 'named second'

        printf '[store]\nmax-age = 2s\n' >ptd.conf
        ptctl reload
        wait_until bundles_are named
        assert_equal "$(readlink "$STORE/last") $(daemon_status .counters.prunedSnapshots)" 'named 2'
}

@test "below the free-space floor a trigger writes nothing, and a person still can" {
        mkdir "$CGROUP_MOUNT$CGROUP/a"
        standing a
        printf '[store]\nkeep-free = 1000000G\n' >ptd.conf
        start_daemon --config ptd.conf
        trigger lost
        ptctl snapshot "$STORE/named"

        assert_equal "$(bundles) $(daemon_status .counters.suppressedTriggers)" 'named 1'
        grep 'lower keep-free' "$DAEMON_LOG"
}

@test "a private daemon ends with its parent" {
        # shellcheck disable=SC2016 # The inner shell expands them.
        in_cgroup sh -c 'ptd --exit-with-parent --config /dev/null --socket "$0" --state-dir "$1" &
                until test -e "$0"; do sleep 0.02; done' "$PTD_SOCKET" "$STORE"
        wait_until test ! -e "$PTD_SOCKET"
}

@test "the debug level is turned on and off by a reload" {
        start_daemon --config ptd.conf
        run -1 grep 'A client calls' "$DAEMON_LOG"

        echo 'log-level = Debug' >ptd.conf
        ptctl reload
        ptctl list
        wait_until grep -q 'A client calls io.ptd.Control.List' "$DAEMON_LOG"

        : >ptd.conf
        ptctl reload
        ptctl metrics
        stop_daemon
        run -1 grep Metrics "$DAEMON_LOG"
}

@test "a mistyped bundle name does not knock at the socket, where systemd would start the daemon" {
        start_in_cgroup socat "UNIX-LISTEN:$PTD_SOCKET" SYSTEM:'touch started'
        wait_until test -S "$PTD_SOCKET"

        refuses 'no-such-bundle' ptctl info no-such-bundle
        [[ ! -e started ]]

        run -1 ptctl info last
        wait_until test -e started
}

@test "recordings that a client started go on after a restart, as they were" {
        local gone before settings='[.recordings[] | {name, target, options, standing, state, triggers}]'

        start_daemon --config ptd.conf
        start_in_cgroup sleep 600
        gone=$pid
        ptctl start --pid "$gone" --source sample --name gone
        start_subject ready wait request crash
        ptctl start --cgroup "$CGROUP" --source sample --buffer-size 64K --name web --on crash --trigger-burst 2
        ptctl start --pid "$pid" --source sample --buffer-size 64K --name paused
        ptctl pause --name paused
        ptctl start --cgroup "$CGROUP/later" --source sample --wait
        ptctl start --cgroup "$CGROUP" --source sample --name stopped
        ptctl stop --name stopped
        before=$(daemon_status "${settings}[1:]")

        stop_daemon
        kill "$gone"
        wait "$gone" || true
        start_daemon --config ptd.conf
        assert_equal "$(daemon_status "$settings")" "$before"
        grep 'gone: Does not go on after the restart: Its target has exited' "$DAEMON_LOG"

        kill_daemon
        start_daemon --config ptd.conf
        ptctl reload
        assert_equal "$(daemon_status "$settings")" "$before"
        kill -USR1 "$pid"
        wait_until bundles_are SIGSEGV

        ptctl stop --all
        [[ ! -e $PTD_SOCKET.recordings ]]
}

@test "nothing goes on from another boot, from another user's file, or in a process that only has the same id" {
        start_daemon
        start_in_cgroup sleep 600
        ptctl start --pid "$pid" --source sample
        stop_daemon
        cp "$PTD_SOCKET.recordings" saved

        for change in '.bootId = "other"' '.recordings[0].sinceBootNs = "1"' .; do
                jq "$change" saved >"$PTD_SOCKET.recordings"
                [[ $change != . ]] || chown 65534 "$PTD_SOCKET.recordings"
                start_daemon
                assert_nothing_is_recorded
                stop_daemon
        done
}
