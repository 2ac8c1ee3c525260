#!/usr/bin/env bats
# The store under several services that crash: rate limits, a full disk, and what the journal is told.
# shellcheck disable=SC2016,SC2034 # Inner shells expand their own variables; helpers read ours.

load common
load daemon

setup() {
        prepare_daemon
}

record() {
        mkdir -p "$CGROUP_MOUNT$CGROUP/$1"
        ptctl start --cgroup "$CGROUP/$1" --source sample --buffer-size 64K --on crash "${@:2}"
}

handled() {
        daemon_status '.counters | .snapshots + .failedSnapshots + .suppressedTriggers'
}

handled_exceed() {
        (($(handled) > $1))
}

# dies CGROUP COMMAND...: returns once the daemon has dealt with that.
dies() {
        local before

        before=$(handled)
        CGROUP=$CGROUP/$1 in_cgroup "${@:2}" || true
        wait_until handled_exceed "$before"
}

# crash CGROUP ACTION
crash() {
        dies "$1" "$PTD_BUILD/tests/control/subject" "$2"
}

# listed_is FILTER VALUE
listed_is() {
        [[ $(ptctl list --json | jq -c "[.bundles[] | $1]") == "$2" ]]
}

last_is_explained() {
        ptctl list --json | jq --exit-status '.bundles[-1] | has("explanation")' >/dev/null
}

@test "a helper's crash loop does not suppress the server's crash, and is counted on its newest bundle" {
        start_daemon
        record web --trigger-burst 2
        crash web abort
        wait_until last_is_explained
        for i in {1..4}; do
                crash web abort
        done
        crash web crash

        wait_until listed_is '[.signal, .repeats // 0]' '[[6,0],[6,3],[11,0]]'
        assert_equal "$(ptctl list --json | jq '[.bundles[].signature] | unique | length')" 2
}

@test "what earlier calls left on the stack makes no new signature, but another caller does" {
        local script='import json, os, re, sys
work = [lambda: 0, lambda: json.dumps([[1.5]]), lambda: sorted(map(str, range(9))), lambda: re.sub("a", "", "a")]
work[int(sys.argv[1]) % 4]()
os.abort() if sys.argv[1] != "99" else list(map(lambda _: os.abort(), [0]))'

        start_daemon
        record web --trigger-interval 0
        dies web /usr/bin/python3 -c "$script" 0
        wait_until last_is_explained
        for i in {1..7} 99; do
                dies web /usr/bin/python3 -c "$script" "$i"
        done
        assert_equal "$(ptctl list --json | jq -r '.bundles[].signature' | uniq -c | awk '{ print $1 }' | xargs)" '8 1'
}

@test "a triggered bundle gives one entry, with its unit and the sentence of why" {
        local sentence

        start_daemon
        record web.service
        crash web.service crash
        wait_until listed_is 'has("explanation")' '[true]'

        sentence=$(ptctl why last --json | jq -r '.explanation // .headline')
        assert_equal "$(ptctl list --json | jq -r '.bundles[0].explanation')" "$sentence"
        assert_equal "$(ptctl summary last)" "$sentence"
        assert_contains "$(grep Wrote "$DAEMON_LOG")" "web.service: ${sentence%.}. Wrote $STORE/web-crash-"
        assert_equal "$(grep -c Wrote "$DAEMON_LOG")" 1
}

@test "the helper has no capability or descriptor of the daemon, and its failure loses no entry" {
        mkdir bin
        cp "$PTD_BUILD/ptd" bin/
        # The shell reads its own status, since it blocks signals while it starts another program.
        cat >bin/ptctl <<END
#!/bin/sh
while read -r line; do echo "\$line"; done </proc/\$\$/status >$PWD/status
ls -l /proc/\$\$/fd >$PWD/open
exit 1
END
        chmod +x bin/ptctl
        DAEMON_COMMAND[0]=bin/ptd
        start_daemon
        record web
        crash web crash

        wait_until grep -q "web: Wrote $STORE/web-crash-" "$DAEMON_LOG"
        assert_equal "$(grep -cE '^(Cap(Inh|Prm|Eff|Amb):\s+0+|NoNewPrivs:\s+1|SigBlk:\s+0+)$' status)" 6
        refute_contains "$(<open)" perf_event
        refute_contains "$(<open)" socket
}

bytes_read() {
        awk '/^rchar/ { print $2 }' "/proc/$DAEMON_PID/io"
}

# padded NAME MIB: a copy of the subject that is so much larger.
padded() {
        cp "$PTD_BUILD/tests/control/subject" "$1"
        head --bytes="$2M" /dev/urandom >>"$1"
}

