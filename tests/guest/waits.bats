#!/usr/bin/env bats
# Slow calls and hangs with Intel PT, under the shipped unit.
# shellcheck disable=SC2034,SC2154 # The variables are shared with tests/waits.bash.

load common
load ../waits

setup() {
        enter_test_directory
        systemctl start ptd
        while ptctl rm last 2>/dev/null; do :; done
        PROGRAMS=/usr/local/bin STORE=/var/lib/ptd START_OPTIONS=(--buffer-size 2M)
        export SLOW_EVERY=50 ONCE=1
}

@test "a lock convoy is named, and the timed function decodes without a gap" {
        assert_lock_convoy_is_named
        # Another thread of the convoy may have waited longer, and still be waiting.
        ptctl calls last --slowest handle_request --tid "$(jq .thread.tid answer)" --json >slowest
        assert_contains "$(jq --raw-output .cause.explanation slowest)" "which thread $pid held while in reload_config"
        assert_equal "$(jq '.differences[0] | .slowest.offCpuNs > 3e8' slowest)" true
        assert_equal "$(jq '.slowest | [.start, .end]' --compact-output slowest)" '["call","return"]'
}

@test "a rare expensive branch is named" {
        assert_expensive_branch_is_named
}

@test "a slow disk write is named" {
        mountpoint --quiet /sys/kernel/config || mount --types configfs none /sys/kernel/config
        mkdir /sys/kernel/config/nullb/slow
        echo 2 >/sys/kernel/config/nullb/slow/irqmode
        echo 700000000 >/sys/kernel/config/nullb/slow/completion_nsec
        echo 1 >/sys/kernel/config/nullb/slow/power
        ln -s /dev/slow orders
        assert_disk_is_named
        # null_blk completes its requests from a timer, so either may be named.
        assert_matches "$(jq --raw-output '.slowCall.shares[0].wokenBy.kind' answer)" '^(disk|timer)$'
}

@test "CPU throttling is named" {
        echo +cpu >"$CGROUP_MOUNT/cgroup.subtree_control"
        echo '5000 100000' >"$CGROUP_MOUNT$CGROUP/cpu.max"
        serve_timed 400ms render_page requests throttle 1
        await_slow_call
        assert_contains "$sentence" "of it throttled by its cgroup's CPU limit"
}

@test "a watchdog's kill is explained as the hang that it was" {
        ptctl start --unit hung --wait --on crash --buffer-size 2M
        systemd-run --unit hung --same-dir --property WatchdogSec=5s --property LimitCORE=0 hangs self
        wait_until test -e "$STORE/last"
        assert_matches "$(why last '.finding + " " + .explanation')" '^deadlock Deadlock: .* in relock .* misses its watchdog'

        ptctl rm last
        systemctl reset-failed hung
        systemd-run --unit hung --same-dir --property WatchdogSec=5s --property LimitCORE=0 hangs queue
        wait_until test -e "$STORE/last"
        # The time is unknown if it blocked before the recording found the new unit.
        assert_matches "$(why last .explanation)" '^The service hung (for .*, blocked )?in pause, called by main[^;]*; .* misses its watchdog'
        systemctl reset-failed hung
}
