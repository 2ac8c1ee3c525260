#!/usr/bin/env bats
# Each instruction goes to the thread that ran it, at the time that it ran.

load common

setup_file() {
        log_three_programs
        truth_log threads threads.c
}

@test "three programs on two CPUs, all of which LLDB cannot show" {
        truth_bundle b 'work other fixed' --cpus 2 --psb-period 3
        assert_exact b
        assert_no_gaps b
        assert_decoders_agree b
}

@test "short slices on one, three and eight CPUs" {
        for cpus in 1 3 8; do
                truth_bundle b 'work other threads' --cpus "$cpus" --slice 40 --limit 4000 --seed "$cpus"
                assert_exact b
                assert_no_gaps b
        done
}

@test "threads keep their names, and the dead ones their last instructions despite tid -1" {
        assert_exact_both_ways 'threads work'
        assert_no_gaps per-cpu
        assert_equal "$(ptctl info --json per-cpu | jq -r '.threads[] | "\(.tid):\(.name)"' | sort | xargs)" \
                '100:threads 101:alpha 102:beta 103:gamma 200:work'
        cat per-cpu/cpus/*.switches | od -An -td4 -w32 | awk '$6 == -1 { found = 1 } END { exit !found }'
}

# Usage: assert_details DIR TID TOLERANCE_NS
assert_details() {
        ptctl decode "$1" --json --raw --tid "$2" | jq -r '"\(.address) \(.cpu) \(.timeNs)"' |
                paste -d' ' - "$1.truth/$2.details" |
                awk -v most="$3" '$1 != $4 || $2 != $6 || $3 - $7 > most || $7 - $3 > most { print NR ": " $0; exit 1 }
                        END { if (NR == 0) exit 1 }'
}

@test "each instruction has its CPU, and its time to within an MTC period" {
        truth_bundle b 'work other fixed' --cpus 2 --interrupts 1500
        assert_details b 100 334
        assert_details b 300 334
        assert_time_never_decreases b 200
}

@test "CYC packets make the time finer" {
        truth_bundle b 'work other' --cpus 2 --cyc
        assert_details b 100 40
}

@test "a TSC above 2^56, and one that passes it" {
        for tsc in 0x0312345678900000 0x00ffffffffff8000; do
                assert_exact_both_ways 'work other fixed' --tsc "$tsc"
                assert_no_gaps per-cpu
                assert_details per-cpu 200 334
        done
}

@test "a TSC that jumps back is an event, and a thread's time never decreases" {
        for layout in --per-thread --pinned ''; do
                echo "layout $layout"
                truth_bundle b work --clock-back 9000 $layout
                assert_exact b
                assert_equal "$(ptctl info --json b | jq .eventsByKind.clockJumpedBack)" 1
                assert_time_never_decreases b 100
        done
}

@test "a TSC that jumps back misplaces nothing among threads" {
        truth_bundle b 'work other' --clock-back 30000
        for tid in 100 200; do
                each_decoder assert_nothing_invented b "$tid"
                assert_time_never_decreases b "$tid"
        done
        assert_equal "$(ptctl info --json b | jq -c '.errorsByKind | del(.unattributed)')" '{}'
}

@test "pinned threads with no switch record" {
        truth_bundle b 'work other' --pinned --cpus 2
        [[ ! -s b/cpus/0.switches ]]
        assert_exact b
        assert_no_gaps b
}

@test "a thread that moved to a CPU whose ring has since wrapped has a hole" {
        truth_bundle b 'work other fixed' --cpus 2 --cyc --first-ring 3000
        assert_exact b
        for tid in 100 200; do
                awk 'NR > 1 && $5 != place + 1 { holes++ } { place = $5 } END { exit !holes }' "b.truth/$tid.details"
                assert_gaps_mark_losses b "$tid"
                assert_equal "$(gaps b "$tid")" historyLost
                assert_contains "$(ptctl calls b --tid "$tid")" wrapped
        done
}

@test "a pause is a gap with its cause" {
        for layout in --per-thread ''; do
                truth_bundle b work --pause 5000 $layout
                assert_exact b
                assert_gaps_mark_losses b 100
                assert_equal "$(gaps b 100)" pause
                assert_contains "$(ptctl decode b)" 'a snapshot was taken'
        done
}

@test "what the clock cannot place is unattributed, and never guessed" {
        for coarse in --no-mtc '--no-mtc --slice 10000' '--mtc-period 9'; do
                # shellcheck disable=SC2086 # an option and its value
                truth_bundle b 'work other fixed' --cpus 2 $coarse
                ptctl info --json b >info.json
                jq -e '.threads[] | select(.instructions > 0).tid' info.json >placed
                while read -r tid; do
                        each_decoder assert_nothing_invented b "$tid"
                done <placed
                (($(jq .unattributed.stretches info.json) > 0))
                # Short slices without MTC may leave a thread nothing at all.
                [[ $coarse == --no-mtc ]] || assert_equal "$(sort placed | xargs)" '100 200 300'
        done
}

@test "trace that is older than the switch records is not guessed" {
        truth_bundle b 'work other' --switch-ring 9
        for tid in 100 200; do
                each_decoder assert_nothing_invented b "$tid"
                assert_same_lines decoded <(tail -n "$(wc -l <decoded)" "b.truth/$tid")
        done
        (($(ptctl info --json b | jq .unattributed.stretches) > 0))
}

@test "a shared ring shows nothing of the processes that the bundle does not name" {
        truth_bundle b 'work other fixed' --cpus 2 --hidden other --no-return-compression
        assert_exact b
        assert_no_gaps b
        assert_equal "$(ptctl info --json b | jq -c '[.threads[].tid], .foreignBytes > 0' | xargs)" '[100,300] true'
}

@test "two hundred threads on sixteen CPUs" {
        truth_bundle b work --threads 200 --cpus 16 --slice 30
        each_decoder assert_counts_exact b
        assert_thread_exact b 177
}
