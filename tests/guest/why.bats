#!/usr/bin/env bats
# What the verbs make of history and state together, as the daemon records them with Intel PT.
# shellcheck disable=SC2154,SC2016 # start_in_cgroup sets pid, and inner shells expand their own variables.

load common
load ../crashes
load ../services/services

CONF=/etc/ptd/ptd.conf.d/test.conf
# Each look costs the emulator more than the daemon's work does.
export WAIT_STEP=0.5

setup() {
        enter_test_directory
        ulimit -Sc 0
}

# start_relay ROUNDS OPTION...
start_relay() {
        start_in_cgroup relay "$1"
        wait_until test -e ready
        record_cgroup --name "why$BATS_TEST_NUMBER" --buffer-size 64K "${@:2}"
}

is_saved() {
        compgen -G "/var/lib/ptd/why$BATS_TEST_NUMBER-*" >/dev/null
}

# Prints the explanation, and then what the filter makes of the report.
explain() {
        wait_until is_saved
        ptctl why --json /var/lib/ptd/"why$BATS_TEST_NUMBER"-* | jq -r '
                def own: [.stack[] | select(.module == "relay" and .function != "_start")];
                def names: own | map(.function) | join(" ");
                .explanation, '"$1"
}

@test "the trace leads up to the fault, and the state supplies older callers and idle threads" {
        start_relay 300000 --on crash
        touch gate
        run -0 explain '(.thread | .reached, names, (own | map(.evidence) | join(" ")), .lastCalls[-1].function),
                ([.otherThreads[] | own[-1].function] | sort | join(" "))'
        [[ ${lines[0]} == 'read_quota at relay.c:'*' faulted on: mov'*'(address 0x0, a null pointer)' ]]
        assert_equal "${lines[*]:1}" 'true read_quota refuse serve main history history history state step nap stay_busy'

        run -0 ptctl calls last --function main --depth 2
        [[ $output == *' main  (began earlier)'*'   serve  (began earlier)'* ]]
}

@test "a crash during a pause has its place from the state, and no stale calls" {
        start_relay 0 --on crash
        ptctl pause
        touch gate
        run -0 explain '(.thread | .reached, names, (.lastCalls | length))'
        assert_contains "${lines[0]}" 'read_quota at relay.c:'
        assert_equal "${lines[*]:1}" 'false read_quota refuse serve main 0'
}

@test "so has one while the unit is lent to another tool" {
        start_relay 0 --on crash
        ptctl yield -- sh -c 'touch gate && while grep -qs "^State:.[^Z]" "/proc/$0/status"; do sleep 0.1; done' "$pid"
        run -0 explain '(.thread | .reached, names)'
        assert_contains "${lines[0]}" 'read_quota at relay.c:'
        assert_equal "${lines[*]:1}" 'false read_quota refuse serve main'
}

@test "with the daemon held up and the ring overwritten, a crash keeps its last instruction" {
        # At real-time priority, the threads take turns in the same way on any machine.
        "$PTD_SOURCE/tests/guest/race" --crash 2 . chrt --fifo 1
        run -0 "$PTD_SOURCE/tests/guest/race" --judge .
        assert_contains "$output" '2 of 2'
        assert_contains "$(ptctl why last)" 'Call stack, rebuilt from the trace'
}

summaries() {
        cat /var/lib/ptd/"why$BATS_TEST_NUMBER"-*/.ptd-label.json 2>/dev/null | json_strings explanation
}

# has_explained COUNT TEXT: the daemon has had so many bundles explained, each beginning so.
has_explained() {
        (($(summaries | grep --count "^$2") == $1))
}

@test "each of four workers that crash together is explained, and no bundle has their secret" {
        record_cgroup --name "why$BATS_TEST_NUMBER" --buffer-size 64K --on crash
        SECRET=$PLANTED in_cgroup "$PTD_BUILD/tests/control/crasher" raise-again workers secret fault
        wait_until has_explained 4 'read_quota at crasher.c:'
        assert_keeps_secret /var/lib/ptd/last
}

@test "a unit that crashes as it starts is explained, five times of five" {
        local round

        record --name "why$BATS_TEST_NUMBER" --buffer-size 64K --unit early --wait --on crash
        for round in {1..5}; do
                systemd-run --quiet --wait --collect --unit=early --property=LimitCORE=0 bare-crash || true
                wait_until has_explained "$round" 'crash at bare-crash.c:'
        done
}

is_armed() {
        [[ $(ptctl metrics) == *'ptd_trigger_armed{'*'function="refuse"} 1'* ]]
}

@test "a function trigger in ptd.conf fires, and the thread is where it was at the hit" {
        printf '%s\n' "[recording why$BATS_TEST_NUMBER]" "cgroup = $CGROUP" 'buffer-size = 256K' \
                "on = function:refuse@$(command -v relay)" >"$CONF"
        systemctl start ptd
        systemctl reload ptd
        # No tail is kept for a function trigger, so the ring must last until the daemon wakes.
        start_in_cgroup relay 1000
        wait_until is_armed
        touch gate
        run -0 explain '(.thread | .reached, names)'
        assert_contains "${lines[0]}" 'refuse was called by serve at relay.c:'
        assert_equal "${lines[*]:1}" 'true refuse serve main'
        rm "$CONF"
        systemctl reload ptd
}

@test "Debian's Redis, as a unit" {
        systemctl start ptd
        service_build redis "$PWD"
        service_crash_as_unit redis "$PWD"
        run -0 ptctl why bundle
        assert_contains "$output" $'\ndebugCommand at '
        assert_contains "$output" 'Last calls'
}
