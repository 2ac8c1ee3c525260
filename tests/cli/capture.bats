#!/usr/bin/env bats
# What the daemon captures with the sampling source, and how it copes with targets that make that hard.
# shellcheck disable=SC2034,SC2154 # daemon.bash reads DAEMON_WRAPPER and sets pid.

load common
load daemon

STRAIN=$PTD_BUILD/tests/capture/strain

record() {
        ptctl start --source sample "$@"
}

start_strain() {
        rm -f ready
        start_in_cgroup "$STRAIN" "$@"
        wait_until test -e ready
}

# file_in BUNDLE PATH: the bundle's copy of a mapped file, or why it has none.
file_in() {
        described "$1" ".ptd.files[] | select(.systemPath == \"$2\") | .missing // \"$1/\\(.file)\""
}

pids_in() {
        described "$1" '[.processes[].pid] | sort'
}

# sampled_threads BUNDLE: how many there are.
sampled_threads() {
        ptctl info --json "$1" | jq '[.threads[] | select(.samples > 0)] | length'
}

# The status is a round trip, after which the daemon has read all records so far.
catch_up() {
        ptctl status >/dev/null
}

@test "the budget equals the rings that are mapped, and a refused start leaves none" {
        refuses 'would fit' record --cgroup "$CGROUP" --buffer-size 256M
        refuses 'power of two' record --cgroup "$CGROUP" --buffer-size 5000
        refuses 'no cgroup' record --cgroup "$CGROUP/none"
        refuses 'no thread' record --tid 5000000
        assert_equal "$(grep -c perf_event "/proc/$DAEMON_PID/maps")" 0

        record --cgroup "$CGROUP"
        assert_equal "$(daemon_status .budget.usedBytes)" "$(
                awk '/^[0-9a-f]+-/ { ring = /perf_event/ } ring && /^Size:/ { sum += $2 * 1024 } END { print sum }' \
                        "/proc/$DAEMON_PID/smaps"
        )"
        ptctl stop
        assert_nothing_is_recorded
        assert_equal "$(find "/proc/$DAEMON_PID/fd" -lname '*perf_event*' -o -lname '*inotify*')" ''
}

@test "processes are found in child cgroups, and when they are moved in" {
        local child moved

        CGROUP=$CGROUP/a/b start_in_cgroup sleep 100
        child=$pid
        sleep 100 3>&- &
        moved=$!
        wait_until has_left_bash "$moved"

        record --cgroup "$CGROUP"
        echo "$moved" >"$CGROUP_MOUNT$CGROUP/a/cgroup.procs"
        ptctl snapshot bundle
        assert_equal "$(pids_in bundle)" "$(jq --compact-output --null-input "[$child, $moved] | sort")"
        cmp "$(file_in bundle "$(realpath "$(command -v sleep)")")" "$(command -v sleep)"
}

@test "--pid samples every thread, --tid only its own, and one can be stopped" {
        local tids

        start_strain busy 2
        mapfile -t tids < <(find "/proc/$pid/task" -mindepth 1 -maxdepth 1 ! -name "$pid" -printf '%f\n')
        record --name all --pid "$pid"
        record --name two --tid "${tids[@]}"
        ptctl stop --name two --tid "${tids[0]}"
        let_run "$pid/task/${tids[0]}" 10
        let_run "$pid/task/${tids[1]}" 10
        ptctl snapshot all --name all
        ptctl snapshot one --name two

        assert_equal "$(sampled_threads all)" 2
        assert_equal "$(described one '[.processes[].threads[].tid]')" "[${tids[1]}]"
        assert_equal "$(sampled_threads one)" 1
}

@test "a cgroup that is removed keeps its history, and is recorded again when it returns" {
        local first

        mkdir "$CGROUP_MOUNT$CGROUP/unit"
        record --cgroup "$CGROUP/unit"
        CGROUP=$CGROUP/unit start_subject work ready
        first=$pid
        remove_cgroup "$CGROUP/unit"
        ptctl snapshot removed
        assert_equal "$(pids_in removed)" "[$first]"

        mkdir "$CGROUP_MOUNT$CGROUP/unit"
        catch_up
        CGROUP=$CGROUP/unit start_subject work ready
        ptctl snapshot back
        assert_equal "$(sampled_threads back)" 2
        assert_contains "$(described back '[.ptd.pauses[].cause]')" reopened
}

@test "a mapped file survives being swapped for a FIFO, and a truncated one is a named gap" {
        cp /bin/true swapped
        cp /bin/true truncated
        record --cgroup "$CGROUP"
        start_strain map swapped truncated
        catch_up
        rm swapped
        mkfifo swapped
        truncate --size=100 truncated

        ptctl snapshot bundle
        cmp "$(file_in bundle "$PWD/swapped")" /bin/true
        assert_contains "$(file_in bundle "$PWD/truncated")" 'changed in place'
}

