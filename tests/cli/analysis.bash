# Helpers for the tests of why, calls, profile and symbols. Load it after common and ../truth/truth.

PROGRAMS=$PTD_SOURCE/tests/cli/analysis
BUNDLE=$BATS_TEST_TMPDIR/bundle

# Usage: run_of PROGRAM ARGUMENT [OPTION...]
# Makes $BUNDLE of a compiled program's run from main(), with the options of "ptd-truth bundle".
run_of() {
        truth_record "$1-$2" --from main ${STEPS:+--steps "$STEPS"} "./$1" ${2:+"$2"}
        truth_bundle "$BUNDLE" "$1-$2" "${@:3}"
}

# Usage: stacks_at FUNCTION [OPTION...]
# The stack at each call of a function, outermost first, without the frames of libraries.
stacks_at() {
        ptctl calls "$BUNDLE" --json "${@:2}" | jq -nr --arg name "$1" '
                foreach (inputs | select(.type == "call")) as $call ([]; .[:$call.depth] + [$call];
                        select($call.function == $name) | .[:-1]
                        | map(select(.module | test("^(lib|ld-)") | not) | .function) | join(" "))'
}

# Usage: assert_stacks STACK...
# probe() was called with these stacks. "3 x STACK" stands for three in a row.
assert_stacks() {
        assert_equal "$(stacks_at probe | uniq -c | sed -E 's/^ *1 //; t; s/^ *([0-9]+) /\1 x /')" \
                "$(printf '%s\n' "$@")"
}

# Usage: line_of FILE COMMENT
line_of() {
        grep -nF "/* $2 */" "$PROGRAMS/$1" | cut -d: -f1
}

# Usage: profile_of FUNCTION FILTER [OPTION...]
profile_of() {
        ptctl profile "$BUNDLE" --json "${@:3}" |
                jq -r --arg name "$1" ".functions[] | select(.function == \$name) | $2"
}
