#!/usr/bin/env bats
# All that Intel's manual allows a CPU to write, in seeded mixtures. TRUTH_HABITS='SEED...' tries others.

load common

# The low bits of a seed: 1 deferred TIPs, 2 returns that pop, 4 long TNT, 8 PAD, 16 a TSC behind the MTC,
# 32 dropped MTCs, 64 overflows, 128 an offset TSC.
SEEDS=${TRUTH_HABITS:-255 275 686 979}

setup_file() {
        truth_random_log 1
        truth_log work work.c
        truth_log retpolines work.c -mindirect-branch=thunk -mfunction-return=thunk-inline -fcf-protection=none -DROUNDS=100
        truth_log thunks work.c -mindirect-branch=thunk -fcf-protection=none -DROUNDS=100
}

@test "threads that share CPUs get all their instructions, or a gap where the clock is too coarse" {
        for seed in $SEEDS; do
                echo "seed $seed"
                truth_bundle b 'thunks random-1' --cpus 2 --slice 300 --interrupts 2000 --limit 15000 --habits "$seed"
                if (($(ptctl info --json b | jq .unattributed.stretches) == 0)); then
                        assert_exact b
                        continue
                fi
                ((seed & 32))
                for tid in 100 200; do
                        assert_nothing_invented b "$tid"
                        (($(wc -l <decoded) * 10 > $(wc -l <"b.truth/$tid") * 9))
                done
                assert_decoders_agree b
        done
}

@test "nothing is invented around missing code, on any model" {
        truth_log signals signals.c
        for seed in $SEEDS; do
                echo "seed $seed"
                truth_bundle b signals --per-thread --missing libc.so --habits "$seed" --model 0x4f
                assert_nothing_invented b 100 --engine fast
                mv decoded decoded-fast
                assert_nothing_invented b 100 --engine libipt
                assert_same_lines decoded decoded-fast
        done
}

@test "retpolines, whose returns use up their calls" {
        assert_exact_both_ways 'thunks retpolines' --pop-returns
        assert_no_gaps per-cpu
        assert_equal "$(ptctl info --json per-cpu | jq .decoder.fallbackBlocks)" 0
}

@test "a TSC far behind the MTC time loses no history" {
        truth_bundle b 'work random-1' --tsc-slip 60000
        assert_exact b
        assert_equal "$(ptctl info --json b | jq '.eventsByKind.clockJumpedBack // 0')" 0
}

@test "a TSC that is offset from the kernel's is corrected" {
        for offset in 20000 0xfffff00000000000; do
                truth_bundle b 'work random-1' --cpus 2 --tsc-offset "$offset"
                assert_counts_exact b
                assert_thread_exact b 100
                assert_contains "$(ptctl info b 2>&1)" 'offset'
        done
        truth_bundle b work --per-thread --tsc-offset 0x10000000000
        assert_thread_exact b 100
}
