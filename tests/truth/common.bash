# Loaded by the bats files of this folder: the helpers, and the logs that several of them use.

load ../cli/common
load truth

setup() {
        cd "$BATS_TEST_TMPDIR" || return
}

# Usage: log_lifecycle NAME ARGUMENT...
log_lifecycle() {
        truth_compile lifecycle lifecycle.c
        truth_record "$1" --from main ./lifecycle "${@:2}"
}

compile_plugins() {
        truth_compile first.so plugin.c -shared -fPIC
        truth_compile second.so plugin.c -shared -fPIC -DWORK_SEED=3
}

# Usage: assert_exact_both_ways 'LOG...' [OPTION...]
# As the bundles "per-thread" and "per-cpu".
assert_exact_both_ways() {
        truth_bundle per-thread "$@" --cpus 2 --per-thread
        assert_exact per-thread
        truth_bundle per-cpu "$@" --cpus 2
        assert_exact per-cpu
}

# Usage: assert_time_never_decreases DIR TID
assert_time_never_decreases() {
        items "$1" "$2" | jq -r '.timeNs // empty' >times.txt
        [[ -s times.txt ]]
        sort --check --numeric-sort times.txt
}

# Usage: assert_gaps_mark_losses DIR TID
# Wherever instructions between two decoded ones were lost, the timeline has a gap.
assert_gaps_mark_losses() {
        ptctl decode "$1" --json --raw --tid "$2" | jq -r 'if .gap then "gap" else .kind end' |
                awk -v details="$1.truth/$2.details" '
                        $1 == "gap" { marked = 1; next }
                        { getline <details }
                        seen && $5 != ordinal + 1 && !marked { print "no gap before " $0; exit 1 }
                        { seen = 1; marked = 0; ordinal = $5 }
                        END { if (!seen) { print "no instruction was decoded"; exit 1 } }'
}

# Usage: assert_nothing_invented DIR TID [OPTION...]
# Some instructions may be lost, but each run of them between two gaps really ran so, and in that order.
# Leaves the addresses in the file "decoded".
assert_nothing_invented() {
        ptctl decode "$1" --json --raw --tid "$2" "${@:3}" >decoded.json || return
        jq -r 'if .gap then "gap" else .address end' decoded.json >runs || return
        grep -v gap runs >decoded || { echo "no instruction of thread $2 was decoded" >&2 && return 1; }
        tr -d '\n' <runs | sed 's/gap/\n/g' | awk -v joined=<(tr -d '\n' <"$1.truth/$2") '
                BEGIN { getline rest <joined }
                $0 == "" { next }
                !(at = index(rest, $0)) { print "run " NR ", from " substr($0, 1, 18) ", never ran so"; exit 1 }
                { rest = substr(rest, at + length($0)) }'
}
