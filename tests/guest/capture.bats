#!/usr/bin/env bats
# Recordings side by side, what makes the daemon reopen them, and hosts that are set up in unusual ways.

load common

CPU1=/sys/devices/system/cpu/cpu1/online
MAX_STACK=/proc/sys/kernel/perf_event_max_stack

teardown() {
        echo 1 >"$CPU1"
        mountpoint --quiet /sys/kernel/tracing || mount --types tracefs tracefs /sys/kernel/tracing
        reset_guest
        set_max_stack 127
}

# The kernel refuses while a program that takes its stacks is loaded.
set_max_stack() {
        [[ $(<"$MAX_STACK") != "$1" ]] || return 0
        systemctl stop ptd
        wait_until sysctl --quiet "kernel.perf_event_max_stack=$1"
}

# on_cpu1 CHILD PROGRAM...: readies it in a child of $CGROUP, and sets $pid.
on_cpu1() {
        CGROUP=$CGROUP/$1 stopped_in_cgroup "${@:2}"
        taskset --pid --cpu-list 1 "$pid" >/dev/null
}

record_child() {
        mkdir -p "/sys/fs/cgroup$CGROUP/$1"
        record --name "$1" --cgroup "$CGROUP/$1" "${@:2}"
}

is_real_time() {
        [[ $(chrt --pid "$1") == *SCHED_RR* ]]
}

named_pids() {
        jq --raw-output '[.processes[].pid] | join(" ")' "$1/trace.json"
}

@test "recordings that share a CPU are each exact, and name only their own processes" {
        local walk sort

        on_cpu1 a bare-walk
        walk=$pid
        on_cpu1 b bare-sort
        sort=$pid
        record_child a
        record_child b
        taskset --cpu-list 1 chrt --fifo 1 kill -CONT "$walk" "$sort"
        wait_until test ! -e "/proc/$walk" -a ! -e "/proc/$sort"
        ptctl snapshot a --name a
        ptctl snapshot b --name b

        assert_exact a "$walk" "$(truth bare-walk)"
        assert_exact b "$sort" "$(truth bare-sort)"
        assert_equal "$(named_pids a)" "$walk"
        assert_equal "$(threads b)" "$sort $sort $(wc --lines <"$(truth bare-sort)") 0"

        ptctl stop --name b
        ptctl snapshot alone
        assert_equal "$(named_pids alone)" "$walk"
}

@test "neither a busy recording nor a busy stranger overwrites another's history, and each pauses by itself" {
        local walk busy

        on_cpu1 b bare-spin
        busy=$pid
        on_cpu1 stranger bare-spin
        record_child a --buffer-size 256K
        record_child b --buffer-size 16K --psb-period 0
        kill -CONT "$busy" "$pid"
        on_cpu1 a bare-walk
        walk=$pid
        ptctl pause --name b
        run_to_end "$walk"
        ptctl resume --name b
        let_run "$busy" 20
        ptctl snapshot a --name a
        ptctl snapshot b --name b

        assert_exact a "$walk" "$(truth bare-walk)"
        assert_equal "$(threads a)" "$walk $walk $(wc --lines <"$(truth bare-walk)") 0"
        assert_contains "$(<b/trace.json)" '"wrapped": true'
        assert_contains "$(<b/trace.json)" paused
        refute_contains "$(<a/trace.json)" paused
}

@test "beside another recording, children are traced from their start, and one that leaves is let go" {
        local parent leaver size

        record_child a
        record_child b
        on_cpu1 a bare-fork
        parent=$pid
        ptctl status
        run_to_end "$parent"
        on_cpu1 a bare-spin
        leaver=$pid
        ptctl snapshot before --name a
        echo "$leaver" >"$CGROUP_MOUNT$CGROUP/b/cgroup.procs"
        kill -CONT "$leaver"
        let_run "$leaver" 20
        ptctl snapshot a --name a
        ptctl snapshot b --name b

        assert_exact a "$parent" "$(truth bare-fork)"
        assert_equal "$(threads a)" "$(threads before)"
        assert_equal "$(threads a | grep --count ' 0$')" 2
        assert_equal "$(threads b | cut -d' ' -f1)" "$leaver"
        size=$(stat --format=%s before/cpus/1.pt)
        (($(stat --format=%s a/cpus/1.pt) < size + 4096))
}

