#!/usr/bin/env bats
# From "systemctl start ptd" to a decoded bundle, on the PT code path.

load common

# Two different programs take turns on one CPU, and for half of that time a third from outside the
# cgroup does too. At one real-time priority, each of their yields is a switch.
record_two_programs() {
        local outsider

        stopped_in_cgroup bare-walk
        walk=$pid
        stopped_in_cgroup bare-sort
        sort=$pid
        outsider=$(start-stopped bare-walk 10 3>&-)
        for pid in "$walk" "$sort" "$outsider"; do
                taskset --pid --cpu-list 1 "$pid"
                chrt --fifo --pid 1 "$pid"
        done

        record_cgroup
        taskset --cpu-list 1 chrt --fifo 2 kill -CONT "$walk" "$sort" "$outsider"
        wait_until test ! -e "/proc/$walk" -a ! -e "/proc/$sort" -a ! -e "/proc/$outsider"
        ptctl snapshot bundle
}

assert_two_programs_exact() {
        assert_exact bundle "$walk" "$(truth bare-walk)"
        assert_exact bundle "$sort" "$(truth bare-sort)"
        assert_equal "$(threads bundle)" "$walk $walk $(wc --lines <"$(truth bare-walk)") 0
$sort $sort $(wc --lines <"$(truth bare-sort)") 0"
}

# run_and_snapshot PROGRAM BUNDLE: the program is in the bundle, exactly.
run_and_snapshot() {
        in_cgroup "$1"
        ptctl snapshot "$2"
        assert_ends_with "$(addresses "$2" "$pid")" "$(truth "$1")"
}

@test "a program's decode equals its true instructions, with either engine" {
        stopped_in_cgroup bare-walk
        record_cgroup
        run_to_end "$pid"
        ptctl snapshot /var/lib/ptd/exact

        assert_exact /var/lib/ptd/exact "$pid" "$(truth bare-walk)"
        ptctl decode --raw --engine libipt /var/lib/ptd/exact >reference
        assert_same_lines reference "$(truth bare-walk)"
        assert_contains "$(ptctl decode --last 20 /var/lib/ptd/exact)" _start
        ptctl rm exact
}

@test "two programs that share a CPU are each exact, and no outsider appears" {
        record_two_programs
        assert_two_programs_exact
}

@test "so they are on a CPU that writes a PSB whenever it is enabled" {
        pt_parameter psb_on_enable 1
        record_two_programs
        assert_two_programs_exact
}

@test "after the ring has wrapped, the decode is a suffix of the truth" {
        local decoded

        stopped_in_cgroup bare-walk 150
        taskset --pid --cpu-list 1 "$pid"
        record_cgroup --buffer-size 4096 --psb-period 0
        run_to_end "$pid"
        ptctl snapshot bundle

        decoded=$(addresses bundle "$pid")
        assert_ends_with "$(truth bare-walk 150)" "$decoded"
        (($(wc --lines <"$decoded") < $(wc --lines <"$(truth bare-walk 150)")))
}

@test "a bundle decodes the same after it is moved and the binaries are deleted" {
        mkdir bin
        cp /usr/local/bin/use-vdso /usr/lib/x86_64-linux-gnu/libc.so.6 bin
        record_cgroup
        until_stop_in_cgroup env -i LD_LIBRARY_PATH=bin bin/use-vdso
        run_to_end "$pid"
        ptctl snapshot bundle
        ptctl decode --tid "$pid" --last 3000 bundle >before
        grep -q collatz_steps before

        systemctl stop ptd.socket ptd
        mv bundle 'some where else'
        rm -r bin
        chown -R user 'some where else'
        as_user ptctl decode --tid "$pid" --last 3000 'some where else' >after
        assert_same_lines after before
}

@test "recording goes on after a snapshot, and everything works after a restart" {
        record_cgroup
        run_and_snapshot bare-walk first
        run_and_snapshot bare-sort second

        systemctl restart ptd
        run_and_snapshot bare-walk third
        run_and_snapshot bare-sort fourth
}

@test "nothing is recorded during a pause" {
        local unseen

        record_cgroup
        ptctl pause
        in_cgroup bare-sort
        unseen=$pid
        ptctl resume
        run_and_snapshot bare-walk bundle
        refute_contains " $(threads bundle)" " $unseen $unseen "
}

@test "--unit records a service with its child cgroups" {
        systemd-run --quiet --unit=tested --property=Delegate=yes sleep infinity
        mkdir /sys/fs/cgroup/system.slice/tested.service/child
        CGROUP=/system.slice/tested.service/child stopped_in_cgroup bare-walk
        record --unit tested.service
        run_to_end "$pid"
        ptctl snapshot bundle
        systemctl stop tested
        assert_exact bundle "$pid" "$(truth bare-walk)"
}

@test "--all records programs of different cgroups" {
        local inside

        stopped_in_cgroup bare-walk
        inside=$pid
        pid=$(start-stopped bare-sort 3>&-)
        record --all --buffer-size 16M
        run_to_end "$inside" "$pid"
        ptctl snapshot /var/lib/ptd/all

        assert_exact /var/lib/ptd/all "$inside" "$(truth bare-walk)"
        assert_exact /var/lib/ptd/all "$pid" "$(truth bare-sort)"
        ptctl rm all
}

@test "ptctl record traces a command, with the system's daemon and with a private one" {
        systemctl start ptd
        ptctl record -o shared -- bare-walk
        ptctl decode --raw shared >decoded
        assert_ends_with decoded "$(truth bare-walk)"

        systemctl stop ptd.socket ptd
        ptctl record -o private -- bare-sort
        ptctl decode --raw private >decoded
        assert_ends_with decoded "$(truth bare-sort)"
}

@test "the budget is charged for the rings, and given back" {
        local rings used

        systemctl start ptd
        assert_equal "$(budget_used)" 0

        record_cgroup
        used=$(budget_used)
        rings=$(awk '/^[0-9a-f]+-/ { ring = /perf_event/ } ring && /^Size:/ { total += $2 * 1024 } END { print total }' \
                "/proc/$(systemctl show --value --property=MainPID ptd)/smaps")
        assert_equal "$used" "$rings"

        ptctl stop
        assert_equal "$(budget_used)" 0
}

@test "lldb-22 loads a bundle and shows the same instructions" {
        command -v lldb-22 || skip 'lldb-22 is not installed'

        # LLDB gives a whole PSB block to the thread that is on the CPU when the block begins, and can
        # lose an instruction where a block ends. These periods keep the thread in one block.
        stopped_in_cgroup bare-walk
        taskset --pid --cpu-list 1 "$pid"
        record --tid "$pid" --psb-period 5 --mtc-period 9
        run_to_end "$pid"
        ptctl snapshot per-thread
        ptctl stop

        stopped_in_cgroup bare-spin
        record_cgroup --buffer-size 16K --psb-period 0
        kill -CONT "$pid"
        let_run "$pid" 50
        ptctl snapshot per-cpu
        kill "$pid"

        lldb-22 --no-lldbinit --batch --one-line 'trace load per-thread/trace.json' \
                --one-line 'thread trace dump instructions --forwards --raw --all --file listing' \
                --one-line 'trace load per-cpu/trace.json' --one-line 'thread trace dump info' >info
        grep -o '0x[0-9a-f]\{16\}' listing >decoded
        assert_same_lines decoded "$(truth bare-walk)"
        grep "tid = $pid" info
        grep 'Total number of trace items: [0-9]\{4\}' info
}
