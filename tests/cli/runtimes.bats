#!/usr/bin/env bats
# Call stacks across JIT code, and through what other languages' runtimes do to them.

setup() {
        load common
        load ../truth/truth
        load analysis
        mkdir -p "$TRUTH_CACHE"
}

# Usage: calls_of PATTERN
# How the calls of the functions that match began and ended, counted.
calls_of() {
        ptctl calls "$BUNDLE" --json | jq -r --arg pattern "$1" \
                'select(.type == "call" and (.function | test($pattern))) | "\(.function | match($pattern).string) \(.start) \(.end)"' |
                sort | uniq -c | xargs
}

@test "callers outlast JIT code, also when interrupts split it and it calls back" {
        truth_compile generated "$PROGRAMS/generated.c" -Wl,-z,now
        for interrupts in 1000000 7; do
                run_of generated '' --no-return-compression --interrupts $interrupts
                assert_equal "$(stacks_at probe | sort | uniq -c | xargs)" "$(xargs <<<'
                        1 main
                        1 main [anon] nested
                        1 main [anon] nested [anon] callback
                        20 main handle_request
                        219 main handle_request [anon] callback')"
                assert_equal "$(calls_of handle_request)" '20 handle_request call return'
        done
}

@test "a request that ran JIT code can be the slowest, its count is marked, and repeated gaps take two lines" {
        truth_compile generated "$PROGRAMS/generated.c" -Wl,-z,now
        run_of generated '' --no-return-compression --per-thread --slice 100000
        assert_equal "$(ptctl calls "$BUNDLE" --json --slowest handle_request | jq -r '"\(.calls) \(.slowest.firstId) \(.slowest.hasGaps)"')" \
                "20 $(ptctl calls "$BUNDLE" --json | jq -sr 'map(select(.function == "handle_request"))[7].firstId') true"

        run -0 ptctl calls "$BUNDLE"
        gaps=$(ptctl calls "$BUNDLE" --json | grep -c '"type":"gap"')
        assert_equal "$(grep -o '\[[^]]*gap.*' <<<"$output" | cut -d: -f1 | xargs)" "[gap [$((gaps - 1)) more gaps"
        assert_equal "$(grep -cE '>[0-9]+ +handle_request' <<<"$output") $(grep -cE '>[0-9]+ +probe' <<<"$output")" '20 0'
}

@test "with return compression JIT code may hide a return, so no call outlasts it" {
        truth_compile generated "$PROGRAMS/generated.c" -Wl,-z,now
        run_of generated ''
        assert_equal "$(ptctl calls "$BUNDLE" --json | jq -r 'select(.type == "gap") | .depth' | sort -u)" 0
}

@test "a function in parts is one call" {
        truth_compile parts "$PROGRAMS/parts.s"
        run_of parts ''
        assert_equal "$(calls_of 'tally.*')" '2 tally call return'
}

@test "a jump to the very next instruction is a tail call, and counts for the function that made it" {
        truth_compile parts "$PROGRAMS/parts.s"
        run_of parts ''
        for engine in fast libipt; do
                assert_equal "$(profile_of front .self.instructions --engine $engine)" 2
                assert_equal "$(profile_of back .self.instructions --engine $engine)" 1
        done
}

@test "a split-stack prologue is no call, whether or not the stack grows" {
        truth_compile split-stack "$PROGRAMS/split-stack.c" -fsplit-stack -fuse-ld=gold -Wl,-z,now
        run_of split-stack ''
        assert_equal "$(calls_of tally)" '2 tally call return'
        assert_stacks '2 x main tally'
}

@test "a recursion that writes no packet has no exact depth" {
        truth_compile bottomless "$PROGRAMS/bottomless.c" -O0 -w
        (ulimit -s 64 && run_of bottomless '' --interrupts 1000)
        assert_equal "$(ptctl why "$BUNDLE" --json | jq -r '"\(.finding) \(.thread.stack | any(.countIsLowerBound))"')" \
                'stack-overflow true'
        assert_contains "$(ptctl calls "$BUNDLE")" 'its depth is unknown'
}

@test "an OCaml exception unwinds to its handler, whether raise is called or inlined" {
        cd "$TRUTH_CACHE"
        cp "$PROGRAMS/raise.ml" .
        ocamlopt -g -o called raise.ml
        ocamlopt -o inlined raise.ml
        for program in called inlined; do
                truth_record $program --from "$(nm $program | grep -o 'camlRaise.*entry')" ./$program
                truth_bundle "$BUNDLE" $program
                assert_equal "$(calls_of 'Raise[_.$]+\K(inner|outer|round)')" \
                        '50 inner call unwound 50 outer call unwound 50 round call return'
        done
}

@test "goroutines have separate stacks" {
        GOCACHE=$BATS_RUN_TMPDIR/go-cache go build -o "$TRUTH_CACHE/goroutines" "$PROGRAMS/goroutines.go"
        GOMAXPROCS=1 GODEBUG=asyncpreemptoff=1 truth_record goroutines --from main.main ./goroutines
        truth_bundle "$BUNDLE" goroutines
        # The runtime preempts by the clock, so a stack may lack callers. It never has another goroutine's.
        stacks_at main.probe --tid 100 | sed -E 's/runtime\.[^ ]* ?|main\.main\.func. //g; s/main\.//g' >"$BATS_TEST_TMPDIR/stacks"
        assert_equal "$(grep -cE '^(produce|consume|main|(consume )?(deep ){0,3}deep)$' "$BATS_TEST_TMPDIR/stacks")" 8
        ptctl calls "$BUNDLE" --json --tid 100 | jq -se 'map(select(.function == "runtime.schedule").depth) | length > 3 and max == 0'
        assert_contains "$(calls_of 'runtime\.(copystack|recovery)')" 'runtime.copystack call return'
}
