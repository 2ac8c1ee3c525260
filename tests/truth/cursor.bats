#!/usr/bin/env bats
# libptd's cursor finds the true instructions, however it moves.

load common

setup_file() {
        log_three_programs
}

assert_walk_exact() {
        walk-cursor b "$@" >walked && assert_same_lines walked <(cut -d' ' -f1-3 "b.truth/$1.details")
}

@test "a thread that shares two CPUs" {
        truth_bundle b 'work other fixed' --cpus 2 --cyc --slice 500
        each_decoder assert_walk_exact 200
}

@test "a thread with overflows, a pause and a wrapped ring" {
        truth_bundle b 'work other fixed' --cpus 2 --cyc --overflow 1500 --pause 30000 --ring 12000
        each_decoder assert_walk_exact 100
}

@test "a per-thread stream with missing code" {
        log_lifecycle jit jit
        truth_bundle b jit --per-thread --no-return-compression --cyc
        each_decoder walk-cursor b 100 >/dev/null
        assert_same_lines <(walk-cursor b 100 --engine fast --jobs 1 | cut -d' ' -f1) b.truth/100
}
