#!/usr/bin/env bats
# With the fast engine, the walker pairs plain calls, which reach each reader in blocks. libipt's pairs none.

load export

setup() {
        load analysis
        truth_compile detours "$PROGRAMS/detours.c" -O2 -Wl,-z,now
}

# Usage: assert_engines_agree VERB [OPTION...]
assert_engines_agree() {
        ptctl "$1" "$BUNDLE" "${@:2}" --engine libipt >"$BATS_TEST_TMPDIR/expected"
        assert_same_lines <(ptctl "$1" "$BUNDLE" "${@:2}") "$BATS_TEST_TMPDIR/expected"
}

assert_calls_agree() {
        assert_engines_agree calls "$@"
        assert_engines_agree calls --json "$@"
        assert_engines_agree profile --json "$@"
}

# Usage: run_of_perl [OPTION...]
run_of_perl() {
        # shellcheck disable=SC2016 # The variable is Perl's.
        truth_record perl --from perl_parse --steps 80000 "$(command -v perl)" -e 'print sort map { "$_" x 2 } 1..500'
        truth_bundle "$BUNDLE" perl "$@"
}

@test "detours give the same calls" {
        for way in tail_calls recursion library jumps scheduler signals pointers; do
                run_of detours "$way" --cpus 2 --slice 3000 --interrupts 700 --repeat 3
                assert_calls_agree
        done
}

@test "so do generated programs" {
        for seed in 1 2; do
                truth_random_log "$seed"
                truth_bundle "$BUNDLE" "random-$seed" --per-thread
                assert_calls_agree
        done
}

@test "so does Perl, with any clock, after gaps and in a window" {
        for options in '--per-thread --no-tsc' '--per-thread --cyc' '--cpus 2 --slice 5000 --overflow 9000'; do
                # shellcheck disable=SC2086 # The options are several words.
                run_of_perl $options
                assert_calls_agree
        done
        assert_calls_agree --since +5us --until -5us
        (($(ptctl calls "$BUNDLE" | wc -l) > 500))
}

@test "exports of Perl are the same" {
        need protoc
        run_of_perl --cpus 2 --slice 20000
        assert_engines_agree export --format folded -o -
        assert_engines_agree export --format html -o -
        assert_engines_agree export --format html --max-calls 200 -o -

        # A block's names come before it, and not each before its first call.
        events() {
                ptctl export "$BUNDLE" --format perfetto -o - "$@" | protoc --decode_raw | sed -n '/^  8:/,/^}/p'
        }
        events --engine libipt >"$BATS_TEST_TMPDIR/expected"
        assert_same_lines <(events) "$BATS_TEST_TMPDIR/expected"
        (($(grep --count '^    9: 1$' "$BATS_TEST_TMPDIR/expected") > 500))
}
