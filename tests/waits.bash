# What the tests of slow calls and hangs share, on the host and in the guest. The caller sets PROGRAMS to where they are
# built, and STORE.
# shellcheck disable=SC2154 # start_in_cgroup sets pid.

# why BUNDLE FILTER: what jq makes of the answer.
why() {
        ptctl why "$1" --json | jq --raw-output --compact-output "$2"
}

# is_armed [BREAKPOINTS]
is_armed() {
        [[ $(ptctl status --json) =~ \"breakpoints\":\ ?([0-9]+) ]] && ((BASH_REMATCH[1] >= ${1:-1}))
}

# serve_timed TIME FUNCTION PROGRAM ARGUMENT...: runs it under a slow trigger, and sets pid. It goes before the other
# tests' programs, so that its ordinary calls are not made slow by waiting for a CPU.
serve_timed() {
        start_in_cgroup nice -n -20 "$PROGRAMS/$3" "${@:4}"
        # An exec changes /proc/PID/exe before it maps the program.
        wait_until grep --quiet " r-xp .*/$3\$" "/proc/$pid/maps"
        ptctl start --cgroup "$CGROUP" --on "slow:$1:$2" --trigger-burst 1 "${START_OPTIONS[@]}"
        wait_until is_armed
        # So that all of its calls are timed, the daemon must have learnt where they return to.
        [[ $2 != handle_request ]] || wait_until is_armed 2
        touch go
}

# Sets sentence, and ends the service.
await_slow_call() {
        wait_until test -e "$STORE/last"
        kill "$pid"
        ptctl why last --json >answer
        sentence=$(jq --raw-output .explanation answer)
        echo "$sentence"
        assert_equal "$(jq --raw-output .finding answer)" slow-call
}

assert_matches() {
        [[ $1 =~ $2 ]] || { printf 'expected a match of: %s\nbut got: %s\n' "$2" "$1" >&2 && return 1; }
}

TOOK='^handle_request took [0-9.]+ m?s, against a median of [0-9.]+ [nmu]s; [0-9.]+ m?s of it'

assert_lock_convoy_is_named() {
        serve_timed 400ms handle_request requests lock
        await_slow_call
        assert_matches "$sentence" "$TOOK waiting for a lock in cache_get, which thread $pid held while in reload_config"
}

assert_expensive_branch_is_named() {
        serve_timed 400ms handle_request requests branch
        await_slow_call
        assert_matches "$sentence" "^handle_request (took|had not returned) .* running(, of which the history holds .*,)? in rebuild_index"
}

assert_disk_is_named() {
        serve_timed 400ms handle_request requests disk
        await_slow_call
        assert_matches "$sentence" "^handle_request (took|had not returned) .* waiting for the disk in pwrite64, called by save_order"
}

assert_throttling_was_named() {
        await_slow_call
        assert_matches "$sentence" "^handle_request (took|had not returned) .* throttled by its cgroup's CPU limit"
}

tid_named() {
        basename "$(dirname "$(grep --line-regexp --files-with-matches "$1" "/proc/$pid/task"/*/comm)")"
}

all_threads_sleep() {
        stays_asleep 0.1 "/proc/$pid/task"/*/status && ! grep --quiet '^State:.R' "/proc/$pid/task"/*/status
}

# start_hung HOW: and waits until every thread sleeps.
start_hung() {
        start_in_cgroup "$PROGRAMS/hangs" "$1"
        wait_until test -e ready
        wait_until all_threads_sleep
}

# assert_deadlock BUNDLE DEBIT_TID CREDIT_TID
assert_deadlock() {
        assert_equal "$(why "$1" '[.finding, (.cycle | map([.function, .tid, .waitsFor]) | sort)]')" \
                "[\"deadlock\",[[\"credit\",$3,$2],[\"debit\",$2,$3]]]"
}
