#!/usr/bin/env bats
# Durations, filters, --slowest and profile, on a service with one slow request.

setup() {
        load common
        load ../truth/truth
        load analysis
        truth_compile server "$PROGRAMS/server.c" -O2 -no-pie -Wl,-z,now
        run_of server '' --cpus 2 --mtc-period 0
}

functions() {
        ptctl calls "$BUNDLE" --json --tid 100 "$@" | jq -r 'select(.type == "call") | .function' | xargs
}

@test "the profile counts each function's instructions as they really ran" {
        nm -S "$TRUTH_CACHE/server" | grep ' .* [tT] [^_]' >"$BATS_TEST_TMPDIR/functions"
        while read -r start size _ name; do
                ran=$(cat "$BUNDLE".truth/10? | awk -v low="0x$start" \
                        -v high="$(printf '0x%016x' $((0x$start + 0x$size)))" \
                        '$1 "" >= low "" && $1 "" < high "" { n++ } END { print n }')
                assert_equal "$name $(profile_of "$name" .self.instructions)" "$name $ran"
        done <"$BATS_TEST_TMPDIR/functions"
        assert_equal "$(ptctl profile "$BUNDLE" --json | jq '[.functions[].self.instructions] | add')" \
                "$(cat "$BUNDLE".truth/10? | wc -l)"
        assert_equal "$(profile_of handle_request .calls) $(profile_of load_user .calls)" '9 1'
}

@test "own times add up to the total, and the sleep is off the CPU" {
        ptctl profile "$BUNDLE" --json --tid 100 | jq -e '
                ([.functions[].self.timeNs] | add) == .total.timeNs
                and (.functions[] | select(.function == "main") | .total.timeNs) == .total.timeNs'
        off=$(profile_of load_user .total.offCpuNs)
        ((off > 1990000 && off < 2100000))
        run -0 ptctl profile "$BUNDLE" --sort calls --top 1
        assert_contains "$output" 'The clock ticked about every'
        assert_equal "${#lines[@]}" 4
}

@test "a call's start is within a clock tick of the truth" {
        entry=$(truth_symbol server handle_request)
        tick=$(ptctl calls "$BUNDLE" --json | jq -s '.[0].clockResolutionNs')
        paste <(awk -v entry="$entry" '$1 "" == entry "" { print $4 }' "$BUNDLE.truth/100.details") \
                <(ptctl calls "$BUNDLE" --json | jq -r 'select(.function == "handle_request") | .timeNs') |
                awk -v tick="$tick" '($1 - $2) ^ 2 > tick ^ 2 { exit 1 } END { exit NR != 9 }'
}

@test "--depth, --min-duration and --function prune the tree" {
        assert_equal "$(functions --function serve --depth 1)" serve
        assert_equal "$(functions --function show_profile --min-duration 1ms --depth 3)" \
                'show_profile find_user load_user'
        assert_equal "$(functions --function show_profile --depth 1 | cut -d' ' -f1-3)" \
                'show_profile render show_profile'
        assert_contains "$(ptctl calls "$BUNDLE" --min-duration 1ms)" '[off the CPU: blocked]'
}

@test "a window inside a call still has the whole stack" {
        start=$(ptctl calls "$BUNDLE" --json | jq -r 'select(.function == "load_user") | .timeNs')
        window=(--since $((start + 500000)) --until $((start + 1500000)))
        assert_contains "$(functions "${window[@]}")" 'main serve handle_request show_profile find_user load_user'
        assert_equal "$(profile_of load_user '"\(.calls) \(.total.timeNs) \(.total.offCpuNs)"' "${window[@]}")" \
                '0 1000000 1000000'
        assert_equal "$(ptctl why "$BUNDLE" --json --tid 100 "${window[@]}" |
                jq -r '.thread | "\(.state) \(.at.function)"')" 'blocked load_user'
}

@test "--slowest names the branch at which the slow request parts from the median" {
        run -0 ptctl calls "$BUNDLE" --slowest handle_request --json
        assert_equal "$(jq -r '"\(.calls) \(.parting.function) \(.parting.line)"' <<<"$output")" \
                "9 find_user $(line_of server.c 'cache miss')"
        jq -e '.slowest.offCpuNs > 1990000 and .median.durationNs < 10000
                and .parting.slowest.flow != .parting.median.flow
                and (.differences[0].function | contains("nanosleep"))' <<<"$output"
        assert_contains "$(ptctl calls "$BUNDLE" --slowest handle_request)" 'in find_user at server.c:'
}

@test "--slowest follows a call through the tail call that it ends in" {
        assert_equal "$(ptctl calls "$BUNDLE" --slowest show_profile --json | jq -r .median.end)" return
        assert_contains "$(ptctl calls "$BUNDLE" --slowest render)" 'They ran the same'
}

@test "wrong names and options get one sentence" {
        run -1 ptctl calls "$BUNDLE" --slowest nonesuch
        assert_contains "$output" 'No call of nonesuch'
        run -1 ptctl calls "$BUNDLE" --function nonesuch
        assert_contains "$output" '"ptctl profile" lists what ran'
        run -2 ptctl calls "$BUNDLE" --depth 0
        run -2 ptctl calls "$BUNDLE" --slowest render --depth 2
}

@test "a trace without a clock has counts but no times" {
        run_of server '' --per-thread --no-tsc
        assert_contains "$(ptctl calls "$BUNDLE" --tid 100)" 'The trace has no clock'
        assert_equal "$(profile_of render '"\(.calls) \(.self.timeNs)"')" '9 null'
        assert_equal "$(ptctl calls "$BUNDLE" --slowest find_user --json | jq -r .parting.function)" find_user
        run -1 ptctl calls "$BUNDLE" --min-duration 1us
}
