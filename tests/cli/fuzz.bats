#!/usr/bin/env bats
# Replays the fuzzers' corpus: a few seeds, and each input that once found a fault.

load common

@test "every fuzz target survives its corpus" {
        for source in "$PTD_SOURCE"/tests/fuzz/fuzz-*.c; do
                target=$(basename "$source" .c)
                inputs=("$PTD_SOURCE/tests/fuzz/corpus/${target#fuzz-}"/*)
                run -0 "$PTD_BUILD/tests/fuzz/$target" "${inputs[@]}"
                assert_equal "$output" "${#inputs[@]} inputs"
        done
}
