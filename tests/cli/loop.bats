#!/usr/bin/env bats
# The event loop neither stands still nor spins, whatever happens around the daemon.
# shellcheck disable=SC2016,SC2030,SC2031,SC2034,SC2154 # Inner programs have their own variables; helpers share ours.

load common
load daemon

setup() {
        prepare_daemon
}

teardown() {
        [[ -z ${HOLDER_PID-} ]] || release_disk
        clean_up_daemon
}

start_recording() {
        start_daemon
        ptctl start --cgroup "$CGROUP/target" --wait --source sample --buffer-size 64K "$@"
        mkdir "$CGROUP_MOUNT$CGROUP/target"
        wait_until daemon_status_is '.recordings[0].state' recording
}

rests_for_a_second() {
        local before

        before=$(cpu_ticks "$DAEMON_PID")
        sleep 1
        (($(cpu_ticks "$DAEMON_PID") - before < 5))
}

# It may have work to finish first.
assert_no_spinning() {
        wait_until rests_for_a_second
}

# Makes the thread that writes bundles hang as it begins the next one, until release_disk.
hang_disk() {
        local worker

        command -v strace || skip 'strace is missing'
        worker=$(grep -lx ptd-store "/proc/$DAEMON_PID"/task/*/comm | cut -d/ -f5)
        strace --attach="$worker" --trace=mkdirat --inject=mkdirat:delay_enter=600s 2>held 3>&- &
        HOLDER_PID=$!
        wait_until grep -q attached held
}

release_disk() {
        kill -KILL "$HOLDER_PID"
        wait "$HOLDER_PID" || true
        HOLDER_PID=
}

# fire COUNT: a process of the recording sends that many triggers, and waits when the socket is full.
fire() {
        CGROUP=$CGROUP/target start_in_cgroup perl -MIO::Socket::UNIX -e '
                $s = IO::Socket::UNIX->new(Type => SOCK_DGRAM, Peer => "$ENV{PTD_SOCKET}.trigger") or die;
                $s->send("$$ number $_") for 1 .. shift;
                sleep' "$1"
}

await_triggers() {
        wait_until daemon_status_is '.recordings[0].triggers[0] | [.fired, .suppressed]' "[$1,$2]"
}

repeats_are() {
        [[ $(ptctl list --json | jq '[.bundles[].repeats] | add') == "$1" ]]
}

count_pings() {
        grep -o WATCHDOG=1 notices | wc -l
}

pings_exceed() {
        (($(count_pings) > $1))
}

@test "readiness is announced, and the watchdog hears from the daemon even while its disk hangs" {
        command -v socat || skip 'socat is missing'
        start_in_cgroup socat -u UNIX-RECV:notify CREATE:notices
        wait_until test -S notify
        DAEMON_WRAPPER=(env "NOTIFY_SOCKET=$PWD/notify" WATCHDOG_USEC=200000)
        start_recording
        wait_until grep -q READY=1 notices

        hang_disk
        fire 2
        await_triggers 2 0
        ptctl reload
        ptctl stop
        wait_until pings_exceed $(($(count_pings) + 3))

        release_disk
        stop_daemon
        wait_until grep -q STOPPING=1 notices
}

@test "32 triggers wait for a disk that hangs, the rest are counted, and all that waited are written" {
        start_recording --trigger-interval 0
        hang_disk
        fire 40
        await_triggers 33 7
        grep 'faster than the disk takes their snapshots' "$DAEMON_LOG"

        release_disk
        wait_until daemon_status_is .counters.snapshots 33
        wait_until repeats_are 7
        assert_equal "$(ptctl list --json | jq -r '.bundles[].reason')" "$(seq -f 'number %g' 33)"
}

@test "a stop loses no waiting snapshot, waits for no disk, and returns with the budget back" {
        start_recording
        hang_disk
        fire 3
        await_triggers 3 0

        ptctl stop
        assert_nothing_is_recorded

        release_disk
        wait_until daemon_status_is .counters.snapshots 3
}

@test "ten crashes during one slow write all keep their trace, even with no room in the budget" {
        start_daemon --budget 8M
        ptctl start --cgroup "$CGROUP" --source sample --on crash --trigger-interval 0
        hang_disk
        for count in {1..12}; do
                run -139 in_cgroup "$PTD_BUILD/tests/control/subject" work crash
                wait_until daemon_status_is '.recordings[0].triggers[0] | .fired + .suppressed' "$count"
        done
        await_triggers 11 1
        # Another crash takes the place of a repeat.
        run -134 in_cgroup "$PTD_BUILD/tests/control/subject" work abort
        await_triggers 12 1

        release_disk
        wait_until repeats_are 2
        assert_equal "$(ptctl list --json | jq -c '[.bundles[].signal]')" '[11,11,11,11,11,11,11,11,11,11,6]'
        for bundle in "$STORE"/*-crash-*; do
                ptctl profile "$bundle" --tid "$(described "$bundle" .ptd.trigger.tid)" | grep -qw work
        done
}

# snapshot_while_overwriting NAME: the file "app" is changed in place between the copy of the rings and the write.
snapshot_while_overwriting() {
        hang_disk
        ptctl snapshot "$STORE/$1" 3>&- &
        wait_until grep -q mkdirat held
        printf 'new bytes' | dd of=app bs=1 seek=2000 conv=notrunc status=none
        release_disk
        wait $!
}

@test "a binary that is overwritten while its bundle waits is there as it was, or is missing" {
        start_recording
        for name in missing old; do
                cp "$PTD_BUILD/tests/control/subject" app
                rm -f ready
                # The kernel lets a file be written that the loader maps.
                CGROUP=$CGROUP/target start_in_cgroup /lib64/ld-linux-x86-64.so.2 ./app work ready wait
                wait_until test -e ready
                [[ $name == missing ]] || ptctl snapshot
                snapshot_while_overwriting "$name"
                empty_cgroup "$CGROUP/target"
                rm app
        done

        assert_equal "$(find "$STORE/missing" -name app)" ''
        grep 'it was overwritten' "$STORE/missing/trace.json"
        cmp "$STORE"/old/modules/*/app "$PTD_BUILD/tests/control/subject"
}

@test "a log that is not read holds up nobody, and says later how much it dropped" {
        mkfifo log
        DAEMON_WRAPPER=(sh -c 'exec "$@" 2<>log' -)
        start_daemon --log-level debug
        perl -MIO::Socket::UNIX -e '
                $s = IO::Socket::UNIX->new(Type => SOCK_DGRAM, Peer => "$ENV{PTD_SOCKET}.trigger") or die;
                $s->send("$$ " . "x" x 250) for 1 .. 1500'
        ptctl status

        start_in_cgroup dd if=log of=read bs=4K
        wait_until grep -qE 'Dropped [0-9]+ messages' read
}

has_no_client() {
        ! grep -q " 03 .* $PTD_SOCKET\$" /proc/net/unix
}

# Leaves the daemon no free descriptor: its limit becomes the lowest number that is not in use.
exhaust_descriptors() {
        local limit=0

        wait_until has_no_client
        while [[ -L /proc/$DAEMON_PID/fd/$limit ]]; do
                limit=$((limit + 1))
        done
        prlimit --pid "$DAEMON_PID" --nofile="$limit:"
}

@test "with no descriptor left, clients are served in turn, and a silent one makes way" {
        local clients=()

        start_daemon
        exhaust_descriptors
        for i in {1..10}; do
                timeout 20 ptctl status >/dev/null 3>&- &
                clients+=($!)
        done
        for client in "${clients[@]}"; do
                wait "$client"
        done

        start_in_cgroup perl -MIO::Socket::UNIX -e \
                '$s = IO::Socket::UNIX->new($ENV{PTD_SOCKET}) or die; open F, ">ready"; sleep'
        wait_until test -e ready
        timeout 20 ptctl status
        prlimit --pid "$DAEMON_PID" --nofile=1000:
}

@test "with no descriptor left and none to be had, a client waits and the daemon does not spin" {
        local watcher

        start_daemon
        exhaust_descriptors
        ptctl watch 2>said 3>&- &
        watcher=$!
        wait_until test -s said

        ptctl status >answer 3>&- &
        assert_no_spinning
        [[ ! -s answer ]]
        kill "$watcher"
        wait $!
        prlimit --pid "$DAEMON_PID" --nofile=1000:
}

@test "a passed socket is served, and does not make the daemon spin once it is shut down" {
        DAEMON_WRAPPER=(perl -MIO::Socket::UNIX -MPOSIX -e '
                $^F = 100;
                $s = IO::Socket::UNIX->new(Local => $ENV{PTD_SOCKET}, Listen => 5) or die;
                dup2(fileno $s, 3);
                if (!fork) {
                        $parent = getppid;
                        select undef, undef, undef, 0.02 until -e "shut" or getppid != $parent;
                        shutdown $s, 2;
                        unlink "shut";
                        exit;
                }
                @ENV{"LISTEN_FDS", "LISTEN_PID"} = (1, $$);
                exec @ARGV' --)
        start_daemon
        touch shut
        wait_until test ! -e shut
        assert_no_spinning

        stop_daemon
        [[ -S $PTD_SOCKET ]]
}

@test "clients that shut down one side or send urgent data, in any state, do not make the daemon spin" {
        start_recording
        start_in_cgroup perl -MIO::Socket::UNIX -e '
                sub call { qq({"method":"io.ptd.Control.$_[0]","more":true}\0) }
                for $text ("", "{", "[\0", call("Watch"), call("Yield"), call("Watch") . call("Status")) {
                        for $how (0, 1, 2, "urgent") {
                                push @all, $s = IO::Socket::UNIX->new($ENV{PTD_SOCKET}) || die;
                                $s->send($text);
                                $how eq "urgent" ? send($s, "x", MSG_OOB | MSG_NOSIGNAL) : shutdown $s, $how;
                        }
                }
                open F, ">ready";
                sleep'
        wait_until test -e ready
        ptctl status
        assert_no_spinning
}

@test "a daemon whose cgroup, store and sockets are removed does not spin, and spares its successor's" {
        local first second

        start_recording --on crash
        fire 1
        wait_until grep -q summary "$STORE/last/.ptd-label.json"
        remove_cgroup "$CGROUP"
        # The daemon may be copying the dead process's binaries into the store.
        wait_until rm -r "$STORE"
        rm "$PTD_SOCKET" "$PTD_SOCKET.trigger"
        kill -HUP "$DAEMON_PID"
        assert_no_spinning

        first=$DAEMON_PID
        start_daemon
        second=$DAEMON_PID
        DAEMON_PID=$first
        stop_daemon
        DAEMON_PID=$second
        [[ -S $PTD_SOCKET && -S $PTD_SOCKET.trigger ]]
}

@test "a closed standard descriptor is not reused, and a log that nobody reads does no harm" {
        DAEMON_WRAPPER=(sh -c 'exec "$@" <&- >&- 2>&-' -)
        start_recording
        assert_equal "$(readlink "/proc/$DAEMON_PID"/fd/{0,1,2} | uniq)" /dev/null
        stop_daemon

        DAEMON_WRAPPER=(perl -e 'pipe R, W; open STDERR, ">&W"; exec @ARGV' --)
        start_daemon
        ptctl reload
        assert_no_spinning
}
