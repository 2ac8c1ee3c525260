#!/usr/bin/env bats
# The options of decode and the figures of info, against the truth.

load common

setup_file() {
        log_three_programs
        export B=$BATS_FILE_TMPDIR/b
        export TRUTH=$B.truth/300
        truth_bundle "$B" 'work other fixed' --cpus 2 --interrupts 3000
}

decode() {
        ptctl decode "$B" --tid 300 "$@"
}

# The id of the thread's Nth instruction.
id_of() {
        decode --json --raw | sed -n "$1p" | jq -r .id
}

# Usage: assert_lines SED_RANGE cat|tac OPTION...
assert_lines() {
        assert_same_lines <(decode --raw "${@:3}") <(sed -n "$1p" "$TRUTH" | "$2")
}

@test "--last, --count, --skip and --reverse" {
        local n
        n=$(wc -l <"$TRUTH")

        each_decoder assert_lines "$((n - 4999)),$n" cat --last 5000
        each_decoder assert_lines 1,7 cat --count 7
        each_decoder assert_lines "9001,$n" cat --skip 9000
        each_decoder assert_lines 101,130 cat --skip 100 --count 30
        each_decoder assert_lines "1,$n" tac --reverse
        each_decoder assert_lines "$((n - 14)),$((n - 10))" tac --reverse --skip 10 --count 5
        assert_lines "$((n - 19)),$n" tac --reverse --last 20
        assert_lines "$((n - 19)),$((n - 15))" cat --last 20 --count 5
        assert_lines "1,$n" cat --last 1000000
        assert_prints_nothing decode --raw --last 0
        assert_prints_nothing decode --raw --count 0
        assert_prints_nothing decode --raw --skip 1000000
}

@test "--from-id, in both directions" {
        local id
        id=$(id_of 7000)

        each_decoder assert_lines 7000,7009 cat --from-id "$id" --count 10
        each_decoder assert_lines 1,7000 tac --from-id "$id" --reverse
        assert_lines 6991,7000 cat --from-id "$id" --last 10
        assert_lines 7000,7000 cat --from-id "$(printf %#x "$id")" --count 1
        run -1 decode --from-id 18446744073709551000
        assert_contains "$output" 'has no item'
}

@test "--since and --until keep the instructions between two times" {
        decode --json --raw | jq -r '"\(.timeNs) \(.address)"' >timed
        local since until
        since=$(awk 'NR == 3000 { print $1 }' timed)
        until=$(awk 'NR == 9000 { print $1 }' timed)

        assert_same_lines <(decode --raw --since "${since:0:4}.${since:4}" --until "${until:0:4}.${until:4}") \
                <(awk -v since="$since" -v until="$until" '$1 >= since && $1 <= until { print $2 }' timed)
}

@test "--kind names each instruction's control flow" {
        truth_random_log 1
        truth_bundle b random-1
        awk '{ print $1, $2 }' b.truth/100.details >expected
        assert_same_lines <(ptctl decode b --json --raw | jq -r '"\(.address) \(.flow)"') expected
        assert_same_lines <(ptctl decode b --kind | awk '$1 ~ /^[0-9]+:$/ { print $2, $3 }') expected
        assert_equal "$(cut -d' ' -f2 expected | sort -u | wc -l)" 7
}

@test "--time shows the times of the JSON" {
        assert_same_lines <(decode --time | sed -nE 's/^ +[0-9]+: \[([0-9]+)\.([0-9]+)\] 0x.*/\1\2/p') \
                <(decode --json --raw | jq -r .timeNs)
}

@test "-o writes the same list to a file" {
        assert_prints_nothing decode --raw -o list
        assert_same_lines list "$TRUTH"
}

@test "--only-events is --events without the instructions" {
        assert_same_lines <(decode --json --raw --only-events) <(decode --json --raw --events | grep '"kind":"event"')
        assert_same_lines <(decode --json --raw) <(decode --json --raw --events | grep -v '"kind":"event"')
        assert_same_lines <(decode --json --raw --only-events --last 3) <(decode --json --raw --only-events | tail -n 3)
        assert_equal "$(decode --only-events | grep -c '(event)')" "$(decode --json --only-events | wc -l)"
}

@test "events: CPU changes and system calls are the true ones" {
        decode --json --raw --only-events >events
        assert_equal "$(jq 'select(.event == "cpuChanged") | .cpu' events | xargs)" \
                "$(cut -d' ' -f3 "$TRUTH.details" | uniq | xargs)"
        assert_equal "$(grep -c disabledBySoftware events)" "$(grep -c ' farCall ' "$TRUTH.details")"
}

