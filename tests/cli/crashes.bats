#!/usr/bin/env bats
# Which moment --on crash takes for the crash, and the threads' states that it keeps.
# shellcheck disable=SC2154,SC2030,SC2031 # start_in_cgroup sets pid, and each test its own LAST.

load common
load daemon
load ../crashes

setup() {
        prepare_daemon
        start_daemon
        CRASHER=$PTD_BUILD/tests/control/crasher
        ulimit -Sc 0
        record_crashes --trigger-interval 0
}

# crash COMMAND...: runs it to its end, and waits for its bundle, which is $LAST.
crash() {
        in_cgroup "$@" || true
        wait_for_bundle
}

last_is_of() {
        [[ -e $STORE/last && $(event "$STORE/last" .pid) == "$1" ]]
}

wait_for_bundle() {
        wait_until last_is_of "$pid"
        LAST=$(realpath "$STORE/last")
}

start_crasher() {
        rm -f ready
        start_in_cgroup "$CRASHER" "$@"
        wait_until test -e ready
}

faulted_in() {
        function_at "$LAST" "$CRASHER" "$(event "$LAST" .address)"
}

# stack_of FILTER: the functions on the stack of the thread that jq picks from why's report.
stack_of() {
        ptctl why --json "$LAST" | jq --raw-output "$1 | [.stack[].function] | join(\" \")"
}

@test "the event is the fault, however its handler ends the process" {
        local handler death

        while read -r handler death; do
                crash "$CRASHER" "$handler" fault
                assert_equal "$handler $(faulted_in)" "$handler read_quota"
                assert_equal "$(event "$LAST" '[.kind, .signal, .signalCode, .faultAddress]')" \
                        '["crash",11,1,"0x0000000000001230"]'
                assert_equal "$(event "$LAST" '.death | [.signal, .status]')" "$death"
                event "$LAST" '(.timeNs | tonumber) < (.death.timeNs | tonumber)' | grep -x true
        done <<-END
		raise-again [11,null]
		raise-at-once [11,null]
		fault-again [11,null]
		kill-process [11,null]
		give-up [6,null]
		leave [null,139]
		fault-in-handler [11,null]
		fault-far-below [11,null]
	END
}

@test "a handler may pass its signal on to another thread" {
        crash "$CRASHER" kill-process fault-elsewhere
        assert_equal "$(faulted_in)" read_quota
        assert_equal "$(event "$LAST" '.tid != .pid')" true
}

@test "faults that a program recovers from give no bundle, and are not blamed for its crash" {
        in_cgroup "$CRASHER" survive
        run -3 in_cgroup "$CRASHER" survive exit

        crash "$CRASHER" survive abort
        assert_equal "$(event "$LAST" '[.signal, .signalSent, .sender.pid == .pid]')" '[6,true,true]'
        assert_contains "$(ptctl status)" 'on crash: 1 fired'

        # At the instruction that it has recovered from a thousand times.
        crash "$CRASHER" survive give-up fault
        assert_equal "$(faulted_in) $(event "$LAST" .signal)" 'read_quota 11'
}

@test "a signal from another process has its sender, with a handler or without" {
        local handler

        for handler in threads raise-again; do
                start_crasher "$handler" ready
                kill -BUS "$pid"
                wait_for_bundle
                assert_equal "$(event "$LAST" '[.signal, .signalSent, .sender.pid, .hasFaultAddress]')" \
                        "[7,true,$BASHPID,null]"
        done
}

# signal_reader SIGNAL HANDLER: ends a program that waits in a system call.
signal_reader() {
        start_crasher "$2" ready read
        kill -USR1 "$pid"
        wait_until waits_in "$pid" read
        kill "-$1" "$pid"
        wait "$pid" || true
}

@test "a signal is the event also where its handler would restart a system call" {
        local handler

        for handler in leave raise-again; do
                signal_reader BUS "$handler"
                wait_for_bundle
                assert_equal "$handler $(event "$LAST" '[.signal, .handled, .sender.pid]')" "$handler [7,true,$BASHPID]"
        done
}

@test "SIGQUIT is a crash only if the process dies of a signal" {
        signal_reader QUIT leave

        signal_reader QUIT raise-again
        wait_for_bundle
        assert_equal "$(event "$LAST" '[.signal, .sender.pid]')" "[3,$BASHPID]"

        signal_reader QUIT fault-in-handler
        wait_for_bundle
        assert_equal "$(faulted_in) $(event "$LAST" .signal)" 'fault_in_handler 11'
        assert_contains "$(ptctl status)" 'on crash: 2 fired'
}

