#!/usr/bin/env bats
# Control flow in gdb, against what gdb shows of the live program.
# shellcheck disable=SC2016 # The dollars are for gdb.

load common
load ../truth/truth
load ../debug/debug

setup() {
        cd "$BATS_TEST_TMPDIR" || return
}

live_gdb() {
        timeout 300 gdb --batch --nx -iex 'set debug-file-directory' -ex 'break *main' -ex run -ex delete "${@:2}" "$1" 2>&1
}

assert_backtraces_right() {
        local script="source $PTD_SOURCE/tests/debug/backtraces.py"

        dump_of "frames$1" frames.c "$1"
        live_gdb "$TRUTH_CACHE/frames$1" -ex "$script" -ex 'python walk("stepi", "live")' >log
        (($(wc -l <live) > 300))
        in_gdb "$DUMP/bundle" "$script" 'python walk("reverse-stepi", "backward")' | tail
        # Only live does a thread stop between its system call and the handler of the signal that it raised.
        assert_equal "$(diff <(tac backward) live | grep -o '^[<>]')" '>'
        in_gdb "$DUMP/bundle --core $DUMP/core" "$script" reverse-continue 'python walk("stepi", "forward")' | tail
        assert_same_lines forward <(tac backward)
}

@test "the backtrace is right at every instruction, with frame pointers" {
        assert_backtraces_right -O0
}

@test "the backtrace is right at every instruction, of optimised code" {
        assert_backtraces_right -O2
}

source_lines() {
        sed -n '/^start$/,$p' | grep -aE '^[0-9]+	' | cut -f1 | xargs
}

@test "step, next, finish and their reverse forms go where they go in gdb's own recording" {
        local commands=(step step next step step finish finish 'break grow' continue delete reverse-finish reverse-next
                reverse-finish reverse-next reverse-next reverse-step reverse-step reverse-next reverse-finish) options=()

        dump_of frames-O0 frames.c -O0
        for command in 'echo start\n' "${commands[@]}"; do
                options+=(-ex "$command")
        done
        expected=$(live_gdb "$TRUTH_CACHE/frames-O0" -ex record "${options[@]}" | source_lines)
        (($(wc -w <<<"$expected") > 15))
        for core in --no-core "--core $DUMP/core"; do
                run -0 in_gdb "$DUMP/bundle $core" reverse-continue 'echo start\n' "${commands[@]}"
                assert_equal "$(source_lines <<<"$output")" "$expected"
        done
}

@test "breakpoints stop all threads in the order of the clock, either way" {
        dump_of routes routes.c -O1
        run -0 in_gdb "$DUMP/bundle" 'info threads' 'break *weigh' 'break *expire' rc rc bt rc rc c c c c c
        assert_equal "$(grep -aoP 'Thread \d .*hit Breakpoint \d, \w+|No more.*|received signal \w+' <<<"$output" |
                sed 's/ ".*,//' | paste -sd,)" "$(printf '%s,' 'Thread 1 weigh' 'Thread 2 expire' 'Thread 1 weigh' \
                'No more reverse-execution history.' 'Thread 1 weigh' 'Thread 2 expire' 'Thread 1 weigh' \
                'received signal SIGSEGV')No more reverse-execution history."
        assert_contains "$output" ' in housekeep ('
        grep -qE '^  2 +Thread [0-9]+ "routes" .* in .*read' <<<"$output"
}

@test "without a core dump no value is shown" {
        dump_of routes routes.c -O1
        run -0 in_gdb "$DUMP/bundle" 'print bonus' 'print epoch' 'print $rbx' list
        assert_contains "$output" '$1 = <unavailable>'
        assert_contains "$output" 'Cannot access memory'
        assert_contains "$output" '$2 = <unavailable>'
        assert_contains "$output" 'route->next->weight'
}

@test "a gap stops gdb with its cause, and can then be crossed" {
        truth_log work work.c
        truth_bundle b work --overflow 3000
        run -0 in_gdb b rc 'monitor when' reverse-stepi 'monitor when' stepi
        assert_contains "$output" 'No more reverse-execution history.'
        assert_contains "$output" 'has a gap before here: the CPU'
        assert_contains "$output" 'has a gap after here: the CPU'
        # The two are the instructions on either side of the last overflow.
        assert_equal "$(grep -oP 'with id \K\d+' <<<"$output" | sort | xargs)" \
                "$(ptctl decode b --json --raw | grep -B1 -A1 overflow | tail -n 3 | jq -r 'select(.event | not).id' | xargs)"
}

@test "gdb starts at an id that find gave, in a packed bundle, through gdbserver too" {
        dump_of routes routes.c -O1
        ptctl pack "$DUMP/bundle" -o b.tar.zst
        place=$(ptctl find b.tar.zst --function expire --json | jq -r '"--tid \(.tid) --from-id \(.id)"')
        run -0 in_gdb "b.tar.zst $place" bt
        assert_contains "$output" '#0  expire ('
        run -0 gdb --batch --nx -iex 'set debug-file-directory' -ex "target remote | ptctl gdbserver b.tar.zst" -ex bt
        assert_contains "$output" "routes.c:$(marked_line routes.c crash)"
        assert_contains "$output" ' in main ('

        run -1 in_gdb 'b.tar.zst --from-id 5'
        assert_contains "$output" 'has no instruction with the id 5'
}
