#!/usr/bin/env bats
# Slow calls, hangs and whole stacks, with the sampling source.
# shellcheck disable=SC2034,SC2154 # The variables are shared with tests/waits.bash.

load common
load daemon
load ../waits

setup_file() {
        export PROGRAMS=$BATS_FILE_TMPDIR
        for program in requests hangs; do
                gcc -D_GNU_SOURCE -O2 -g -pthread "$PTD_SOURCE/tests/guest/programs/$program.c" -o "$PROGRAMS/$program"
        done
        g++ -O2 -g "$PTD_SOURCE/tests/cli/analysis/exits.cc" -o "$PROGRAMS/exits"
}

setup() {
        prepare_daemon
        start_daemon
        START_OPTIONS=(--source sample)
        V1_GROUP=
}

teardown() {
        clean_up_daemon
        [[ -z $V1_GROUP ]] || wait_until rmdir "$V1_GROUP"
}

# join_v1_group CONTROLLER: moves the process to a new cgroup of version 1, which is $V1_GROUP.
join_v1_group() {
        local mount

        mount=$(findmnt --noheadings --types cgroup --options "$1" --output TARGET) ||
                skip "this machine gives the test no $1 controller"
        V1_GROUP=$mount$(sed -n "s/^[0-9]*:$1\(,[a-z]*\)\?://p" /proc/self/cgroup)/ptd-test-$BASHPID
        mkdir "$V1_GROUP"
        echo "$pid" >"$V1_GROUP/cgroup.procs"
}

# limit_cpu: gives the process 5 ms in every 100.
limit_cpu() {
        if [[ -e $CGROUP_MOUNT$CGROUP/cpu.max ]]; then
                echo '5000 100000' >"$CGROUP_MOUNT$CGROUP/cpu.max"
                return
        fi
        join_v1_group cpu
        echo 5000 >"$V1_GROUP/cpu.cfs_quota_us"
}

@test "a lock convoy names the thread that held the lock, in every verb" {
        assert_lock_convoy_is_named
        assert_equal "$(jq '.slowCall | .returned and .calls > 9000 and .medianNs < 100e6 and .durationNs > 400e6' answer)" true
        assert_equal "$(jq --compact-output '.thread | [.stack[0].function, .stackWhole]' answer)" '["serve",true]'
        # The others were woken just then, and may have gone on to their pause before their state was read.
        assert_equal "$(jq '[.otherThreads[].wait | select(.waitingFor == "sleep")] | length' answer)" 0

        assert_equal "$(ptctl summary --json last | jq --compact-output '.stack[:2]')" '["handle_request","serve"]'

        run -0 ptctl calls last --min-duration 400ms
        assert_matches "$output" 'cache_get.*\[off the CPU: blocked in futex, woken by thread [0-9]+'
        run -0 ptctl profile last
        assert_contains "$output" 'waiting for a lock in cache_get'
        assert_matches "$output" 'sleeping in read_settings +woken by a timer'
        run -0 ptctl calls last --slowest cache_get
        assert_contains "$output" "which thread $pid held while in reload_config"
}

@test "a rare expensive branch is named" {
        assert_expensive_branch_is_named
}

@test "the path begins in the call, though its functions are among the callers too" {
        serve_timed 400ms handle_request requests script
        await_slow_call
        assert_equal "$(jq --compact-output .slowCall.hotPath answer)" '["rebuild_index","interpret"]'
}

@test "time in a system call is put down to that call and its caller" {
        serve_timed 400ms handle_request requests kernel
        await_slow_call
        assert_contains "$sentence" 'running in make_keys, mostly in the kernel, for getrandom'
        assert_equal "$(jq --compact-output '.slowCall | [.hotSystemCall, .kernelNs > 400e6]' answer)" '["getrandom",true]'
        assert_equal "$(jq '.thread.loop' answer)" null
}

@test "time in page faults is put down to the code that caused them" {
        serve_timed 400ms handle_request requests faults
        await_slow_call
        assert_contains "$sentence" 'running in load_table, mostly in the kernel, for page faults'
}

