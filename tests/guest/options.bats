#!/usr/bin/env bats
# Recording of processes and threads, and the PT options.

load common

# exact_with OPTION...
exact_with() {
        stopped_in_cgroup bare-signal
        record_cgroup "$@"
        run_to_end "$pid"
        ptctl snapshot bundle
        assert_exact bundle "$pid" "$(truth bare-signal)"
}

trace_bytes() {
        json_strings iptTrace <"$1/trace.json" | (cd "$1" && xargs cat) | tr -d '\0' | wc --bytes
}

has_ring() {
        [[ $(ptctl status --json) =~ \"tid\":\ ?$1[^0-9] ]]
}

# The threads of bare-threads, by the order in which they start.
assert_three_threads_exact() {
        local main late_tid

        main=$(truth bare-threads /dev/null)
        late_tid=$(threads bundle | awk -v pid="$pid" -v early="$early_tid" '$2 != pid && $2 != early { print $2 }')
        assert_exact_after_gate bundle "$pid" "$main"
        assert_exact_after_gate bundle "$early_tid" "${main%0}1"
        assert_exact bundle "$late_tid" "${main%0}2"
}

@test "--tid records that thread alone, and keeps it after it exits" {
        local main

        start_at_gate bare-threads
        record --tid "$early_tid"
        open_gate
        ptctl snapshot bundle

        main=$(truth bare-threads /dev/null)
        assert_exact_after_gate bundle "$early_tid" "${main%0}1"
        assert_equal "$(threads bundle | cut -d ' ' -f 2)" "$early_tid"
}

@test "one of several threads can be stopped" {
        start_at_gate bare-threads
        record --tid "$pid" --tid "$early_tid"
        ptctl stop --tid "$early_tid"
        open_gate
        ptctl snapshot bundle

        assert_exact_after_gate bundle "$pid" "$(truth bare-threads /dev/null)"
        assert_equal "$(threads bundle | cut -d ' ' -f 2)" "$pid"
}

@test "--pid follows new threads, shows a late attach as a gap, and keeps exited ones" {
        local main late_tid

        mkfifo gate
        stopped_in_cgroup bare-threads gate
        record --pid "$pid"
        kill -CONT "$pid"
        wait_at_gate
        wait_until has_ring "$early_tid"
        open_gate
        ptctl snapshot bundle

        main=$(truth bare-threads /dev/null)
        assert_exact bundle "$pid" "$main"
        assert_exact_after_gate bundle "$early_tid" "${main%0}1"

        # This one may have ended before the daemon heard of it.
        late_tid=$(ptctl info --json bundle | grep -oP '"tid": ?\K\d+' | grep -vx -e "$pid" -e "$early_tid")
        ptctl decode --raw --tid "$late_tid" bundle >late 2>warning
        assert_contains "$(<warning)" gap
        [[ ! -s late ]] || assert_ends_with "${main%0}2" late
}

@test "--pid goes on under the process's id when another thread calls exec" {
        start_at_gate bare-thread-exec "$(command -v bare-spin)"
        record --pid "$pid" --buffer-size 16K
        : >gate
        wait_until grep -q bare-spin "/proc/$pid/comm"
        wait_until has_ring "$pid"
        let_run "$pid" 20
        ptctl snapshot bundle

        [[ -s $(addresses bundle "$pid") ]]
        assert_equal "$(ptctl status --json | jq --compact-output '[.recordings[0].buffers[] | select(.kind == "trace").tid]')" "[$pid]"
}

@test "small rings get their PSBs closer together, and so does a recording that joins them" {
        mkdir "/sys/fs/cgroup$CGROUP/child"
        record_cgroup --name small --buffer-size 16K
        record --name large --cgroup "$CGROUP/child"
        assert_equal "$(ptctl status --json | grep -oP '"psbPeriod": ?\K\d+' | xargs)" '0 0'
}

@test "--pid --per-cpu has new threads from their start, and names no other process of the cgroup" {
        local neighbour

        stopped_in_cgroup bare-sort
        neighbour=$pid
        start_at_gate bare-threads
        record --pid "$pid" --per-cpu
        assert_contains "$(ptctl status --json)" "\"$CGROUP\""
        run_to_end "$neighbour"
        open_gate
        ptctl snapshot bundle
        assert_three_threads_exact
}

@test "--pid --per-cpu --no-cgroup-filter follows a process out of its cgroup" {
        start_at_gate bare-threads
        record --pid "$pid" --per-cpu --no-cgroup-filter --buffer-size 8M
        echo "$pid" >/sys/fs/cgroup/cgroup.procs
        open_gate
        ptctl snapshot bundle
        assert_three_threads_exact
}

@test "--cyc" {
        exact_with --cyc
}

@test "--psb-period and --mtc-period" {
        local dense

        exact_with --psb-period 0 --mtc-period 0
        dense=$(trace_bytes bundle)
        ptctl stop
        rm -r bundle

        exact_with --psb-period 5 --mtc-period 6
        (($(trace_bytes bundle) < dense))
}

@test "--no-return-compression" {
        exact_with --no-return-compression
}

@test "--no-tsc, for a thread" {
        stopped_in_cgroup bare-signal
        record --tid "$pid" --no-tsc
        run_to_end "$pid"
        ptctl snapshot bundle
        assert_exact bundle "$pid" "$(truth bare-signal)"
}

@test "status has every buffer, the CPU and the TSC conversion; decode --live needs no bundle" {
        stopped_in_cgroup bare-walk
        record_cgroup --buffer-size '64 KiB'
        run_to_end "$pid"

        ptctl status --json >report
        assert_equal "$(jq --compact-output '[[.recordings[0].buffers[] | select(.kind == "trace") | [.cpu, .sizeBytes]],
                .cpu.model, .cpu.intelPt, .tscConversion.timeMult > 0]' report)" '[[[0,65536],[1,65536]],85,true,true]'

        ptctl decode --live --raw >decoded
        assert_same_lines decoded "$(truth bare-walk)"
}
