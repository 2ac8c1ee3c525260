#!/usr/bin/env bats
# The stacks that "ptctl calls" rebuilds from real programs, against those that their source implies.

setup() {
        load common
        load ../truth/truth
        load analysis
        truth_compile detours "$PROGRAMS/detours.c" -O2 -Wl,-z,now
}

deepest() {
        ptctl calls "$BUNDLE" --json "$@" | jq -s 'map(.depth) | max'
}

@test "a thousand tail calls share one frame" {
        run_of detours tail_calls
        assert_stacks 'main tail_calls ping' 'main tail_calls'
        assert_equal "$(deepest --function tail_calls)" 2
        assert_equal "$(profile_of ping .calls) $(profile_of pong .calls)" '501 500'
}

@test "a recursion deeper than JSON may nest is whole, in text and JSON" {
        run_of detours recursion
        assert_stacks "main recursion$(printf ' descend%.0s' {0..300})" 'main recursion'
        assert_contains "$(ptctl calls "$BUNDLE")" '[303] probe'
        assert_equal "$(profile_of descend '.total.instructions - .self.instructions')" \
                "$(($(profile_of probe .self.instructions) / 2))"
}

@test "a call through the PLT is one call, also when it is bound lazily" {
        truth_compile lazy "$PROGRAMS/detours.c" -O2 -Wl,-z,lazy
        truth_compile ibt "$PROGRAMS/detours.c" -O2 -fcf-protection -Wl,-z,lazy,-z,ibtplt
        for program in detours lazy ibt; do
                run_of "$program" library
                assert_stacks 'main library compare' 'main library'
                assert_equal "$(ptctl calls "$BUNDLE" --json --function getppid |
                        jq -r 'select(.type == "call") | "\(.function) \(.via) \(.start)"' | uniq -c | xargs)" \
                        '3 getppid getppid@plt call'
                assert_equal "$(stacks_at getppid | uniq)" 'main library'
                assert_equal "$(profile_of getppid@plt .calls)" 3
        done
}

@test "a call counts although the history ends on the way to its tail call" {
        truth_compile whole "$PROGRAMS/detours.c" -O2 -no-pie -Wl,-z,lazy
        truth_compile cut "$PROGRAMS/detours.c" -O2 -no-pie -Wl,-z,lazy
        run_of whole unbound
        entry=$(grep -nx "$(truth_symbol whole unbound)" "$BUNDLE.truth/100" | cut -d: -f1)
        STEPS=$((entry + 3)) run_of cut unbound
        assert_equal "$(ptctl calls "$BUNDLE" --json --slowest unbound | jq -r '"\(.calls) \(.slowest.end)"')" '1 tail-call'
}

@test "longjmp lands in the frame that called setjmp, with or without libc's symbols" {
        run_of detours jumps
        assert_stacks '3 x main jumps nest nest' 'main jumps'
        PTD_DEBUG_PATH='' assert_stacks '3 x main jumps nest nest' 'main jumps'
        assert_equal "$(ptctl calls "$BUNDLE" --json | grep -c '"nest".*"unwound"')" 9
}

@test "an exception runs destructors and lands in the frame that catches it" {
        truth_compile throws "$PROGRAMS/throws.cc" -O2 -Wl,-z,now
        run_of throws ''
        nest='shop::nest(int)'
        assert_equal "$(stacks_at 'probe()')" \
                "main $nest $nest $nest $nest shop::fail(int) shop::Guard::~Guard()
main $nest $nest
main"
        assert_equal "$(ptctl calls "$BUNDLE" --function shop::fail --depth 1 --json | grep -c '"call".*unwound')" 1
}

@test "a coroutine gets its stack back" {
        run_of detours scheduler
        assert_stacks generator 'main scheduler' generator 'main scheduler' generator 'main scheduler'
        assert_equal "$(profile_of scheduler .calls) $(profile_of generator .calls)" '1 1'
}

@test "coroutines that switch at one place are never mixed up" {
        run_of detours coroutines
        assert_equal "$(stacks_at probe | sed 's/^main //' | sort | uniq -c | xargs)" \
                '49 consumer 1 coroutines 50 producer'
        (($(deepest) < 12))
}

