#!/usr/bin/env bats
# "why --core": where the bad value came from, and the arguments in the stack.

load common
load ../truth/truth
load ../debug/debug

setup() {
        cd "$BATS_TEST_TMPDIR" || return
}

why_core() {
        ptctl why "$DUMP/bundle" --core "$DUMP/core" "$@"
}

@test "the store that made a pointer null is named, with its thread and how long ago" {
        for level in -O0 -O1; do
                dump_of "routes${level%-O1}" routes.c "$level"
                line=$(marked_line routes.c fault)
                read -r tid id < <(ptctl find "$DUMP/bundle" --line "routes.c:$line" --json | jq -r '"\(.tid) \(.id)"')
                run -0 why_core
                grep -qE "^route->next was null; expire at routes.c:$line stored that [0-9.]+ us earlier, on thread $tid" <<<"$output"
                assert_equal "$(why_core --json | jq -c '.origin[0] | [.action, .function, .line, .tid, .name, .value]')" \
                        "[\"stored\",\"expire\",$line,$tid,\"route->next\",\"null\"]"
                (($(why_core --json | jq -r '.origin[0].id') >= id))
        done
}

@test "without --core, why reads no core dump and shows no data" {
        dump_of routes routes.c -O1
        cp -r "$DUMP/bundle" b
        edit_description b ".ptd.trigger.core = { path: \"$DUMP/core\" }"
        assert_equal "$(ptctl why b --json | jq -c '[.origin, .value, .thread.stack[0].arguments]')" '[null,null,null]'
        assert_equal "$(ptctl why b --core auto --json | jq -r '.origin[0].function')" expire

        run -1 ptctl why "$DUMP/bundle" --core auto
        assert_contains "$output" 'points to no core dump'
        dump_of frames-O0 frames.c -O0
        run -1 ptctl why b --core "$DUMP/core"
        assert_contains "$output" 'of another program'
}

@test "the arguments in the stack are those that gdb reads from the core dump" {
        for level in -O0 -O2; do
                dump_of "arguments$level" arguments.c "$level"
                why_core --json | jq -r '.thread.stack[].arguments[]? | select(.atEntry | not) | "\(.name)=\(.value)"' >ours
                gdb --batch --nx -iex 'set debug-file-directory' -iex 'set print entry-values no' -ex bt \
                        "$TRUTH_CACHE/arguments$level" "$DUMP/core" 2>&1 | grep -oP '[( ]\K\w+=[-\w]+' | sed 's/=0x0$/=null/' >theirs
                # The trace also has those that the program did not keep.
                assert_equal "$(grep -vxFf ours theirs)" ''
                assert_equal "$(why_core --json | jq -r '[.thread.stack[].arguments[]? | select(.value | test("^0x") | not) |
                        "\(.name)=\(.value)"] | join(" ")')" 'counter=null step=-7 depth=0 port=8080 depth=1 port=8080 tag=113 token=41'
        done
        assert_contains "$(why_core)" 'step=-7'
}

@test "compressed DWARF gives the same arguments" {
        local filter='[.thread.stack[].arguments[]? | select(.value | test("^0x") | not)]' plain

        dump_of arguments-O2 arguments.c -O2
        plain=$(why_core --json | jq -c "$filter")
        assert_contains "$plain" '"port"'
        dump_of arguments-zlib arguments.c '-O2 -gz'
        assert_equal "$(why_core --json | jq -c "$filter")" "$plain"
}

@test "each of the classic bugs has its finding, and the line at fault is named" {
        can_dump || skip 'this machine does not write core dumps into the working directory'
        LEVELS=-O2 "$PTD_SOURCE/tests/debug/score" | tee rows
        LEVELS=-O0 "$PTD_SOURCE/tests/debug/score" overflow off-by-one-read | tee -a rows
        assert_equal "$(awk -F' *[|] *' '$3 ~ /^-O/ { print $2, $4, $5 }' rows)" "$(printf '%s\n' \
                'broken-invariant yes traced' 'double-free yes double-free' 'missing-entry yes traced' \
                'off-by-one-read yes untraced' 'off-by-one-write yes traced' 'overflow yes traced' 'race yes traced' \
                'reused-memory yes use-after-free' 'smashed-stack yes traced' 'stale-pointer yes use-after-free' \
                'uninitialised-field yes uninitialised' 'uninitialised-local yes uninitialised' 'zero-divisor yes traced' \
                'overflow yes traced' 'off-by-one-read yes untraced')"
}

@test "memory that was freed and then allocated again is not taken for a use after free" {
        dump_of recycled recycled.c -O1
        assert_equal "$(why_core --json | jq -c '[.value.finding, [.origin[] | .action, .line]]')" \
                "[\"traced\",[\"stored\",$(marked_line recycled.c fault),\"set\",$(marked_line recycled.c source)]]"
}

@test "a free() in a destructor is put down to the code that destroyed the object" {
        dump_of shapes shapes.cc -O2
        assert_equal "$(why_core --json | jq -r .value.finding)" use-after-free
        grep -qE "use after free: Box::~Box.*, under .*clear.* at shapes.cc:$(marked_line shapes.cc fault), freed" <(why_core)
}
