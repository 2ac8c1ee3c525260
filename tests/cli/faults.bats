#!/usr/bin/env bats
# Failing allocations, system calls and disks, and kill -9: nothing is lost, and no partial bundle shows.
# shellcheck disable=SC2016 # Inner shells expand their own variables.

load common
load daemon

setup() {
        prepare_daemon
        start_in_cgroup sleep 600
}

start_recording() {
        start_daemon "$@"
        ptctl start --cgroup "$CGROUP" --source sample --buffer-size 64K
}

# drill FAULT REQUEST [WRAPPER...]: see tests/control/drill.c. An earlier bundle must come through it.
drill() {
        start_recording
        ptctl snapshot "$STORE/earlier"
        ptctl stop
        stop_daemon

        "$PTD_BUILD/tests/control/drill" "$1" "$2" "$CGROUP" "${@:3}" "${DAEMON_COMMAND[@]}" --quiet >steps 3>&-
        echo "# $(<steps)" >&3
        ptctl verify "$STORE/earlier"
        assert_equal "$(ls "$STORE")" $'earlier\nlast'
}

drill_allocations() {
        drill allocation "$1" env "ASAN_OPTIONS=${ASAN_OPTIONS-}:verify_asan_link_order=0" \
                "LD_PRELOAD=$PTD_BUILD/tests/control/.libs/fail-allocation.so"
}

@test "each allocation of start fails in turn" {
        drill_allocations start
}

@test "each allocation of snapshot fails in turn" {
        drill_allocations snapshot
}

@test "each system call of start fails in turn" {
        drill call start
}

@test "each system call of snapshot fails in turn" {
        drill call snapshot
}

@test "the daemon is killed at each step of a snapshot" {
        drill kill snapshot
}

# interfere CALL NUMBER FAULT: takes a snapshot outside the store. Fails if ptctl made fewer such calls.
interfere() {
        # LeakSanitizer does not work under strace.
        ASAN_OPTIONS=detect_leaks=0 strace --output=calls --trace="$1" --inject="$1:$3:when=$2" \
                ptctl snapshot out/copy &>said && result=0 || result=$?
        grep -qE 'INJECTED|killed by SIGKILL' calls
}

assert_kept_in_store() {
        assert_equal "$(ls -A out)" ''
        assert_contains "$(<said)" "The bundle is in $(realpath "$STORE/last") instead"
        assert_equal "$(ptctl list --json | jq -c '[.bundles[].keep]')" '[true]'
        ptctl verify last >/dev/null
        ptctl rm last
}

@test "ptctl is killed at each step of a copy, or finds the disk full" {
        local result

        command -v strace || skip 'strace is missing'
        start_recording
        for fault in signal=KILL error=ENOSPC; do
                for call in mkdirat write fsync renameat2; do
                        for ((n = 1; ; n++)); do
                                rm -rf out && mkdir out
                                interfere "$call" "$n" "$fault" || break
                                [[ ! -e out/copy ]] || ptctl verify out/copy >/dev/null
                                [[ -e out/copy ]] || ((result != 0))
                                [[ $fault == signal=* || -e out/copy ]] || assert_kept_in_store
                        done
                        ((n > 1))
                done
        done
        wait_until store_has_no_bundle
}

# Gives the daemon a small disk of its own. in_daemon runs a command where that is mounted.
start_on_small_disk() {
        printf '[store]\nkeep-free=0\n' >ptd.conf
        mkdir "$STORE"
        # shellcheck disable=SC2034 # start_daemon uses it.
        DAEMON_WRAPPER=(unshare --mount sh -c 'mount -t tmpfs -o size=8M none "$0" && exec "$@"' "$STORE")
        start_recording --config ptd.conf
        ptctl snapshot "$STORE/earlier"
}

in_daemon() {
        nsenter --mount --target "$DAEMON_PID" "$@"
}

assert_only_earlier_is_stored() {
        assert_equal "$(in_daemon find "$STORE" -name trace.json)" "$STORE/earlier/trace.json"
        assert_equal "$(in_daemon find "$STORE" -name '.ptd-partial-*')" ''
        in_daemon ptctl verify last
        assert_equal "$(daemon_status '.recordings[0].state')" recording
}

@test "a full disk is named, and a snapshot works once there is room" {
        start_on_small_disk
        run -1 in_daemon dd if=/dev/zero of="$STORE/.filler"

        refuses space ptctl snapshot "$STORE/later"
        assert_only_earlier_is_stored
        assert_equal "$(daemon_status .counters.failedSnapshots)" 1
        in_daemon rm "$STORE/.filler"
        ptctl snapshot "$STORE/later"
}

@test "a read-only disk is named, and a snapshot works once it is writable" {
        start_on_small_disk
        in_daemon mount -o remount,ro "$STORE"

        refuses ead-only ptctl snapshot "$STORE/later"
        assert_only_earlier_is_stored
        in_daemon mount -o remount,rw "$STORE"
        ptctl snapshot "$STORE/later"
}