@test "a module is read once" {
        local before first second

        padded big 32
        start_daemon
        record web
        # Loading its BPF programs has read the kernel's types.
        before=$(bytes_read)
        CGROUP=$CGROUP/web start_in_cgroup ./big work ready wait
        wait_until test -e ready

        ptctl snapshot
        first=$(($(bytes_read) - before))
        ptctl snapshot
        second=$(($(bytes_read) - before))
        ((first > 32 << 20 && first < $(du -sb "$STORE" | cut -f1) + (8 << 20) && second - first < 4 << 20))
        cmp big "$STORE"/last/modules/*/big
}

# Leaves the daemon's disk that many KiB.
leave_free() {
        local disk=/proc/$DAEMON_PID/root$STORE

        fallocate --length $(($(stat --file-system --format='%a * %S' "$disk/") - ($1 << 10))) "$disk/.filler"
}

@test "on a full disk nothing is pruned in vain, and a new crash displaces repeats" {
        printf '[store]\nkeep-free = 1M\n' >ptd.conf
        mkdir "$STORE"
        DAEMON_WRAPPER=(unshare --mount sh -c 'mount -t tmpfs -o size=256M none "$0" && exec "$@"' "$STORE")
        start_daemon --config ptd.conf
        for name in db web; do
                record "$name"
        done
        padded huge 100
        crash db crash
        for i in 1 2 3; do
                record loop
                padded build 4
                dies loop ./build abort
                # Only then does the daemon know which words of its stack a repeat must have.
                wait_until last_is_explained
                ptctl stop --name loop
                rm build
        done
        wait_until listed_is 'has("explanation")' '[true,true,true,true]'
        leave_free 1024

        dies web ./huge crash
        listed_is .recording '["db","loop","loop","loop"]'
        grep 'web: Lost a crash snapshot: It would leave less than 1 MiB free' "$DAEMON_LOG"

        crash db abort
        listed_is '[.recording, .prunedRepeats // 0]' '[["db",0],["loop",1],["loop",0],["db",0]]'
}

# fill_store COUNT: adds bundles of other recordings, as far as the store looks into them.
fill_store() {
        perl -e '($store, $count) = @ARGV;
                for (1 .. $count) {
                        mkdir "$store/old-$_" or next;
                        open F, ">$store/old-$_/trace.json";
                        open F, ">$store/old-$_/.ptd-label.json";
                        printf F q({"name":"old-%d","timeNs":"%d%09d","recording":"r%d","signature":"%x"}),
                                $_, time - 60, $_, $_ % 5, $_ % 100 + 1;
                }' "$STORE" "$1"
        assert_equal "$(ptctl list --json | jq '[.bundles[] | select(.name | startswith("old")) | select(.keep | not)] | length')" "$1"
}

has_new_summary() {
        [[ $(readlink "$STORE/last") != "$1" ]] && grep -q summary "$STORE/last/.ptd-label.json"
}

# trace_crash THREAD FILE: the system calls of that thread of the daemon for one crash.
trace_crash() {
        local before tracer

        command -v strace || skip 'strace is missing'
        before=$(readlink "$STORE/last" || true)
        strace --attach="$(grep -lx "$1" "/proc/$DAEMON_PID"/task/*/comm | cut -d/ -f5 | sort -n | sed -n 1p)" \
                --decode-fds --output="$2" 2>"$2.said" 3>&- &
        tracer=$!
        wait_until grep -q attached "$2.said"
        CGROUP=$CGROUP/web in_cgroup "$PTD_BUILD/tests/control/subject" crash || true
        wait_until has_new_summary "$before"
        kill "$tracer"
        wait "$tracer" || true
}

@test "a crash takes no more work in a store of 7,200 bundles, and none of it on the loop" {
        start_daemon
        record web
        trace_crash ptd loop
        assert_contains "$(<loop)" epoll_
        assert_equal "$(grep -v '^write\|^fcntl' loop | grep -cF "$STORE")" 0

        fill_store 10
        trace_crash ptd-store small
        fill_store 7200
        trace_crash ptd-store large
        wc --lines small large
        (($(wc --lines <large) < $(wc --lines <small) * 3))
        refute_contains "$(grep getdents large)" "<$STORE>"
}

@test "deploys on a small disk cost no other service its bundle, and the newest build's crash is saved" {
        mkdir "$STORE"
        DAEMON_WRAPPER=(unshare --mount sh -c 'mount -t tmpfs -o size=64M none "$0" && exec "$@"' "$STORE")
        start_daemon
        record db
        record web --trigger-interval 0
        crash db crash
        for i in {1..15}; do
                padded build 5
                dies web ./build work abort
                mv build "build-$i"
                wait_until last_is_explained
        done

        daemon_status_is '.counters | [.snapshots, .prunedSnapshots > 0]' '[16,true]'
        assert_equal "$(ptctl list --json | jq -r '.bundles[0].recording')" db
        cd "/proc/$DAEMON_PID/root$STORE"
        assert_contains "$(sha256sum last/modules/*/build)" "$(sha256sum <"$BATS_TEST_TMPDIR/build-15" | cut -c1-64)"
}

@test "a crash waits for the space of a pruned bundle that is still being read" {
        local reader

        printf '[store]\nkeep-free = 0\n' >ptd.conf
        mkdir "$STORE"
        DAEMON_WRAPPER=(unshare --mount sh -c 'mount -t tmpfs -o size=256M none "$0" && exec "$@"' "$STORE")
        start_daemon --config ptd.conf
        for i in 1 2; do
                record web
                padded build 8
                dies web ./build abort
                wait_until last_is_explained
                ptctl stop
                rm build
        done
        record web
        exec {reader}<"$(echo "/proc/$DAEMON_PID/root$STORE"/last/modules/*/build)"
        leave_free 1024

        padded build 6
        CGROUP=$CGROUP/web in_cgroup ./build abort {reader}<&- || true
        wait_until grep -q Pruned "$DAEMON_LOG"
        exec {reader}<&-
        wait_until daemon_status_is '.counters | [.snapshots, .failedSnapshots]' '[3,0]'
}
