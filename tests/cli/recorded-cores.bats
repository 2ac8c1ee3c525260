#!/usr/bin/env bats
# The core dumps of crashes that the daemon caught, with samples for their history.
# shellcheck disable=SC2016 # The dollars are for gdb.

load common
load daemon
load ../truth/truth
load ../debug/debug

setup() {
        can_dump || skip 'this machine does not write core dumps into the working directory'
        prepare_daemon
        start_daemon
        record_crashes
        truth_compile routes "$DEBUG_PROGRAMS/routes.c" -Wl,-z,now -O1
        ulimit -c unlimited
}

crash() {
        in_cgroup "$@" || true
        wait_until test -e "$STORE/last"
}

@test "the bundle leads to its core dump, which gives the values at the crash and no earlier ones" {
        crash "$TRUTH_CACHE/routes"
        run -0 ptctl why last --core auto
        assert_contains "$output" 'samples do not show where that came from'
        assert_contains "$output" 'bonus=23'
        run -0 in_gdb last bt 'print route->next' reverse-stepi
        assert_contains "$output" ' in main ('
        assert_contains "$output" '$1 = (struct route *) 0x0'
        assert_contains "$output" 'No more reverse-execution history.'
}

@test "after a crash handler, the arguments are those at the fault" {
        crash "$TRUTH_CACHE/routes" handled
        assert_equal "$(ptctl why last --core auto --json | jq -c '.thread.stack[0] | [.function, .arguments[1]]')" \
                '["weigh",{"name":"bonus","value":"23","grade":"proven"}]'
        assert_contains "$(in_gdb last 'print epoch')" 'Cannot access memory'
}

@test "a core dump from a pid namespace is taken, though it has other ids" {
        unshare --pid --fork true || skip 'this machine makes no pid namespaces'
        crash unshare --pid --fork sh -c '"$0"; true' "$TRUTH_CACHE/routes"
        assert_contains "$(ptctl why last --core auto)" 'bonus=23'
}