@test "a recording within another has none of the other's packets, and keeps its own through a pause" {
        local walk

        on_cpu1 a bare-walk
        walk=$pid
        on_cpu1 stranger bare-sort
        record --name outer --cgroup "$CGROUP"
        record_child a
        taskset --cpu-list 1 chrt --fifo 1 kill -CONT "$walk" "$pid"
        wait_until test ! -e "/proc/$walk" -a ! -e "/proc/$pid"
        ptctl snapshot inner --name a
        ptctl snapshot outer --name outer
        ptctl pause --name a
        ptctl stop --name outer
        ptctl snapshot paused

        assert_exact inner "$walk" "$(truth bare-walk)"
        assert_exact paused "$walk" "$(truth bare-walk)"
        assert_exact outer "$pid" "$(truth bare-sort)"
        assert_equal "$(named_pids inner)" "$walk"
        assert_equal "$(ptctl info --json inner | jq '[.. | .unattributed?.bytes? // empty] | add')" 0
}

@test "whole rings are where the cpuset allows, and follow it; the daemon waits at real-time priority" {
        local sizes='[.recordings[0].buffers[] | select(.kind == "trace").sizeBytes]'

        echo +cpuset | tee "$CGROUP_MOUNT"{,"$CGROUP"}/cgroup.subtree_control
        mkdir "$CGROUP_MOUNT$CGROUP/a"
        echo 0 >"$CGROUP_MOUNT$CGROUP/a/cpuset.cpus"
        record_child a
        assert_equal "$(ptctl status --json | jq --compact-output "$sizes")" '[1048576,65536]'
        echo 0-1 >"$CGROUP_MOUNT$CGROUP/a/cpuset.cpus"
        on_cpu1 a bare-walk
        assert_equal "$(ptctl status --json | jq --compact-output "$sizes")" '[1048576,1048576]'
        run_to_end "$pid"
        ptctl snapshot bundle
        assert_exact bundle "$pid" "$(truth bare-walk)"
        wait_until is_real_time "$(systemctl show --value --property=MainPID ptd)"
}

@test "history that is kept when rings reopen is charged, and is not the newcomer's" {
        local status

        on_cpu1 a bare-walk
        record_child a
        run_to_end "$pid"
        record_child b --buffer-size 2M
        ptctl snapshot a --name a
        ptctl snapshot b --name b
        assert_exact a "$pid" "$(truth bare-walk)"
        assert_equal "$(find b/cpus -type f -size +0)" ''

        ptctl stop --name b
        status=$(ptctl status --json)
        assert_contains "$status" '"history"'
        jq --exit-status '.budget.usedBytes == ([.recordings[0].buffers[].usedBytes] | add)' <<<"$status"
        ptctl stop
        assert_equal "$(ptctl status --json | jq .budget.usedBytes)" 0
}

@test "what cannot be shared is refused, with the holder's name" {
        stopped_in_cgroup bare-walk
        record_child holder
        refused '"holder"' 'other options' -- record --name other --cgroup "$CGROUP" --cyc
        refused '"holder"' 'per CPU' -- record --tid "$pid"
        record_child other --cyc

        ptctl stop --name other
        ptctl stop
        record --name first --tid "$pid"
        refused '"first"' "thread $pid" -- record --name second --pid "$pid"
        refused '"first"' 'per thread' -- record_child other
}

@test "a CPU is recorded from when it comes online, and keeps its history while offline" {
        local first

        echo 0 >"$CPU1"
        record_child a
        echo 1 >"$CPU1"
        on_cpu1 a bare-walk
        first=$pid
        run_to_end "$pid"

        echo 0 >"$CPU1"
        ptctl snapshot offline
        echo 1 >"$CPU1"
        on_cpu1 a bare-sort
        run_to_end "$pid"
        ptctl snapshot online

        assert_exact offline "$first" "$(truth bare-walk)"
        assert_exact online "$first" "$(truth bare-walk)"
        assert_exact online "$pid" "$(truth bare-sort)"
}

@test "a cgroup that is made again is traced again, after its history" {
        local first

        on_cpu1 a/b bare-walk
        first=$pid
        record --cgroup "$CGROUP/a/b"
        run_to_end "$pid"
        remove_cgroup "$CGROUP/a"
        on_cpu1 a/b bare-sort
        ptctl status
        run_to_end "$pid"
        ptctl snapshot bundle

        assert_exact bundle "$first" "$(truth bare-walk)"
        assert_exact bundle "$pid" "$(truth bare-sort)"
}