# abort_script STATEMENT: sends SIGABRT to a Python program whose handler does that.
abort_script() {
        rm -f handled
        start_in_cgroup /usr/bin/python3 -c "import os, signal, sys
def on_abort(*_): open('handled', 'w'); $1
signal.signal(signal.SIGABRT, on_abort)
while True: signal.pause()"
        wait_until waits_in "$pid" pause
        kill -ABRT "$pid"
        wait_until test -e handled
}

@test "a SIGABRT that an interpreter only notes is the event if the process then ends" {
        abort_script 'sys.exit(0)'
        wait_for_bundle
        assert_equal "$(event "$LAST" '[.signal, .sender.pid, .death.exited]')" "[6,$BASHPID,true]"
        assert_contains "$(ptctl why "$LAST")" 'The thread was in pause'

        abort_script pass
        kill -KILL "$pid"
        wait_for_bundle
        assert_equal "$(event "$LAST" '[.signal, .sender.pid, .death.signal]')" "[6,$BASHPID,9]"

        abort_script 'signal.raise_signal(signal.SIGSEGV)'
        wait_for_bundle
        assert_equal "$(event "$LAST" '[.signal, .sender.pid]')" "[11,$pid]"
}

@test "Go gives up at a SIGQUIT, which is no panic" {
        command -v go || skip 'go is missing'
        GOCACHE=${XDG_CACHE_HOME:-$HOME/.cache}/go-build go build "$PTD_SOURCE/tests/services/programs/ledger.go"
        mkfifo gate
        start_in_cgroup ./ledger map 2>log
        wait_until test -e ready
        kill -QUIT "$pid"
        wait_for_bundle
        assert_equal "$(event "$LAST" '[.signal, .sender.pid, .panic, .death.status]')" "[3,$BASHPID,null,2]"
        assert_equal "$(ptctl why --json "$LAST" | jq -r .finding)" signalled
}

@test "a stack leads through a handler whose way back has no unwind table" {
        crash "$CRASHER" bare-handler
        assert_contains "$(stack_of .thread)" 'raise fault_in_bare_handler run main'
}

@test "a parent that ends by its child's signal has not crashed" {
        run -139 in_cgroup timeout 100 timeout 100 "$CRASHER" fault
        run -134 in_cgroup timeout 100 timeout 100 "$CRASHER" abort
        crash "$CRASHER" fault
        assert_contains "$(ptctl status)" 'on crash: 3 fired'
}

@test "a parent that crashes as its child did has a bundle of its own" {
        crash "$CRASHER" twin abort
        crash "$CRASHER" twin raise-again fault
        wait_until daemon_status_is '.recordings[0].snapshots' 4
}

@test "crashes that the daemon hears of together are saved in the order in which they happened" {
        local pids=()

        kill -STOP "$DAEMON_PID"
        for _ in 1 2 3 4; do
                in_cgroup "$CRASHER" fault || pids+=("$pid")
        done
        kill -CONT "$DAEMON_PID"
        wait_until daemon_status_is '.recordings[0].snapshots' 4
        assert_equal "$(for bundle in "$STORE"/*-crash-*; do event "$bundle" .pid; done | xargs)" "${pids[*]}"
        last_is_of "$pid"
}

