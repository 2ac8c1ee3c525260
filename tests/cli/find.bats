#!/usr/bin/env bats
# ptctl find, against what the programs really ran.

load common
load ../truth/truth
load analysis

setup() {
        cd "$BATS_TEST_TMPDIR" || return
        truth_compile server "$PROGRAMS/server.c"
}

# The address of the instruction that each result's id names.
assert_ids_lead_to_addresses() {
        local tid id address

        while read -r tid id address; do
                assert_equal "$(ptctl decode "$BUNDLE" --tid "$tid" --from-id "$id" --count 1 --raw)" "$address"
        done < <(jq -r '"\(.tid) \(.id) \(.address)"' <<<"$1")
}

@test "a function's calls come with their caller, in the order of the clock" {
        run_of server ''
        run -0 ptctl find "$BUNDLE" --function handle_request --json
        assert_equal "${#lines[@]}" 9
        assert_equal "$(jq -rs 'map("\(.function) \(.caller.function) \(.caller.line)") | unique[]' <<<"$output")" \
                "handle_request serve $(grep -n -m1 '  handle_request(' "$PROGRAMS/server.c" | cut -d: -f1)"
        jq -es 'map(.timeNs | tonumber) | . == sort' <<<"$output"
        assert_ids_lead_to_addresses "$output"
        assert_equal "$(ptctl find "$BUNDLE" --function handle_request --json --last 2)" "$(tail -n 2 <<<"$output")"

        run -0 ptctl find "$BUNDLE" --function load_user
        assert_contains "${lines[1]}" 'find_user at server.c:'
}

@test "an address is found as often as it ran, in every thread, with either engine" {
        truth_log threads threads.c
        truth_bundle "$BUNDLE" threads --cpus 2 --slice 300 --interrupts 200
        for rank in 1 40 90; do
                address=$(cat "$BUNDLE".truth/1?? | sort | uniq -c | sort -rn | awk -v n=$rank 'NR == n { print $2 }')
                for engine in fast libipt; do
                        assert_equal "$(ptctl find "$BUNDLE" --address "$address" --json --engine $engine |
                                jq -r .tid | sort | uniq -c | awk '{ print $2 ":" $1 }')" \
                                "$(cd "$BUNDLE.truth" && grep -cx "$address" 1?? | grep -v ':0$')"
                done
        done
        run -0 ptctl find "$BUNDLE" --address "$address" --json --last 5
        assert_equal "${#lines[@]}" 5
        assert_ids_lead_to_addresses "$output"
}

@test "a source line is found with the caller of its function" {
        run_of server ''
        line=$(grep -n -m1 'if (user >= cached_users)' "$PROGRAMS/server.c" | cut -d: -f1)
        run -0 ptctl find "$BUNDLE" --line "analysis/server.c:$line" --json
        assert_equal "$(jq -r '"\(.function) \(.caller.function)"' <<<"$output" | uniq -c | xargs)" \
                '9 find_user show_profile'
}

@test "find says why it found nothing" {
        run_of server ''
        run -1 ptctl find "$BUNDLE" --function absent
        assert_contains "$output" 'No call of absent'
        run -1 ptctl find "$BUNDLE" --line erver.c:27
        assert_contains "$output" 'No binary has code for erver.c:27'
        run -1 ptctl find "$BUNDLE" --address 0x1234
        assert_contains "$output" 'No thread ran that'
        run -2 ptctl find "$BUNDLE" --line server.c
        run -2 ptctl find "$BUNDLE"
}
