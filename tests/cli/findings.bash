# What "why" concludes, for tests that run a daemon.
# shellcheck disable=SC2034 # the tests read said.

last_is_not() {
        [[ $(readlink "$STORE/last") != "$1" ]]
}

# finding_for COMMAND...: runs it to its end, and sets $said.
finding_for() {
        local before

        before=$(readlink "$STORE/last") || true
        in_cgroup "$@" || true
        wait_until last_is_not "$before"
        said=$(finding_in last)
}

# finding_in BUNDLE [OPTION...]: without line numbers.
finding_in() {
        ptctl why --json "$@" | jq --raw-output '"\(.finding): \(.explanation)" | gsub(" at [a-z-]+[.](cc?|go|rs):[0-9]+"; "")'
}