@test "events: an interrupt names the instruction that runs next" {
        items "$B" 300 | jq -r 'select(.flow or .event == "disabledByHardware") | "\(.kind) \(.address)"' |
                awk '$1 == "event" { due = $2; count++; next } due && due != $2 { wrong = 1 } { due = "" }
                        END { exit wrong || count < 5 }'
}

@test "events: sync points are the PSBs, and clock ticks rise" {
        truth_bundle b work --per-thread --cyc
        ptctl decode b --json --only-events >events
        assert_equal "$(grep -c syncPoint events)" "$(count_psbs b/threads/100.pt)"
        jq -r 'select(.event == "clockTick") | .hardwareClock' events >ticks
        sort --check --numeric-sort ticks
        (($(head -n 1 ticks) >= 0x123456789abc && $(wc -l <ticks) > 20))
}

@test "symbols, source lines and inlined frames agree with addr2line" {
        truth_log inlined work.c -O2 -no-pie -fno-pie -DNOINLINE= -DROUNDS=30
        truth_bundle b inlined
        ptctl decode b --json | jq -r 'select(.module == "inlined" and .line) |
                "\(.address) \([.line, .inlined[]?.line] | join(" "))"' | sort -u >ours
        cut -d' ' -f1 ours | addr2line --addresses --inlines -e "$TRUTH_CACHE/inlined" |
                awk -F'[: ]' '/^0x/ { printf "%s%s", (NR > 1 ? "\n" : ""), $0; next } { printf " %s", $2 } END { print "" }' >theirs
        assert_same_lines ours theirs
        (($(awk 'NF > 2' ours | wc -l) > 10))
}

@test "symbols and mnemonics agree with objdump" {
        decode --json | jq -r 'select(.module == "fixed" and (.mnemonic | IN("call", "ret", "nop", "imul"))) |
                "\(.address[12:]) \(.symbol) \(.mnemonic)"' | sort -u >ours
        objdump -d -Mintel --no-show-raw-insn "$TRUTH_CACHE/fixed" |
                awk '/>:$/ { name = substr($2, 2, length($2) - 3) } /^ +[0-9a-f]+:/ { print substr($1, 1, 6), name, $2 }' |
                sort >theirs
        assert_equal "$(comm -23 ours theirs)" ''
        (($(wc -l <ours) > 15))
}

count_psbs() {
        cat "$@" | od -An -v -tx1 -w1 | tr -d ' \n' | grep -oE '(0282){8}' | wc -l
}

@test "info: sizes, PSB blocks and continuous executions" {
        ptctl info --json "$B" >info.json
        assert_equal "$(jq .traceBytes info.json)" "$(cat "$B"/cpus/*.pt | wc -c)"
        assert_equal "$(jq .psbBlocks info.json)" "$(count_psbs "$B"/cpus/*.pt)"
        assert_equal "$(jq '.threads[] | select(.tid == 300) | .continuousExecutions' info.json)" \
                "$(cat "$B"/cpus/*.switches | od -An -v -td4 -w32 | awk '$6 == 300 && $2 == 32 * 65536' | wc -l)"
        assert_equal "$(jq .clockResolutionNs info.json)" 333
        assert_equal "$(jq '.decoder | .elapsedNs > 0 and .memoryBytesPerItem > 0' info.json)" true
}

@test "info: items, events and errors by kind are what decode lists" {
        log_lifecycle jit jit
        truth_bundle b 'jit work' --cpus 2 --overflow 2000 --pause 6000 --ring 3500 --cyc
        for tid in 100 200; do
                assert_equal "$(ptctl info --json b | jq -cS ".threads[] | select(.tid == $tid) |
                        {items, instructions, errors, events, gaps, errorsByKind, eventsByKind}")" \
                        "$(items b "$tid" | jq -csS 'def count(f): map(select(f)) | length;
                                def kinds(f): map(f // empty) | group_by(.) | map({(.[0]): length}) | add // {};
                                {items: length, instructions: count(.flow), errors: count(.error), events: count(.event),
                                 gaps: count(.gap), errorsByKind: kinds(.error), eventsByKind: kinds(.event)}')"
        done
}

@test "info: how far back each thread's history reaches" {
        local first last

        truth_bundle b 'work other' --cyc --ring 9000
        read -r first last < <(ptctl info --json b | jq -r '.threads[0] | "\(.firstNs) \(.lastNs)"')
        first=$((first - $(head -n 1 b.truth/100.details | cut -d' ' -f4)))
        last=$((last - $(tail -n 1 b.truth/100.details | cut -d' ' -f4)))
        ((${first#-} < 1000 && ${last#-} < 1000))
}

@test "info as text has the same counts" {
        run -0 ptctl info "$B"
        while read -r _ tid count; do
                assert_contains "$(grep -w "$tid" <<<"$output" | tr -d ,)" " $count "
        done <"$B.truth/threads"
}
