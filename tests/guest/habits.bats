#!/usr/bin/env bats
# Recording and decoding stay exact when the PT unit does all that Intel's manual allows.
# driver/doorbell.h has the bits of a seed. GUEST_HABITS='SEED...' tries others.

load common

@test "processes that share CPUs, under seeded habits" {
        local seed program decoded
        local -A pids

        for seed in ${GUEST_HABITS:-319 1109}; do
                echo "seed $seed"
                pt_parameter habits "$seed"
                for program in bare-walk bare-signal; do
                        stopped_in_cgroup "$program"
                        pids[$program]=$pid
                done
                record_cgroup
                run_to_end "${pids[@]}"
                ptctl snapshot "bundle-$seed"
                ptctl stop

                for program in "${!pids[@]}"; do
                        decoded=$(addresses "bundle-$seed" "${pids[$program]}")
                        if ((seed & 64)); then
                                # Which program an overflow strikes depends on how they were scheduled.
                                ptctl info --json "bundle-$seed" | grep -E '"overflow": ?[1-9]'
                                cmp --quiet "$decoded" "$(truth "$program")" || assert_only_omits "$decoded" "$(truth "$program")"
                                (($(wc --lines <"$decoded") > $(wc --lines <"$(truth "$program")") / 2))
                        else
                                assert_same_lines "$decoded" "$(truth "$program")"
                        fi
                done
        done
}
