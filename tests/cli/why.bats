#!/usr/bin/env bats
# "ptctl why" on real programs that crash or hang.

setup() {
        load common
        load ../truth/truth
        load analysis
        truth_compile mishaps "$PROGRAMS/mishaps.c" -Wl,-z,now
}

why() {
        timeout 20 ptctl why "$BUNDLE" --json "${@:2}" | jq -r "$1"
}

own_stack() {
        why '[.thread.stack[] | select(.module == "mishaps") | .function] | join(" ")'
}

at() {
        echo "mishaps.c:$(line_of mishaps.c "$1")"
}

@test "a null function pointer" {
        run_of mishaps null
        assert_equal "$(why '"\(.finding) \(.trigger.signalName)"')" 'null-call SIGSEGV'
        assert_equal "$(own_stack)" 'null main'
        assert_equal "$(why '.thread.lastCalls[-1].function')" probe

        run -0 ptctl why "$BUNDLE"
        assert_contains "${lines[0]}" 'Crash: SIGSEGV'
        assert_contains "$output" "notify at $(at 'null call') called a null function pointer."
        ((${#lines[@]} < 40))
}

@test "source text is shown, unless the file is newer than the snapshot" {
        cp "$PROGRAMS"/{mishaps.c,probe.h} "$BATS_TEST_TMPDIR"
        truth_compile copied "$BATS_TEST_TMPDIR/mishaps.c" -Wl,-z,now
        run_of copied null
        touch -d 2001-01-01 "$BATS_TEST_TMPDIR/mishaps.c"
        assert_equal "$(why '.thread.lastLines[-1].text')" 'callback(); /* null call */'
        touch "$BATS_TEST_TMPDIR/mishaps.c"
        assert_equal "$(why '.thread.lastLines[-1].text')" null
}

@test "nor is it if the file is newer than the binary, unless that has a made-up time" {
        cp "$PROGRAMS"/{mishaps.c,probe.h} "$BATS_TEST_TMPDIR"
        truth_compile edited "$BATS_TEST_TMPDIR/mishaps.c" -Wl,-z,now
        run_of edited null
        touch -d @1200000000 "$BATS_TEST_TMPDIR/mishaps.c"
        for case in 1300000000:true 1100000000:false 1:true; do
                edit_description "$BUNDLE" ".ptd.files[].modifiedRealtimeNs = \"${case%:*}000000000\""
                assert_equal "$(why '.thread.lastLines[-1].text != null')" "${case#*:}"
        done
}

@test "where the compiler has left a checksum, that decides and not the time" {
        cp "$PROGRAMS"/{mishaps.c,probe.h} "$BATS_TEST_TMPDIR"
        clang -O1 -g -gdwarf-5 -gz -w -pthread -D_GNU_SOURCE -Wl,-z,now -o "$TRUTH_CACHE/summed" "$BATS_TEST_TMPDIR/mishaps.c"
        run_of summed null
        touch -d tomorrow "$BATS_TEST_TMPDIR/mishaps.c"
        assert_equal "$(why '.thread.lastLines[-1].text')" 'callback(); /* null call */'
        echo >>"$BATS_TEST_TMPDIR/mishaps.c"
        touch -d 2001-01-01 "$BATS_TEST_TMPDIR/mishaps.c"
        assert_equal "$(why '.thread.lastLines[-1] | "\(.line > 0) \(.text)"')" 'true null'
}

@test "a source path shows nothing of a FIFO, or of another kind of file that it links to" {
        source=$BATS_TEST_TMPDIR/mishaps.c
        cp "$PROGRAMS"/{mishaps.c,probe.h} "$BATS_TEST_TMPDIR"
        truth_compile misled "$source" -Wl,-z,now
        run_of misled null
        touch -d 2001-01-01 "$source"
        mv "$source" "$BATS_TEST_TMPDIR/secret"
        ln -s secret "$source"
        assert_equal "$(why '.thread.lastLines[-1].text')" null
        rm "$source" && mkfifo "$source" && touch -d 2001-01-01 "$source"
        assert_equal "$(why '.thread.lastLines[-1].text')" null
}

@test "a smashed return address leaves the stack right" {
        for way in smash smash_wide smash_into_code; do
                run_of mishaps "$way"
                assert_equal "$(why .finding) $(own_stack)" "smashed-return overrun $way main"
        done
        run_of mishaps smash
        assert_contains "$(why .explanation)" 'returned to 0x41414141 instead of smash'
        assert_equal "$(why '.thread.stack[1].line')" "$(line_of mishaps.c 'smashed call')"
}

@test "a signal that names no thread is that of the only one running" {
        run_of mishaps smash_wide
        jq '.ptd.trigger = { kind: "exit", signal: 11 }' "$BUNDLE/trace.json" >"$BUNDLE/exit.json"
        assert_equal "$(ptctl why "$BUNDLE/exit.json" --json | jq -r .finding)" smashed-return
}

@test "an abort is traced to the program's own line" {
        run_of mishaps give_up
        assert_equal "$(why .explanation)" "give_up at $(at abort) called abort()."
        assert_equal "$(PTD_DEBUG_PATH='' why .finding)" abort
        assert_equal "$(why '.thread.lastCalls[-1] | "\(.function) \(.count)"')" 'probe 3'
        assert_equal "$(why '.thread.lastLines[-1].line')" "$(line_of mishaps.c abort)"
}

@test "a failed assertion" {
        run_of mishaps insist
        assert_equal "$(why .finding) $(own_stack)" 'assertion insist main'
}

@test "the stack protector's abort names the function that overran" {
        truth_compile guarded "$PROGRAMS/mishaps.c" -Wl,-z,now -fstack-protector-all
        run_of guarded overfill
        assert_equal "$(why .finding)" smashed-stack
        assert_contains "$(why .explanation)" 'overfill at mishaps.c:'
}

@test "a null call is found under the program's own handler" {
        run_of mishaps handled
        assert_equal "$(why .finding) $(own_stack)" 'null-call on_fault null handled main'
}

@test "a deep recursion takes one line" {
        run_of mishaps sink_deep
        assert_equal "$(why '"\(.finding) \(.thread.stackDepth)"')" 'stack-overflow 10002'
        assert_contains "$(ptctl why "$BUNDLE")" '9,999 times'
}

@test "an exception that nothing catches" {
        truth_compile throws "$PROGRAMS/throws.cc" -O2 -Wl,-z,now
        run_of throws uncaught
        assert_equal "$(why .finding)" uncaught-exception
        assert_contains "$(why .explanation)" 'shop::fail(int) at throws.cc:'
}

@test "a jump to itself is a spin" {
        STEPS=3000 run_of mishaps stuck --interrupts 500
        assert_equal "$(why '.thread | "\(.state) \(.at.function) \(.loop.instructions)"')" 'spinning stuck 1'
}

@test "a bad store names the instruction that never ran" {
        run_of mishaps store
        assert_contains "$(why .explanation)" "store at $(at 'bad store') faulted on: mov"
}

@test "a spinning thread is picked and named, and the others get a line each" {
        STEPS=20000 run_of mishaps spin --cpus 2
        assert_equal "$(why '.thread | "\(.tid) \(.state) \(.at.function) \(.at.line) \(.loop.instructions)"')" \
                "102 spinning spin_on_flag $(line_of mishaps.c spin) 3"
        assert_equal "$(why '.otherThreads | sort_by(.tid)[] | .at | "\(.function) \(.callee)"' | xargs)" \
                'spin pthread_join wait_for_ever pause'
        assert_contains "$(ptctl why "$BUNDLE" --tid 100)" "spinning in spin_on_flag at $(at spin)"
}

@test "a loop that works through data is no spin" {
        STEPS=6000 run_of mishaps copy
        assert_equal "$(why '.thread | "\(.state) \(.at.function)"')" 'looping copy'
}

@test "gaps are told, and frames from before them are not guessed" {
        run_of mishaps give_up --missing libc
        run -0 ptctl why "$BUNDLE"
        assert_contains "$output" 'gap'
        assert_contains "$(why .thread.lastGap)" libc
}

@test "hostile names stay text" {
        run_of mishaps hostile
        for verb in why calls profile; do
                run -0 ptctl "$verb" "$BUNDLE"
                assert_contains "$output" '</script>\x1b[31m\xff'
                refute_contains "$output" $'\e'
                ptctl "$verb" "$BUNDLE" --json | iconv -f UTF-8 -t UTF-8 | jq -c . | grep -qF '</script>\u001b'
        done
        STEPS=20000 run_of mishaps spin --cpus 2
        refute_contains "$(ptctl why "$BUNDLE") $(ptctl calls "$BUNDLE")" $'\e'
}

@test "a call that goes on in a tail call is not among the finished ones" {
        truth_compile handover "$PROGRAMS/handover.c" -O2 -Wl,-z,now
        run_of handover crash
        assert_equal "$(why '.thread | "\(.stack[0].function): \([.lastCalls[].function])"')" 'finish: ["probe"]'
}

@test "the start-up code of a stripped program is not taken for its own" {
        truth_compile stripped "$PROGRAMS/handover.c" -O2 -s -Wl,-z,now
        truth_record stripped ./stripped
        truth_bundle "$BUNDLE" stripped
        assert_contains "$(why '[.thread.stack[].function] | join(" ")')" __libc_start_main
        refute_contains "$(why .explanation)" __libc_start_main
}