@test "a slow disk write is named" {
        [[ $(findmnt --noheadings --output SOURCE --target .) == /dev/* ]] || skip 'this machine has no disk under TMPDIR'
        assert_disk_is_named
}

@test "CPU throttling is named" {
        serve_timed 400ms handle_request requests throttle
        limit_cpu
        assert_throttling_was_named
}

@test "a call that never returns fires, and its wait lasts until the event" {
        serve_timed 300ms handle_request requests hang 1
        await_slow_call
        assert_matches "$sentence" '^handle_request had not returned after .* of it blocked in pause, called by call_partner'
        assert_equal "$(ptctl profile last --json | jq '.functions[] | select(.function == "call_partner") | .total.offCpuNs > 3e8')" true
}

# Starts a call that sleeps for a second, which is not slow.
start_sleeping_call() {
        mkfifo go
        start_in_cgroup /usr/bin/python3 -c 'import ctypes, time
open("go").read(); ctypes.pythonapi.PyRun_SimpleString(b"import time; time.sleep(1)"); time.sleep(1000)'
        wait_until grep --quiet _ctypes "/proc/$pid/maps"
        ptctl start --cgroup "$CGROUP" --source sample --on slow:1500ms:PyRun_SimpleString
        wait_until is_armed
        : >go
        wait_until grep --quiet nanosleep "/proc/$pid/wchan"
}

freeze() {
        echo "$1" >"$CGROUP_MOUNT$CGROUP/cgroup.freeze"
}

# The main thread sleeps only while it holds the lock, and all four servers soon wait for that.
waits_for_held_lock() {
        grep --quiet nanosleep "/proc/$pid/wchan" && (($(grep --files-with-matches futex "/proc/$pid/task"/*/wchan | wc -l) == 4))
}

STOPPED="of it stopped by a signal, a debugger or its cgroup's freezer"

@test "a call that SIGSTOP held up is not put down to its system call" {
        start_sleeping_call
        kill -STOP "$pid"
        sleep 2
        kill -CONT "$pid"
        await_slow_call
        assert_contains "$sentence" "$STOPPED, until woken by process $BASHPID"
        assert_equal "$(jq --compact-output '.slowCall.shares[0] | [.waitingFor, .systemCall]' answer)" '["stopped",null]'
}

@test "nor is a call in a cgroup that was frozen for a while" {
        start_sleeping_call
        freeze 1
        sleep 2
        freeze 0
        await_slow_call
        assert_contains "$sentence" "$STOPPED"
}

@test "nor is a call in a cgroup that is still frozen" {
        start_sleeping_call
        freeze 1
        await_slow_call
        freeze 0
        assert_matches "$sentence" "^PyRun_SimpleString had not returned .* $STOPPED"
}

@test "a sleep that the freezer of cgroup v1 prolonged is said to end with the thaw" {
        start_sleeping_call
        join_v1_group freezer
        echo FROZEN >"$V1_GROUP/freezer.state"
        sleep 2
        echo THAWED >"$V1_GROUP/freezer.state"
        await_slow_call
        assert_contains "$sentence" 'until woken by the thaw of its frozen cgroup or host'
        assert_equal "$(jq --raw-output '.slowCall.shares[0].wokenBy.kind' answer)" thaw
}

@test "a thread that was stopped while it waited for a lock is held by no other thread" {
        start_in_cgroup "$PROGRAMS/requests" lock
        ptctl start --cgroup "$CGROUP" --source sample
        touch go
        wait_until waits_for_held_lock
        freeze 1
        wait_until grep --quiet 'frozen 1' "$CGROUP_MOUNT$CGROUP/cgroup.events"
        ptctl snapshot b
        freeze 0
        assert_equal "$(ptctl why b --json | jq --compact-output '[.. | objects | select(.waitingFor and .ended == false) |
                [.waitingFor, .lockOwner]] | unique')" '[["stopped",null]]'
}

@test "a slow trigger of ptd.conf waits for its program, and why names the file that a call hangs on" {
        stop_daemon
        printf '[recording web]\r\ncgroup = %s\r\nsource = sample\r\nOn = Slow:200MS:PyRun_SimpleString\r\n' "$CGROUP" >ptd.conf
        start_daemon --config ptd.conf
        mkfifo go log
        start_in_cgroup /usr/bin/python3 -c 'import ctypes
open("go").read(); ctypes.pythonapi.PyRun_SimpleString(b"open(\"log\", \"r+b\", 0).read(1)")'
        wait_until is_armed
        : >go
        await_slow_call
        assert_matches "$sentence" "^PyRun_SimpleString had not returned .* blocked in read on $PWD/log, called by"
}

@test "a tail call counts as part of the call" {
        serve_timed 500ms serve exits tail
        await_slow_call
        assert_equal "$(jq '.slowCall | .returned and .durationNs >= 1.2e9' answer)" true
}

