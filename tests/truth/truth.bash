# Helpers for bats files that compare ptctl with true execution; docs/internals/testing.md explains them.
# Load it after tests/cli/common.bash. Programs and logs are made once per bats run, when first used.

TRUTH_PROGRAMS=$PTD_SOURCE/tests/truth/programs
TRUTH_CACHE=$BATS_RUN_TMPDIR/truth
export PATH="$PTD_BUILD/tests/truth:$PATH"

# Usage: truth_compile NAME SOURCE [FLAG...]
# Builds $TRUTH_CACHE/NAME. A SOURCE without a slash is in tests/truth/programs.
truth_compile() {
        local program=$TRUTH_CACHE/$1 source=$2 compiler=cc

        [[ -e $program ]] && return
        [[ $source == */* ]] || source=$TRUTH_PROGRAMS/$source
        [[ $source == *.cc ]] && compiler=c++
        mkdir -p "$TRUTH_CACHE"
        "$compiler" -O1 -g -pthread -D_GNU_SOURCE -Wl,--build-id -o "$program" "$source" "${@:3}"
}

# Usage: truth_record NAME [--from FUNCTION] [--steps N] PROGRAM [ARGUMENT...]
# Single-steps a command into the log NAME, at about 30,000 instructions a second. It runs in $TRUTH_CACHE.
truth_record() {
        local log=$TRUTH_CACHE/$1.log

        [[ -e $log ]] && return
        (cd "$TRUTH_CACHE" && timeout 120 ptd-truth record -o "$log.partial" "${@:2}" >/dev/null)
        mv "$log.partial" "$log"
}

# Usage: truth_log NAME SOURCE [FLAG...]
# Compiles a program and records it from main().
truth_log() {
        truth_compile "$@"
        truth_record "$1" --from main "./$1"
}

# "work" and "other" have different code at the same addresses; "fixed" is not PIE.
log_three_programs() {
        truth_log work work.c
        truth_log other work.c -DWORK_SEED=2 -DROUNDS=300
        truth_log fixed work.c -DWORK_SEED=3 -DROUNDS=300 -no-pie -fno-pie
}

# Usage: truth_random_log SEED
# Makes the log random-SEED, of a generated program.
truth_random_log() {
        mkdir -p "$TRUTH_CACHE"
        ptd-truth generate "$1" >"$TRUTH_CACHE/random-$1.s"
        truth_compile "random-$1" "$TRUTH_CACHE/random-$1.s" -nostdlib -static -Wl,-z,noexecstack
        truth_record "random-$1" "./random-$1"
}

# Usage: truth_bundle DIR 'LOG...' [OPTION...]
# Writes the bundle DIR and the truth DIR.truth. The threads of the first log are numbered from 100, those
# of the second from 200. "ptd-truth bundle" lists the options.
truth_bundle() {
        local name logs=()

        for name in $2; do
                logs+=("$TRUTH_CACHE/$name.log")
        done
        rm -rf "$1" "$1.truth"
        ptd-truth bundle -o "$1" "${@:3}" "${logs[@]}"
}

# Usage: truth_symbol NAME SYMBOL
# The address of a symbol in a program that is not PIE, as "decode --raw" prints it.
truth_symbol() {
        nm "$TRUTH_CACHE/$1" | awk -v name="$2" '$3 == name { print "0x" $1 }'
}

# Usage: each_decoder COMMAND...
# Runs the command with each combination of --engine and --jobs added. Do not test its status: that would
# switch "set -e" off inside the command, and only the last of its checks would count.
each_decoder() {
        local engine jobs

        for engine in fast libipt; do
                for jobs in 1 2; do
                        echo "$1 with --engine $engine --jobs $jobs" >&2
                        "$@" --engine "$engine" --jobs "$jobs"
                done
        done
}

# Usage: assert_thread_exact DIR TID [OPTION...]
assert_thread_exact() {
        ptctl decode "$1" --raw --tid "$2" "${@:3}" >"$BATS_TEST_TMPDIR/decoded" &&
                assert_same_lines "$BATS_TEST_TMPDIR/decoded" "$1.truth/$2"
}

# Usage: assert_counts_exact DIR [OPTION...]
assert_counts_exact() {
        assert_equal "$(ptctl info --json "$@" |
                jq -r '.threads[] | select(.instructions > 0) | "\(.pid) \(.tid) \(.instructions)"' | sort)" \
                "$(grep -v ' 0$' "$1.truth/threads" | sort)"
}

# Usage: assert_exact DIR
# Every decoder gives every thread its true instructions, address for address, and counts them right.
assert_exact() {
        local tid

        grep -qv ' 0$' "$1.truth/threads"
        while read -r _ tid _; do
                each_decoder assert_thread_exact "$1" "$tid"
        done < <(grep -v ' 0$' "$1.truth/threads")
        each_decoder assert_counts_exact "$1"
}

# Usage: lldb_addresses DIR INDEX
# The instructions that LLDB finds in a bundle's thread, which it counts from 1.
lldb_addresses() {
        lldb-22 --batch --no-lldbinit -o "trace load $1/trace.json" \
                -o "thread trace dump instructions --all --forwards --raw $2" |
                awk '$1 ~ /^[0-9]+:$/ && NF == 2 { print $2 }'
}

# Usage: items DIR TID [OPTION...]
# A thread's whole timeline, one JSON object a line.
items() {
        ptctl decode "$1" --json --raw --events --tid "$2" "${@:3}"
}

# Usage: gaps DIR TID [OPTION...]
# The kinds of gap in a thread's timeline, each once.
gaps() {
        ptctl decode "$1" --json --raw --tid "$2" "${@:3}" | jq -rs 'map(.error // .event // empty) | unique | join(" ")'
}

# Usage: assert_no_gaps DIR
assert_no_gaps() {
        assert_equal "$(ptctl info --json "$1" | jq -c '[.gaps, .errors, .unattributed.stretches]')" '[0,0,0]'
}

# Everything that may not depend on the decoder.
whole_decode() {
        ptctl decode --json --raw --events "$@" && ptctl info --json "$@" | jq 'del(.decoder)'
}

assert_decodes_like() {
        whole_decode "${@:2}" >"$BATS_TEST_TMPDIR/other" && assert_same_lines "$BATS_TEST_TMPDIR/other" "$1"
}

# Usage: assert_decoders_agree DIR [OPTION...]
# On every item, with its id and time, and on every count.
assert_decoders_agree() {
        whole_decode "$@" >"$BATS_TEST_TMPDIR/default"
        each_decoder assert_decodes_like "$BATS_TEST_TMPDIR/default" "$@"
}

# Usage: edit_description DIR FILTER
edit_description() {
        jq "$2" "$1/trace.json" >"$1/edited.json"
        mv "$1/edited.json" "$1/trace.json"
}