@test "each of four workers that crash together has its own place" {
        in_cgroup "$CRASHER" raise-again workers fault
        wait_until daemon_status_is '.recordings[0].snapshots' 4
        for LAST in "$STORE"/*-crash-*; do
                assert_equal "$(faulted_in)" read_quota
        done
}

assert_waits() {
        assert_equal "$(thread_state "$LAST" locker '[.syscall, .lockOwner, .futex != null]')" "[202,$pid,true]"
        assert_equal "$(thread_state "$LAST" reader '[.blocked, .inSyscall, .syscall // 0]')" '[true,true,0]'
        assert_equal "$(thread_state "$LAST" spinner '[.timeNs != null, .blocked]')" '[true,null]'
}

@test "every thread has a state at a crash, with what it waits for" {
        crash "$CRASHER" threads fault
        assert_waits
}

@test "and in a snapshot on request, during which the program is not stopped" {
        start_crasher threads ready
        ptctl snapshot asked
        LAST=asked
        assert_waits
        assert_contains "$(thread_state "$LAST" reader .waitsOn)" 'pipe:['
        kill -USR1 "$pid"
        wait "$pid"
}

@test "a thread that is found awake after the history has ended did not wait where it was found" {
        local reader='.otherThreads[] | select(.name == "reader").description'

        start_crasher threads ready
        ptctl snapshot asked
        assert_contains "$(ptctl why asked --json | jq -r "$reader")" 's in read, called by'
        jq '(.ptd.processes[].threads[] | select(.name == "reader").state) |= del(.blocked, .inSyscall)' \
                asked/trace.json >edited.json
        mv edited.json asked/trace.json
        assert_contains "$(ptctl why asked --json | jq -r "$reader")" '; at +'
}

@test "at an earlier moment a thread is where it waited then, and later threads have not started" {
        local before

        start_crasher ready ready threads read
        # The kernel keeps a stack only once the daemon has told it where the code is.
        ptctl snapshot settled
        rm ready
        kill -USR1 "$pid"
        wait_until test -e ready
        wait_until stays_asleep 0.1 "/proc/$pid/status"
        kill -USR1 "$pid"
        wait_until waits_in "$pid" read
        ptctl snapshot asked
        before=$(described asked '.ptd.processes[].threads[] | select(.name == "locker").startNs')
        ptctl why asked --json --tid "$pid" --until "$((before - 20000000))" >answer

        assert_contains "$(jq -r .explanation answer)" 's in sigwait, called by ready '
        assert_equal "$(jq -c '[.otherThreads[] | [.state, (.stack | length)]] | unique' answer)" '[["unstarted",0]]'
        assert_equal "$(jq -r '.otherThreads[] | select(.name == "locker").description' answer)" 'started 20.0 ms later'
}

@test "during a pause, only a thread that is found in the same wait afterwards is known to have waited" {
        local from

        start_crasher threads ready
        ptctl pause
        sleep 0.05
        ptctl resume
        ptctl snapshot asked
        from=$(described asked '.ptd.pauses[0].fromNs')
        ptctl why asked --json --tid "$pid" --until "$((from + 20000000))" >answer
        assert_equal "$(jq -c '[.otherThreads[] | [.name, .state]] | sort' answer)" \
                '[["locker","blocked"],["reader","blocked"],["spinner","unseen"]]'
}

@test "a gap during a wait has the time of the pause, not of the last sample" {
        local said

        start_crasher threads ready
        sleep 0.1
        kill -STOP "$pid"
        sleep 0.3
        ptctl pause
        ptctl resume
        kill -CONT "$pid"
        sleep 0.1
        ptctl snapshot asked
        said=$(ptctl why asked | sed -n 's/^The history has a gap at -\([0-9]*\) ms.*/\1/p')
        assert_equal "$(described asked ".ptd | (.recording.endNs | tonumber) - (.pauses[0].fromNs | tonumber)
                | . / 1e6 - $said | fabs < 5")" true
}

@test "no secret from the stack, the registers or the environment is in a bundle" {
        SECRET=$PLANTED crash prlimit --core=unlimited "$CRASHER" threads raise-again secret fault
        assert_keeps_secret "$LAST"
        # It was there to be found.
        [[ $(</proc/sys/kernel/core_pattern) != core* ]] || (($(grep --text --only-matching "$PLANTED" core* | wc -l) > 200))

        # Samples and a function trigger take stacks too.
        SECRET=$PLANTED start_crasher secret threads ready
        ptctl start --name watch --cgroup "$CGROUP" --source sample --on function:refuse_to_start
        let_run "$pid" 5
        ptctl snapshot --name watch asked
        assert_keeps_secret asked
        kill "$pid"

        SECRET=$PLANTED start_crasher secret ready exit
        wait_until daemon_status_is '[.recordings[].triggers[] | select(.function).armed]' '[true]'
        kill -USR1 "$pid"
        wait_for_bundle
        assert_equal "$(event "$LAST" .kind)" function
        assert_keeps_secret "$LAST"
}

@test "--on exit takes any status but 0, and a crash is still a crash" {
        ptctl stop --all
        ptctl start --cgroup "$CGROUP" --source sample --on exit --on crash
        in_cgroup "$CRASHER" threads
        crash "$CRASHER" threads exit
        assert_equal "$(event "$LAST" '[.kind, .reason, .tid, .death.status]')" "[\"exit\",\"exit status 3\",$pid,3]"
        assert_waits

        crash "$CRASHER" leave fault
        assert_equal "$(event "$LAST" .kind)" crash
        assert_contains "$(ptctl status)" 'on exit: 1 fired'
}

@test "the bundle says where the core dump is, or why there is none" {
        [[ $(</proc/sys/kernel/core_pattern) != [\|@/]* ]] || skip 'this machine keeps its core dumps elsewhere'
        crash "$CRASHER" fault
        assert_contains "$(event "$LAST" .coreDump)" 'none, since'

        mkdir 'working directory'
        crash prlimit --core=unlimited env --chdir='working directory' "$CRASHER" give-up fault
        assert_equal "$(event "$LAST" '[.handled, .core.pid, .core.executable]')" \
                "[true,$pid,\"$(realpath "$CRASHER")\"]"
        assert_equal "$(compgen -G "$(event "$LAST" .core.path)")" "$(echo "$PWD/working directory"/*)"
}
