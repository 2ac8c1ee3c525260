#!/usr/bin/env bats
# Five services on a small disk, with crash loops and deploys. "make soak" runs it; DEPLOYS sets its length.
# shellcheck disable=SC2016,SC2034,SC2154 # Inner shells expand their own variables; helpers share ours.

load ../cli/common
load ../cli/daemon

CRASHER=$PTD_BUILD/tests/control/crasher
SERVICES=(loop workers deployed steady batch)
RARE=(fault abort overflow fault-in-handler)
HEAP_SLACK_KIB=1024

setup() {
        prepare_daemon
}

# crash SERVICE PROGRAM ACTION...: the file "crashed" has what really happened.
crash() {
        CGROUP=$CGROUP/$1 in_cgroup "${@:2}" 2>/dev/null || true
        echo "$pid $1 ${*:3}" >>crashed
}

# A new build takes the old one's path while that still runs.
deploy() {
        cat "$CRASHER" <(head --bytes=1M /dev/urandom) >app.new
        chmod +x app.new
        mv app.new app
        empty_cgroup "$CGROUP/deployed"
        CGROUP=$CGROUP/deployed start_in_cgroup ./app ready
        disown "$pid"
}

run_round() {
        local other

        deploy
        crash loop "$CRASHER" fault &
        other=$!
        crash workers "$CRASHER" threads abort
        wait "$other"
        crash deployed ./app fault-elsewhere
        CGROUP=$CGROUP/batch in_cgroup sh -c 'for i in 1 2 3 4 5; do date | cat; done' >/dev/null
}

# Each happens once, early, and has to outlast all the repeats.
crash_rarely() {
        for service in steady batch; do
                crash "$service" "$CRASHER" "$1" fault
        done
}

all_are_handled() {
        daemon_status_is '.counters | .snapshots + .failedSnapshots + .suppressedTriggers' "$(wc --lines <crashed)"
}

is_idle() {
        stays_asleep 2 "/proc/$DAEMON_PID"/task/*/status && [[ -z $(cat "/proc/$DAEMON_PID"/task/*/children) ]]
}

descriptors() {
        find "/proc/$DAEMON_PID/fd" -mindepth 1 | wc --lines
}

descriptors_are_at_most() {
        (($(descriptors) <= $1))
}

heap_kib() {
        awk '/^RssAnon/ { print $2 }' "/proc/$DAEMON_PID/status"
}

report() {
        printf '# %7s  %7s  %6s  %11s  %10s\n' "$@" >&3
}

@test "five services keep a bundle of every distinct crash, and the daemon stays level" {
        local disk level_descriptors level_heap

        ulimit -c 0
        mkdir "$STORE"
        DAEMON_WRAPPER=(unshare --mount sh -c 'mount -t tmpfs -o size=48M none "$0" && exec "$@"' "$STORE")
        start_daemon --quiet
        disk=/proc/$DAEMON_PID/root$STORE
        for service in "${SERVICES[@]}"; do
                mkdir "$CGROUP_MOUNT$CGROUP/$service"
                # A second stands in for the default minute.
                ptctl start --cgroup "$CGROUP/$service" --source sample --buffer-size 64K --on crash \
                        --trigger-interval 1s
        done
        CGROUP=$CGROUP/steady start_subject thread ready wait

        # The daemon remembers the last 2,048 processes of each recording.
        for service in "${SERVICES[@]}"; do
                CGROUP=$CGROUP/$service in_cgroup perl -e 'fork ? wait : exit for 1 .. 2100'
        done

        report crashes bundles pruned descriptors 'heap (KiB)'
        for tenth in {1..10}; do
                ((tenth > ${#RARE[@]})) || crash_rarely "${RARE[tenth - 1]}"
                for ((round = 0; round < ${DEPLOYS:-1000} / 10; round++)); do
                        run_round
                done
                wait_until all_are_handled
                kill -STOP "$(cat "$CGROUP_MOUNT$CGROUP/steady/cgroup.procs")"
                wait_until is_idle
                ((tenth <= 5)) || wait_until descriptors_are_at_most "$level_descriptors"
                ((tenth != 5)) || level_descriptors=$(descriptors) level_heap=$(heap_kib)
                # shellcheck disable=SC2046 # Two numbers.
                report "$(wc --lines <crashed)" $(daemon_status '.counters | "\(.snapshots) \(.prunedSnapshots)"') \
                        "$(descriptors)" "$(heap_kib)"
                kill -CONT "$(cat "$CGROUP_MOUNT$CGROUP/steady/cgroup.procs")"
        done

        daemon_status_is '.counters | [.failedSnapshots, .prunedSnapshots > 0]' '[0,true]'
        ptctl list --json | jq -r '.bundles[].pid' >saved
        assert_equal "$(awk 'NR == FNR { saved[$1]; next } $1 in saved { $1 = ""; print }' saved crashed | sort -u)" \
                "$(awk '{ $1 = ""; print }' crashed | sort -u)"
        cp --archive "$disk" copy
        for bundle in copy/*-crash-*; do
                ptctl verify "$bundle" >/dev/null
        done
        assert_equal "$(ptctl crashes --json copy | jq --slurp 'map(.count) | add')" "$(wc --lines <crashed)"
        (($(heap_kib) <= level_heap + HEAP_SLACK_KIB))
}