@test "a thread's ring keeps its history through a yield, and goes on after it" {
        stopped_in_cgroup bare-spin
        record --tid "$pid" --buffer-size 16K --psb-period 0
        kill -CONT "$pid"
        let_run "$pid" 20
        ptctl yield -- ptctl snapshot lent
        let_run "$pid" 20
        ptctl snapshot back

        [[ -s $(addresses lent "$pid") && -s $(addresses back "$pid") ]]
        run ! cmp --quiet lent/threads/* back/threads/*
}

@test "when a thread finds no room under the total limit, the others are still traced" {
        record --pid "$(start-stopped bare-threads 3>&- | tee pid)" --buffer-size 64K --total-limit 160K
        run_to_end "$(<pid)"
        ptctl snapshot bundle
        (($(ptctl status --json | jq .budget.usedBytes) <= 160 * 1024))
        [[ -s $(addresses bundle "$(<pid)") ]]
}

@test "code that is patched in memory is the bytes that ran or a named gap, never the file's instructions" {
        local way patched pids=()

        patched=$(address_of patched bare-patch)
        record_cgroup
        for way in 0 1 2 3 '1 exit' '2 exit' '3 exit'; do
                # shellcheck disable=SC2086 # It has the arguments.
                stopped_in_cgroup bare-patch $way
                pids+=("$pid")
                [[ $way == *exit ]] && continue
                kill -CONT "$pid"
                wait_until is_stopped "$pid"
        done
        # So that these three are gone before it can look at them.
        ptctl status >/dev/null
        systemctl kill --signal=STOP ptd
        run_to_end "${pids[@]:4}"
        systemctl kill --signal=CONT ptd
        ptctl snapshot bundle

        for pid in "${pids[0]}" "${pids[@]:4}"; do
                ptctl decode --tid "$pid" bundle | grep 'in memory'
                run ! grep "$patched" "$(addresses bundle "$pid")"
        done
        # The file has two more instructions there.
        for pid in "${pids[@]:1:3}"; do
                assert_equal "$(grep "${patched%?}" "$(addresses bundle "$pid")")" "$patched"
                assert_equal "$(ptctl decode --tid "$pid" bundle | grep --count 'in memory')" 0
        done
}

@test "under another tool's uprobes nothing is invented, even if they and the process are gone by the snapshot" {
        local events=/sys/kernel/tracing/events/uprobes function expected

        expected=$(truth bare-walk)
        record_cgroup
        for function in collatz_steps run; do
                printf 'p %s:%#x\n' "$(command -v bare-walk)" $(($(address_of "$function" bare-walk) - 0x400000))
        done >/sys/kernel/tracing/uprobe_events
        echo 1 >"$events/enable"
        stopped_in_cgroup bare-walk
        run_to_end "$pid"
        echo 0 >"$events/enable"
        : >/sys/kernel/tracing/uprobe_events
        ptctl snapshot bundle

        assert_only_omits "$(addresses bundle "$pid")" "$expected"
        assert_contains "$(ptctl info bundle)" '[uprobes]'
}

@test "a program on an overlay is told by the inode of its layer" {
        mkdir lower upper work merged
        cp "$(command -v bare-walk)" /usr/local/bin/libfirst.so lower/
        mount --types overlay --options lowerdir=lower,upperdir=upper,workdir=work overlay merged
        # This copies it up, and stat() goes on showing the lower file's inode.
        chmod 700 merged/bare-walk
        start_in_cgroup env LD_PRELOAD="$PWD/merged/libfirst.so" sleep infinity
        wait_until grep -q 'r-xp.*libfirst' "/proc/$pid/maps"
        cat /usr/local/bin/libsecond.so >merged/libfirst.so
        stopped_in_cgroup "$PWD/merged/bare-walk"
        record_cgroup
        umount --lazy merged
        run_to_end "$pid"
        ptctl snapshot bundle
        assert_exact bundle "$pid" "$(truth bare-walk)"
        assert_contains "$(jq '.ptd.files[] | select(.systemPath | endswith("libfirst.so")).missing' bundle/trace.json)" replaced
}

@test "call chains keep to 127 frames, or to a lower limit of the kernel's" {
        local limits frames

        start_in_cgroup bare-deep
        systemctl start ptd
        for limits in 1000:127 20:20; do
                set_max_stack "${limits%:*}"
                ptctl start --cgroup "$CGROUP" --source sample
                let_run "$pid" 20
                ptctl snapshot "bundle$limits"
                ptctl stop
                frames=$(ptctl export --format folded -o /dev/stdout "bundle$limits" | awk -F ';' '{ print NF }' | sort -n | tail -1)
                ((frames >= ${limits#*:} && frames <= ${limits#*:} + 3))
        done
}

@test "a root daemon catches a crash where tracefs is not mounted" {
        local daemon

        export PTD_SOCKET=$PWD/control
        umount /sys/kernel/tracing
        ptd --config /dev/null --socket "$PTD_SOCKET" --state-dir "$PWD/store" 3>&- &
        daemon=$!
        wait_until ptctl status
        ptctl start --cgroup "$CGROUP" --buffer-size 1M --on crash
        run in_cgroup bare-crash
        wait_until test -e store/last
        kill "$daemon"
        wait "$daemon"
        unset PTD_SOCKET

        assert_equal "$(json_strings kind <store/last/trace.json)" crash
        run ! grep tracefs /proc/self/mounts
}