@test "of a huge file only the loaded part is copied, and one that is no ELF file not at all" {
        cp /bin/true huge
        truncate --size=100G huge blank
        start_strain map huge blank
        record --cgroup "$CGROUP"

        ptctl snapshot bundle
        (($(stat --format=%s "$(file_in bundle "$PWD/huge")") <= $(stat --format=%s /bin/true)))
        assert_contains "$(file_in bundle "$PWD/blank")" 'no ELF file'
        ptctl verify bundle
}

@test "a binary that its DWARF makes huge keeps its symbols, and finds its lines where it came from" {
        printf 'static int local(void) { return 1; }\nint main(void) { return local(); }\n' >huge.c
        cc -g -Wl,--build-id -o huge huge.c
        address=$(nm huge | awk '$3 == "local" { print $1 }')
        truncate --size=2G huge
        start_strain map huge
        record --cgroup "$CGROUP"

        ptctl snapshot bundle
        copy=$(file_in bundle "$PWD/huge")
        (($(stat --format=%s "$copy") < 100000))
        assert_equal "$(nm "$copy")" "$(nm huge)"
        assert_equal "$(readelf --all "$copy" 2>&1 >/dev/null)" ''
        assert_equal "$("$PTD_BUILD/tests/control/describe-code" "$copy" <<<"$address" | cut -f2,4)" $'local\t??:0'
        assert_equal "$("$PTD_BUILD/tests/control/describe-code" "$copy" "$PWD/huge" <<<"$address" | cut -f2,4)" \
                $'local\t'"$PWD/huge.c:1"
}

@test "a fork storm leaves the daemon's memory and descriptors bounded" {
        record --cgroup "$CGROUP"
        in_cgroup "$STRAIN" fork 3000
        ptctl snapshot bundle

        (($(described bundle '.processes | map(select(.modules != [])) | length') <= 2048))
        (($(find "/proc/$DAEMON_PID/fd" -lname '/*' | wc --lines) < 50))
        assert_equal "$(daemon_status '.recordings[0].processes')" 0
}

@test "lost records are reported, and a rescan finds what they would have told" {
        cp /bin/true unseen
        record --cgroup "$CGROUP" --buffer-size 4K
        kill -STOP "$DAEMON_PID"
        in_cgroup taskset --cpu-list 0 "$STRAIN" fork 500
        rm -f ready
        start_in_cgroup taskset --cpu-list 0 "$STRAIN" map unseen
        wait_until test -e ready
        kill -CONT "$DAEMON_PID"

        wait_until grep -q 'records about them were lost' "$DAEMON_LOG"
        in_cgroup taskset --cpu-list 0 true
        ptctl snapshot bundle
        cmp "$(file_in bundle "$PWD/unseen")" /bin/true
        assert_contains "$(described bundle '[.ptd.pauses[].cause]')" 'were lost'
        (($(described bundle .ptd.recording.lostRecords) > 0))
}

@test "10,000 threads are all listed" {
        record --cgroup "$CGROUP"
        start_strain idle 10000
        ptctl snapshot bundle
        (($(described bundle ".processes[] | select(.pid == $pid) | .threads | length") > 10000))
}

@test "when descriptors run short, files become named gaps and snapshots still work" {
        # Files get what the daemon and its events leave of one half.
        local limit=$((128 + 32 * $(nproc --all))) i

        stop_daemon
        DAEMON_WRAPPER=(prlimit "--nofile=$limit:$limit")
        start_daemon
        for ((i = 0; i < limit; i++)); do
                cp /bin/true "file$i"
        done
        start_strain idle "$limit"
        refuses 'out of file descriptors' record --pid "$pid"
        assert_nothing_is_recorded

        record --cgroup "$CGROUP"
        start_strain map file*
        ptctl snapshot bundle
        # Which files are kept depends on the order in which the CPUs' records are read.
        cmp "bundle/$(described bundle \
                '[.ptd.files[] | select(.missing == null and (.systemPath // "" | test("/file[0-9]+$")))][0].file')" /bin/true
        assert_contains "$(described bundle '[.ptd.files[].missing] | unique')" 'out of file descriptors'
}

@test "a daemon in a pid namespace names no process that it cannot see" {
        local inner

        stop_daemon
        start_strain busy 1
        unshare --pid --mount-proc --kill-child=TERM "${DAEMON_COMMAND[@]}" </dev/null &>>"$DAEMON_LOG" 3>&- &
        wait_until ptctl status
        inner=$(pgrep --parent $!)

        record --cgroup "$CGROUP"
        in_cgroup true
        ptctl snapshot bundle
        kill "$inner"
        assert_equal "$(pids_in bundle)" '[]'
}

