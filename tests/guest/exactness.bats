#!/usr/bin/env bats
# The ways in which a process's code changes or vanishes. Each decode is compared with single-stepping.

load common

BIN=/usr/local/bin

# exact_from_start COMMAND...: all of a program that stood at its first instruction before recording began.
exact_from_start() {
        stopped_in_cgroup "$@"
        record_cgroup
        run_to_end "$pid"
        ptctl snapshot bundle
        assert_exact bundle "$pid" "$(truth "$@")"
}

# exact_from_stop COMMAND...: the rest of a program with libc, which stops itself once it has started.
# Without an environment, its stack is laid out as it is under single-stepping.
exact_from_stop() {
        record_cgroup
        until_stop_in_cgroup env -i "$@"
        kill -CONT "$pid"
        wait "$pid"
        ptctl snapshot bundle
        ptctl stop
        assert_ends_with "$(addresses bundle "$pid")" "$(truth --from-stop env -i "$@")"
        rm -r bundle
}

@test "exec under one pid, between programs at the same addresses" {
        exact_from_start bare-exec "$BIN/bare-exec" "$BIN/bare-sort"
}

@test "fork without exec" {
        local parent child

        exact_from_start bare-fork
        parent=$(truth bare-fork)
        child=$(threads bundle | awk -v parent="$pid" '$2 != parent { print $2 }')
        assert_exact bundle "$child" "${parent%0}1"
}

@test "signal handlers, and a fault that is repaired" {
        exact_from_start bare-signal
}

@test "dlclose, then another library at the same address" {
        exact_from_stop "$BIN/swap-libraries" "$BIN"/lib{first,second}.so
}

@test "the vdso, from PIE, non-PIE and static programs" {
        local program

        for program in use-vdso use-vdso-no-pie use-vdso-static; do
                exact_from_stop "$BIN/$program"
        done
}

@test "randomized addresses" {
        record_cgroup
        sysctl kernel.randomize_va_space=2
        until_stop_in_cgroup env -i "$BIN/use-vdso"
        sysctl kernel.randomize_va_space=0
        run_to_end "$pid"
        ptctl snapshot bundle

        # Only the offsets in a page stay the same.
        cut -c 16- "$(addresses bundle "$pid")" >decoded
        cut -c 16- "$(truth --from-stop env -i "$BIN/use-vdso")" >expected
        assert_ends_with decoded expected
}

@test "a binary that was deleted before the recording, and one that is replaced during it" {
        local deleted

        cp "$BIN"/bare-{walk,threads} .
        stopped_in_cgroup ./bare-walk
        deleted=$pid
        rm bare-walk

        record_cgroup
        start_at_gate ./bare-threads
        install "$BIN/bare-sort" bare-threads
        open_gate
        run_to_end "$deleted"
        ptctl snapshot bundle

        assert_exact bundle "$deleted" "$(truth bare-walk)"
        assert_ends_with "$(addresses bundle "$pid")" "$(truth bare-threads /dev/null)"
}

@test "a process in another mount namespace, whose path is another program outside" {
        mkdir app
        cp "$BIN/bare-sort" app/program
        record_cgroup
        # shellcheck disable=SC2016 # The inner shell expands them.
        start_at_gate unshare --mount sh -c 'mount -t tmpfs app app && cp "$0" app/program && exec app/program "$1"' \
                "$BIN/bare-threads"
        open_gate
        ptctl snapshot bundle
        assert_ends_with "$(addresses bundle "$pid")" "$(truth bare-threads /dev/null)"
}

@test "a short process that is gone before the daemon hears of it" {
        record_cgroup
        systemctl kill --signal=STOP ptd
        in_cgroup bare-walk 1
        systemctl kill --signal=CONT ptd
        ptctl snapshot bundle
        assert_ends_with "$(addresses bundle "$pid")" "$(truth bare-walk 1)"
}

@test "a process with threads that is older than the recording" {
        local main

        start_at_gate bare-threads
        record_cgroup
        open_gate
        ptctl snapshot bundle

        main=$(truth bare-threads /dev/null)
        assert_exact_after_gate bundle "$pid" "$main"
        assert_exact_after_gate bundle "$early_tid" "${main%0}1"
}

@test "code that a JIT wrote is a named gap" {
        local decoded

        stopped_in_cgroup bare-jit
        echo '10000000 4 compiled' >"/tmp/perf-$pid.map"
        record_cgroup
        run_to_end "$pid"
        ptctl snapshot bundle

        decoded=$(addresses bundle "$pid")
        run ! grep '^0x00000000100' "$decoded"
        assert_only_omits "$decoded" "$(truth bare-jit)"
        assert_equal "$(head -n 100 "$decoded")" "$(head -n 100 "$(truth bare-jit)")"
        ptctl decode bundle | grep 'in compiled: .*JIT'
}

@test "an overflow is a gap, and nothing is invented around it" {
        local decoded

        pt_parameter overflow_period 400
        stopped_in_cgroup bare-walk
        record_cgroup
        run_to_end "$pid"
        ptctl snapshot bundle

        decoded=$(addresses bundle "$pid")
        assert_only_omits "$decoded" "$(truth bare-walk)"
        (($(wc --lines <"$decoded") > $(wc --lines <"$(truth bare-walk)") * 3 / 4))
        ptctl decode --only-events bundle | grep -i overflow
}

@test "a pinned thread that is never switched" {
        local process tid instructions errors

        start_in_cgroup taskset --cpu-list 1 chrt --fifo 1 bare-spin
        wait_until grep -q bare-spin "/proc/$pid/comm"
        record_cgroup --buffer-size 64K
        let_run "$pid" 20
        ptctl snapshot bundle
        kill "$pid"

        read -r process tid instructions errors < <(threads bundle)
        assert_equal "$process $tid $errors" "$pid $pid 0"
        ((instructions > 10000))
}