@test "a signal handler runs on top of the interrupted stack" {
        run_of detours signals --interrupts 40
        assert_stacks '2 x main signals handler' 'main signals'
        PTD_DEBUG_PATH='' assert_stacks '2 x main signals handler' 'main signals'
        assert_equal "$(ptctl calls "$BUNDLE" | grep -c 'handler  (signal handler)$')" 2
}

@test "siglongjmp leaves a handler and the function that faulted" {
        run_of detours traps
        assert_stacks 'main traps trap recover' 'main traps'
}

@test "retpolines and return thunks are no calls" {
        for kind in thunk thunk-inline; do
                truth_compile "$kind" "$PROGRAMS/detours.c" -O2 -Wl,-z,now -fcf-protection=none \
                        -mindirect-branch="$kind" -mfunction-return="$kind"
                run_of "$kind" pointers
                assert_stacks '3 x main pointers handler' 'main pointers'
                assert_equal "$(profile_of handler .calls) $(profile_of pointers .calls)" '3 1'
                assert_equal "$(ptctl calls "$BUNDLE" --json --function probe |
                        jq -r 'select(.type == "call") | "\(.function) \(.end)"' | uniq -c | xargs)" '4 probe return'
                assert_equal "$(ptctl calls "$BUNDLE" --json --slowest handler | jq .calls)" 3
        done
}

@test "exec ends every call" {
        truth_compile static "$PROGRAMS/detours.c" -O2 -static
        run_of static exec
        assert_equal "$(stacks_at probe | sed 's/_start .* main/_start main/' | uniq)" 'main exec
_start main pointers handler
_start main pointers'
}

@test "a trace that starts in mid-call shows the callers that it returns to" {
        run_of detours recursion --pause 700 --slice 100
        run -0 ptctl calls "$BUNDLE" --json
        assert_equal "$(jq -r 'select(.type == "gap") | .depth' <<<"$output")" 0
        assert_equal "$(stacks_at probe | tail -n 1)" 'main recursion'
        assert_equal "$(jq -sr '.[(map(.type) | index("gap")) + 1:][:3][] | "\(.depth) \(.function) \(.start)"' \
                <<<"$output" | xargs)" '0 main earlier 1 recursion earlier 2 descend earlier'
}

@test "no call spans a gap" {
        run_of detours tail_calls --overflow 500
        ptctl calls "$BUNDLE" --json | jq -se '
                [.[] | select(.type == "gap") | .timeNs | tonumber] as $gaps
                | ($gaps | length) > 1 and all(.[] | select(.type == "call" and .timeNs);
                        (.timeNs | tonumber) as $start | ($start + .durationNs) as $stop
                        | all($gaps[]; . <= $start or . >= $stop))'
        assert_contains "$(ptctl calls "$BUNDLE")" '[gap: '
}

@test "the tree is the same for every engine, number of jobs and kind of bundle" {
        run_of detours coroutines --per-thread
        shape() {
                ptctl calls "$BUNDLE" --json "$@" | jq -c 'select(.type == "call") | [.depth, .function, .instructions]'
        }
        same_shape() {
                assert_same_lines <(shape "$@") "$BATS_TEST_TMPDIR/expected"
        }
        shape >"$BATS_TEST_TMPDIR/expected"
        run_of detours coroutines --cpus 2 --slice 300 --interrupts 100
        each_decoder same_shape
        run_of detours coroutines --per-thread --no-tsc
        same_shape --tid 100
}

# The fast engine leaves out calls that have returned, in code that it has seen in an earlier segment.
@test "why finds the stack that following every call would" {
        for way in jumps coroutines scheduler signals library; do
                run_of detours "$way" --per-thread --repeat 60
                for until in -3us -1us +1us; do
                        assert_equal "$(ptctl why "$BUNDLE" --json --jobs 1 --until "$until")" \
                                "$(ptctl why "$BUNDLE" --json --engine libipt --until "$until")"
                done
                assert_equal "$(ptctl info "$BUNDLE" --json | jq '.psbBlocks > 2')" true
        done
}
