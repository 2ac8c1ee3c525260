#!/usr/bin/env bats
# record, doctor and yield on Intel PT.
# shellcheck disable=SC2154 # bats sets stderr.

load common

setup() {
        enter_test_directory
        systemctl start ptd
}

perf_trace=(perf record --quiet --no-buildid --no-bpf-event --output=perf.data --event=intel_pt//u)

@test "record holds a command from its first instruction to its last, and nothing else" {
        ptctl record -o bundle -- bare-walk
        ptctl decode --raw bundle >decoded
        assert_same_lines decoded "$(truth bare-walk)"
}

@test "record saves a crash, up to the last instruction that retired" {
        run -139 ptctl record -o bundle -- bare-crash
        ptctl decode --raw bundle >decoded
        [[ -s decoded ]]
        assert_contains "$(ptctl why bundle)" 'killed by signal 11'
}

@test "a member of the ptd group, who can make no cgroup, still gets the command's trace" {
        chown user .
        run -0 --separate-stderr as_ptd_member ptctl record -o bundle -- bare-walk
        assert_contains "$stderr" 'systemd-run --user --scope'
        assert_equal "$(stat --format=%U bundle)" user
        ptctl decode --raw bundle >decoded
        assert_same_lines decoded "$(truth bare-walk)"
}

@test "doctor finds every round equal to single-stepping" {
        run -0 ptctl doctor --report report.tar.zst
        echo "$output"
        grep -E '^ok +intel-pt' <<<"$output"
        grep -E '^ok +lbr .*ptctl yield' <<<"$output"
        for check in shared-cpu migration retpolines signals wrapping crash; do
                grep -E "^ok +test-$check " <<<"$output"
        done
        grep -E '^ok +self-test .*\(300 of 300 rounds\) equal single-stepping' <<<"$output"

        ptctl verify report.tar.zst
        tar --extract --to-stdout --file=report.tar.zst report/doctor.txt >text
        grep -E '^ok +test-signals' text
        grep -F intel_pt/caps/ text
}

@test "doctor passes on a CPU with other habits" {
        pt_parameter habits 319
        run -0 ptctl doctor
        assert_equal "$(grep --count '^ok .* equal single-stepping' <<<"$output")" 6
}

@test "doctor passes beside another recording, and through overflows" {
        ptctl start --cgroup "$CGROUP"
        pt_parameter overflow_period 20000
        run -0 ptctl doctor
        grep -E '^ok +self-test' <<<"$output"
        refute_contains "$output" '300 of 300'
}

@test "doctor fails while perf holds the PT unit" {
        run -1 "${perf_trace[@]}" --snapshot -- ptctl doctor
        grep -E '^(failed|warning) +pt-free .*perf' <<<"$output"
        grep -E '^warning +lbr .*perf record -b' <<<"$output"
}

@test "yield lends the unit to perf, and the recording then goes on" {
        ptctl start --cgroup "$CGROUP"
        run ! "${perf_trace[@]}" bare-walk
        ptctl yield -- "${perf_trace[@]}" bare-walk
        [[ -s perf.data ]]

        wait_until eval 'ptctl status | grep -q " recording "'
        stopped_in_cgroup bare-sort
        run_to_end "$pid"
        ptctl snapshot bundle
        ptctl decode --raw --tid "$pid" bundle >decoded
        assert_same_lines decoded "$(truth bare-sort)"
}
