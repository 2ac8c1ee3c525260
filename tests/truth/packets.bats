#!/usr/bin/env bats
# However the hardware words a trace, the instructions are the same.

load common

setup_file() {
        truth_random_log 1
        truth_log work work.c
}

@test "the default packets, with no fallback to libipt" {
        assert_exact_both_ways 'work random-1'
        assert_no_gaps per-cpu
        assert_equal "$(ptctl info --json per-cpu | jq .decoder.fallbackBlocks)" 0
}

@test "no timing packets" {
        truth_bundle b 'work random-1' --per-thread --no-tsc
        assert_exact b
        assert_equal "$(items b 100 | jq -s 'map(.timeNs // empty) | length')" 0
}

@test "TSC without MTC" {
        truth_bundle b 'work random-1' --per-thread --no-mtc
        assert_exact b
}

@test "CYC packets" {
        assert_exact_both_ways 'work random-1' --cyc
}

@test "the finest MTC period" {
        assert_exact_both_ways 'work random-1' --mtc-period 0
}

@test "no return compression" {
        assert_exact_both_ways 'work random-1' --no-return-compression
}

@test "long TNT, deferred TIP and padding" {
        assert_exact_both_ways 'work random-1' --long-tnt --pad
        assert_exact_both_ways 'work random-1' --deferred-tip
        assert_exact_both_ways 'work random-1' --deferred-tip --long-tnt --cyc
}

@test "an interrupt every few instructions" {
        assert_exact_both_ways 'work random-1' --interrupts 5 --limit 6000
        assert_no_gaps per-cpu
}

@test "one PSB for the whole trace" {
        assert_exact_both_ways 'work random-1' --psb-period 5
}

@test "a ring that wrapped in mid-packet gives a suffix of the truth" {
        for ring in 3001 4096 5003; do
                truth_bundle b random-1 --per-thread --cyc --ring "$ring"
                assert_exact b
                (($(wc -l <b.truth/100) < $(wc -l <b.truth/100.all)))
                assert_same_lines b.truth/100 <(tail -n "$(wc -l <b.truth/100)" b.truth/100.all)
        done
}

@test "an overflow in mid-TNT loses only what the hardware dropped" {
        assert_exact_both_ways 'work random-1' --overflow 900
        assert_equal "$(gaps per-cpu 200)" overflow
        assert_exact_both_ways 'work random-1' --overflow 300 --deferred-tip --long-tnt --interrupts 200
        assert_decoders_agree per-cpu
}

@test "seeded random programs under seeded schedules" {
        local variants=('' '--cyc --pad' '--deferred-tip --long-tnt' '--overflow 2000')

        for seed in ${TRUTH_SEEDS:-2 3 4 5}; do
                echo "seed $seed"
                truth_random_log "$seed"
                # shellcheck disable=SC2086 # a variant is several options
                truth_bundle b "random-$seed random-1" --cpus 2 --seed "$seed" --slice 500 --interrupts 700 \
                        ${variants[seed % 4]}
                assert_exact b
        done
}

@test "the decoders agree on seeded damaged streams" {
        local variants=('--per-thread' '' '--cyc' '--per-thread --deferred-tip --pad')

        for seed in ${TRUTH_SEEDS:-1 2 3 4 5 6 7 8}; do
                echo "seed $seed"
                # shellcheck disable=SC2086 # a variant is several options
                truth_bundle b 'work random-1' --seed "$seed" --limit 12000 --interrupts 1000 ${variants[seed % 4]}
                find b -name '*.pt' -exec ptd-truth damage {} "$seed" 6 ';'
                assert_decoders_agree b
        done
}

@test "decoding goes on at the next PSB after damage" {
        truth_bundle b work --per-thread --no-return-compression --cyc
        printf '\x02\xff\x02\xff\x02\xff\x02\xff\x02\xff' | dd of=b/threads/100.pt bs=1 seek=1000 conv=notrunc status=none
        assert_contains "$(gaps b 100)" badTrace
        ptctl decode b --raw >decoded
        assert_same_lines <(head -n 500 decoded) <(head -n 500 b.truth/100)
        assert_same_lines <(tail -n 10000 decoded) <(tail -n 10000 b.truth/100)
}
