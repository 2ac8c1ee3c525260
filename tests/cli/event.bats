#!/usr/bin/env bats
# Every verb answers from the event, although the history goes on through a crash handler.

setup() {
        load common
        load ../truth/truth
        load analysis
        truth_compile mishaps "$PROGRAMS/mishaps.c" -Wl,-z,now
        run_of mishaps handled

        # The recorder of true executions notes the handler's abort. The daemon notes the fault.
        FAULT_NS=$(items "$BUNDLE" 100 | jq -r 'select(.event == "disabledByHardware" and .address == null).timeNs')
        edit_event "{ kind: \"crash\", pid: 100, tid: 100, signal: 11, signalCode: 1, hasFaultAddress: true,
                timeNs: \"$FAULT_NS\", death: { signal: 6, timeNs: .timeNs } }"
}

edit_event() {
        edit_description "$BUNDLE" ".ptd.trigger |= ($1)"
}

why() {
        ptctl why "$BUNDLE" --json "${@:2}" | jq -r "$1"
}

@test "why stands at the fault, and can be asked about the handler" {
        assert_equal "$(why '"\(.finding) \(.thread.state) \(.thread.reached) \(.trigger.fatalSignalName)"')" \
                'null-call crashed true SIGABRT'
        assert_equal "$(why '[.thread.stack[1:][].function] | join(" ")')" 'null handled main'
        assert_contains "$(ptctl why "$BUNDLE")" 'The process died of SIGABRT at +'
        assert_contains "$(why '[.thread.stack[].function] | join(" ")' --until +500ns)" on_fault
}

@test "the place of the event decides, where its time is a little off" {
        for error in -100 100; do
                edit_event ".timeNs = \"$((FAULT_NS + error))\""
                assert_equal "$(why '.thread.stack[1].function')" null
        done
}

@test "decode --last ends at the fault, and what follows is marked" {
        assert_equal "$(ptctl decode "$BUNDLE" --last 1 --json | jq -rs '.[0] | "\(.symbol) \(.flow) \(.afterEvent)"')" \
                'null call null'
        assert_equal "$(ptctl decode "$BUNDLE" --json | jq -rs 'map(select(.afterEvent and .flow))[0].symbol')" on_fault
        run -0 ptctl decode "$BUNDLE" --time
        [[ $output == *': [-0.0'*'--- after the event ---'*': [+0.0'* ]]
}

@test "calls and profile count from the fault, and say what came after it" {
        assert_equal "$(ptctl calls "$BUNDLE" --json | jq -rs 'map(select(.afterEvent and .function))[0].function')" on_fault
        run -0 ptctl calls "$BUNDLE"
        [[ $output =~ \ -0\.0[0-9]{8}\ .*\ null\ .*'--- after the event ---'.*\ \+0\.0[0-9]{8}\ .*abort ]]
        assert_contains "$(ptctl profile "$BUNDLE")" 'This includes what ran after the event'
        refute_contains "$(ptctl profile "$BUNDLE" --until +0)" 'after the event'
}

@test "a thread of which nothing is left has a gap in every verb" {
        run_of mishaps handled --cpus 1
        edit_description "$BUNDLE" '.processes[0].threads += [{ tid: 101 }] | .ptd.cpus[0].switchesWrapped = true'
        cause='older than the rings reach back'
        for verb in why calls profile decode; do
                run -0 ptctl "$verb" "$BUNDLE" --tid 101
                assert_contains "$output" "$cause"
                refute_contains "$output" 'did not run'
        done
        assert_equal "$(ptctl info "$BUNDLE" --json --tid 101 | jq '.threads[0].gaps')" 1

        : >"$BUNDLE/cpus/0.pt"
        edit_description "$BUNDLE" 'del(.ptd.checksums)'
        assert_contains "$(ptctl verify "$BUNDLE")" 'The trace holds no instruction'
}

@test "windows count from the event" {
        all=$(ptctl info "$BUNDLE" --json | jq .instructions)
        before=$(ptctl info "$BUNDLE" --json --until +0 | jq .instructions)
        after=$(ptctl info "$BUNDLE" --json --since +1ns | jq .instructions)
        ((before > 0 && after > 0 && before + after == all))
        assert_equal "$(ptctl info "$BUNDLE" --json --until 0.000000000 | jq .instructions)" "$before"
        assert_equal "$(ptctl info "$BUNDLE" --json --since +0.000000001 | jq .instructions)" "$after"
        assert_equal "$(ptctl info "$BUNDLE" --json --until -100ns | jq .instructions)" \
                "$(ptctl info "$BUNDLE" --json --until $((FAULT_NS - 100)) | jq .instructions)"
        assert_contains "$(ptctl info "$BUNDLE")" 'the history goes on for'
}

@test "a signal that was sent blames no instruction" {
        edit_event '. + { signal: 7, signalCode: 0, signalSent: true, sender: { pid: 55, name: "bash" } }'
        assert_equal "$(why .finding)" signalled
        assert_contains "$(why .explanation)" 'Process 55 (bash) sent SIGBUS'
}

@test "a history that does not reach the crash lends it no stack" {
        elsewhere=$(ptctl decode "$BUNDLE" --json | jq -rs 'map(select(.symbol == "probe"))[0].address')
        edit_event ". + { address: \"$elsewhere\", signalCode: 0, hasFaultAddress: false }"
        assert_equal "$(why '"\(.finding) \(.thread.reached) \([.thread.stack[].function]) \(.thread.lastCalls)"')" \
                'not-in-trace false ["probe"] []'
}

@test "nothing from before an exec is among the last calls and lines" {
        truth_compile launch "$PROGRAMS/launch.c" -Wl,-z,now
        truth_compile bare "$PROGRAMS/launch.c" -DBARE -static -nostdlib
        truth_record launch --from main ./launch ./bare
        truth_bundle "$BUNDLE" launch
        assert_equal "$(why '.thread | [.lastCalls[].function, .lastLines[].function, .stack[].function] | unique[]')" _start
}