@test "a recursion is timed from its outermost call" {
        serve_timed 500ms serve exits recursion
        await_slow_call
        assert_equal "$(jq '.slowCall | .returned and .durationNs >= 1.2e9 and .calls <= 21' answer)" true
}

@test "calls that an exception or longjmp leaves are not slow, and the program comes to no harm" {
        for how in throw longjmp; do
                serve_timed 500ms serve exits "$how"
                wait_until test -e 'done'
                assert_equal "$(daemon_status '[.recordings[0].triggers[].fired] | add')" 0
                ptctl stop
                kill "$pid"
                rm go 'done'
        done
}

@test "a goroutine is timed while its stack moves" {
        command -v go || skip 'go is missing'
        GOCACHE=${XDG_CACHE_HOME:-$HOME/.cache}/go-build go build -o "$PROGRAMS/slow" "$PTD_SOURCE/tests/cli/analysis/slow.go"
        serve_timed 600ms main.handle slow
        await_slow_call
        assert_equal "$(jq '.slowCall | .returned and .durationNs >= 1.2e9 and .calls <= 51 and .shares == []' answer)" true
}

@test "a function that is too hot is disarmed, and status says why" {
        serve_timed 10s serve exits hot
        wait_until daemon_status_is '.recordings[0].breakpoints' 0
        assert_contains "$(ptctl status)" 'serve is too hot to time'
}

