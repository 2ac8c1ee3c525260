#!/usr/bin/env bats
# Code that runs without a packet cannot keep a decoder busy for ever.

load common

setup_file() {
        truth_compile loops loops.c -no-pie -fno-pie
        truth_record endless --from main --steps 2000 ./loops endless
        truth_record straight --from main ./loops
}

assert_gaps() {
        assert_equal "$(gaps b 100 "${@:2}")" "$1"
}

@test "an interrupt ends an endless loop, whose rounds no packet counts" {
        truth_bundle b endless --per-thread
        each_decoder assert_nothing_invented b 100
        assert_contains "$(ptctl decode b --raw --last 2; ptctl decode b --json --events --raw | tail -n 3)" \
                "$(truth_symbol loops endless | head -c 17)"
        assert_decoders_agree b
}

# The trace goes on with a branch that the loop never reaches, as it does when the code is not what ran.
branch_after_endless_loop() {
        truth_bundle b straight --per-thread --slice 100000 --no-return-compression
        printf '\xeb\xfe' | dd of=b/modules/0/loops bs=1 conv=notrunc status=none \
                seek=$(($(truth_symbol loops straight) - 0x400000))
}

@test "jmp . is an error at its address" {
        branch_after_endless_loop
        each_decoder assert_gaps endlessLoop
        assert_equal "$(items b 100 | jq -r 'select(.error) | .address')" "$(truth_symbol loops straight)"
        assert_decoders_agree b
}

count_rounds() {
        ptctl decode b --raw "$@" | grep -c "$(truth_symbol loops straight)"
}

@test "--loop-threshold bounds the rounds before that error" {
        branch_after_endless_loop
        (($(count_rounds --loop-threshold 50) <= 110))
        (($(count_rounds) <= 20010))
        assert_decoders_agree b --loop-threshold 50
}

@test "a long run without a loop passes a low --loop-threshold" {
        truth_bundle b straight --per-thread --slice 100000
        assert_exact b
        each_decoder assert_thread_exact b 100 --loop-threshold 50
}

@test "--run-limit gives a long run up, and decoding goes on" {
        truth_bundle b straight --per-thread --slice 100000 --no-return-compression
        each_decoder assert_gaps runTooLong --run-limit 1000
        each_decoder assert_nothing_invented b 100 --run-limit 1000
        assert_same_lines <(tail -n 300 decoded) <(tail -n 300 b.truth/100)
        assert_decoders_agree b --run-limit 1000
        each_decoder assert_thread_exact b 100 --run-limit 4000
}