@test "a busy target that maps nothing does not wake the daemon" {
        start_strain busy 2
        record --cgroup "$CGROUP" --buffer-size 4K
        wait_until daemon_status_is '[.recordings[0].buffers[] | select(.kind == "samples").wrapped] | any' true
        wait_until stays_asleep 1 "/proc/$DAEMON_PID/status"
}

@test "another program that runs a breakpoint's address is not slowed to a crawl" {
        ptctl doctor --json | jq --exit-status '.checks[] | select(.name == "function-trigger").state == "ok"' ||
                skip 'this machine has no hardware breakpoints'
        objcopy --remove-section .note.gnu.build-id "$STRAIN" neighbour
        start_in_cgroup setarch --addr-no-randomize "$STRAIN" idle 0
        wait_until test -e ready
        record --cgroup "$CGROUP" --on "function:hot_function@$STRAIN"

        # A trap for each call would take minutes.
        in_cgroup prlimit --cpu=10 setarch --addr-no-randomize ./neighbour call 100000000
        [[ ! -e $STORE/last ]]
        wait_until function_fires
}

function_fires() {
        in_cgroup setarch --addr-no-randomize "$STRAIN" call 1
        [[ -e $STORE/last ]]
}

# Sets $server, and starts a process that maps the files a, b and c from it, and a local one.
map_from_fuse() {
        [[ -w /dev/fuse ]] || skip 'this machine has no FUSE'
        mkdir mount
        cp /bin/true local
        CGROUP=$CGROUP/server start_in_cgroup "$PTD_BUILD/tests/capture/serve-fuse" mount /bin/true
        server=$pid
        wait_until test -e "/proc/$server/cwd/mount/a"
        CGROUP=$CGROUP/user start_strain map "/proc/$server/cwd/mount/"{a,b,c} local
}

# assert_fuse_files_are_gaps CAUSE
assert_fuse_files_are_gaps() {
        local name

        timeout 30 ptctl snapshot hung
        for name in a b c; do
                assert_contains "$(file_in hung "$PWD/mount/$name")" "$1"
        done
        cmp "$(file_in hung "$PWD/local")" /bin/true
        ptctl verify hung
}

holds_no_fuse_file() {
        [[ -z $(find "/proc/$DAEMON_PID/fd" -lname '*/mount/*') ]]
}

@test "files on a mount that hangs before they are opened are gaps, and cost one thread" {
        local threads

        map_from_fuse
        record --name first --pid $$
        threads=$(ps --format=nlwp= "$DAEMON_PID")
        ptctl stop
        kill -STOP "$server"
        timeout 30 ptctl start --source sample --cgroup "$CGROUP/user"
        assert_fuse_files_are_gaps 'did not answer'
        (($(ps --format=nlwp= "$DAEMON_PID") <= threads + 2))
        kill -KILL "$server"
}

@test "a mount that hangs after its files were opened holds up neither a snapshot nor a stop" {
        map_from_fuse
        record --cgroup "$CGROUP/user"
        ptctl snapshot healthy
        cmp "$(file_in healthy "$PWD/mount/b")" /bin/true

        kill -STOP "$server"
        assert_fuse_files_are_gaps 'did not answer'
        timeout 30 ptctl stop
        assert_nothing_is_recorded
        kill -CONT "$server"
        wait_until holds_no_fuse_file
}

@test "a mount that hangs while its files are copied does not hold up the writer" {
        map_from_fuse
        record --cgroup "$CGROUP/user"
        touch hang-reads
        # Opening them anew empties their page cache.
        for name in a b c; do
                : <"/proc/$server/cwd/mount/$name"
        done
        assert_fuse_files_are_gaps unreadable
        kill -KILL "$server"
}

@test "a process whose exit takes long is not taken for a new one" {
        map_from_fuse
        record --cgroup "$CGROUP/user"
        CGROUP=$CGROUP/user start_in_cgroup sh -c "exec sleep 600 </proc/$server/cwd/mount/d"
        wait_until grep -qx sleep "/proc/$pid/comm"
        kill -STOP "$server"
        # Closing that file now hangs.
        kill -KILL "$pid"
        wait_until grep -q 'request_wait_answer\|fuse' "/proc/$pid/wchan"

        ptctl snapshot during
        kill -CONT "$server"
        assert_equal "$(described during ".ptd.processes[] | select(.pid == $pid) | .execsNs | length")" 2
}