@test "fast calls never wake the daemon, and the service outlives it" {
        serve_timed 100s handle_request requests none
        let_run "$pid" 10
        wait_until stays_asleep 1 "/proc/$DAEMON_PID/task"/*/status
        assert_equal "$(daemon_status '.recordings[0].breakpoints')" 2
        kill_daemon
        let_run "$pid" 2
}

@test "a deadlock from before the recording is named, and 500 idle workers take three lines" {
        start_hung two
        ptctl start --cgroup "$CGROUP" --source sample
        sleep 0.5
        ptctl snapshot bundle
        assert_deadlock bundle "$(tid_named debit)" "$(tid_named credit)"

        run -0 ptctl why bundle
        assert_matches "$output" "Deadlock: thread [0-9]+ waits in debit at hangs.c:[0-9]+ for a lock that thread $(tid_named credit) holds"
        assert_contains "$output" 'blocked for at least'
        assert_contains "$output" 'and 499 more with this stack'
        ((${#lines[@]} < 25))
        assert_equal "$(ptctl profile bundle --json | jq '.functions[] | select(.function == "debit") | .total.offCpuNs >= 5e8')" true
        assert_contains "$(ptctl calls bundle --tid "$(tid_named debit)")" "held by thread $(tid_named credit) in credit, not ended]"
}

@test "a thread that waits for itself is a deadlock, and a queue is none" {
        ptctl start --cgroup "$CGROUP" --source sample
        start_hung queue
        ptctl snapshot queue
        assert_equal "$(why queue .finding)" blocked
        assert_equal "$(why queue '[.thread, .otherThreads[]][] | select(.name == "queued").wait | [.waitingFor, .lockOwner]')" "[\"lock\",$pid]"

        rm ready
        start_hung self
        ptctl snapshot self
        assert_matches "$(why self .explanation)" '^Deadlock: thread [0-9]+ waits in relock .* for a lock that it holds itself.$'
}

@test "a deadlock from before the recording is named when a signal ends it" {
        local cpu round

        # On one CPU the daemon often goes first, so that the history ends before the other thread is killed.
        cpu=$(taskset --cpu-list --pid $$ | grep -o '[0-9]*$')
        taskset --all-tasks --cpu-list --pid "$cpu" "$DAEMON_PID"
        for round in {1..5}; do
                start_hung self
                taskset --all-tasks --cpu-list --pid "$cpu" "$pid"
                ptctl start --cgroup "$CGROUP" --source sample --on crash --name "round$round"
                kill -ABRT "$pid"
                wait_until test -e "$STORE/last"
                assert_matches "$(why last .explanation)" '^Deadlock: thread [0-9]+ waits in relock '
                ptctl stop
                ptctl rm last
                rm ready
        done
}

@test "a cycle may lead through pthread_join" {
        ptctl start --cgroup "$CGROUP" --source sample
        start_hung join
        ptctl snapshot bundle
        assert_equal "$(why bundle '[.finding, (.cycle | map([.tid, .waitsFor]))]')" \
                "[\"deadlock\",[[$pid,$(tid_named queued)],[$(tid_named queued),$pid]]]"
        assert_contains "$(why bundle .explanation)" "for thread $(tid_named queued) to end"
}

# hang_python BUNDLE TIMEOUT: two threads take Python's locks, which note no owner, in opposite orders.
hang_python() {
        start_in_cgroup /usr/bin/python3 -c 'import sys, threading
locks, both = [threading.Lock(), threading.Lock()], threading.Barrier(2, lambda: open("ready", "w"))
def take(first, second):
    first.acquire(); both.wait(); second.acquire(timeout=int(sys.argv[1]))
for order in locks, locks[::-1]: threading.Thread(target=take, args=order).start()' "$2"
        wait_until rm ready
        wait_until all_threads_sleep
        ptctl snapshot "$1"
        kill -KILL "$pid"
        wait "$pid" || true
}

@test "a process of which all threads wait for each other is deadlocked, unless one has a timeout" {
        ptctl start --cgroup "$CGROUP" --source sample
        hang_python timed 1000
        assert_equal "$(why timed .finding)" blocked
        hang_python endless -1
        assert_equal "$(why endless '[.finding, (.cycle | map(has("waitsFor")))]')" '["deadlock",[false,false,false]]'
}

# assert_whole_stacks COMMAND...: 95% of the samples of a program that runs until it is killed reach its start.
assert_whole_stacks() {
        start_in_cgroup "$@"
        ptctl start --cgroup "$CGROUP" --source sample
        let_run "$pid" 40
        ptctl snapshot "$pid"
        ptctl stop
        kill "$pid"
        ptctl profile "$pid" --json | jq --exit-status '.total.samples as $all | $all > 100 and
                (.functions[] | select(.function == "__libc_start_main") | .total.samples) >= 0.95 * $all'
}

@test "samples of programs without frame pointers have whole stacks" {
        # shellcheck disable=SC2016 # They are perl's variables.
        assert_whole_stacks /usr/bin/perl -e 'while (1) { $h{$i++ % 5000} = join ",", sort map { $_ * $i } 1..3 }'
        assert_whole_stacks /usr/bin/python3 -c 'import json
while True: json.loads(json.dumps(list(range(3000))))'
}

@test "samples of a stripped Go program skip no caller, and reach the goroutine's start" {
        GOCACHE=${XDG_CACHE_HOME:-$HOME/.cache}/go-build go build -ldflags='-s -w' "$PTD_SOURCE/tests/cli/analysis/leaf.go"
        start_in_cgroup ./leaf
        ptctl start --cgroup "$CGROUP" --source sample
        let_run "$pid" 60
        ptctl snapshot b
        # A few fall into a signal handler, or into the change of stacks.
        ptctl export b --format folded -o - | awk '
                /;main.leaf / { leaf += $NF }
                /;runtime.goexit;runtime.main;main.main;main.middle;main.leaf / { whole += $NF }
                /;runtime.systemstack;/ { switched += $NF }
                /^[^;]*;runtime.systemstack;/ { cut += $NF }
                END { print leaf, whole, switched, cut; exit !(whole > 50 && whole > 0.95 * leaf && cut <= 2 + switched / 4) }'
}

@test "a long system call is no loop, and its samples have no address of the kernel" {
        start_in_cgroup dd if=/dev/urandom of=/dev/null bs=64M
        ptctl start --cgroup "$CGROUP" --source sample
        let_run "$pid" 40
        ptctl snapshot b
        assert_matches "$(ptctl why b --json | jq --raw-output .finding)" '^(running|preempted)$'
        ptctl profile b --json | jq --exit-status '.total.samples as $all | $all > 100 and
                (.functions[0] | (.function | test("^_*(libc_)?read$")) and .self.samples >= 0.9 * $all)'
        assert_equal "$(cat b/cpus/*.samples | od -An -v -w8 -tx8 | grep --count '^ ffffffff[89a-e]')" 0
}

@test "a service that blocks between any two samples has its CPU time where the samples are" {
        start_in_cgroup /usr/bin/python3 -c 'import time
while True: time.sleep(0.00005); sum(range(5000))'
        ptctl start --cgroup "$CGROUP" --source sample
        let_run "$pid" 40
        ptctl snapshot b
        ptctl profile b --json | jq --exit-status '.total.samples > 100 and
                all(.total, (.functions[] | .self, .total); .timeNs - .offCpuNs == .samples * 1e6)'
}
