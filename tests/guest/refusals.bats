#!/usr/bin/env bats
# What cannot be done gets one sentence with the remedy, and leaves nothing behind.

load common

setup() {
        enter_test_directory
        systemctl start ptd
}

assert_nothing_left() {
        assert_equal "$(budget_used)" 0
        assert_equal "$(ptctl status --json | json_strings name)" ''
        run ! grep perf_event "/proc/$(systemctl show --value --property=MainPID ptd)/maps"
}

@test "a missing cgroup or unit" {
        refused /no/such -- ptctl start --cgroup /no/such
        refused no-such.service -- ptctl start --unit no-such.service
        assert_nothing_left
}

@test "a size over the budget, or not a power of two" {
        refused budget '64 MiB' -- ptctl start --cgroup "$CGROUP" --buffer-size 128M
        refused 'power of two' -- ptctl start --cgroup "$CGROUP" --buffer-size 3M
        assert_nothing_left
}

@test "a PSB or MTC period that the CPU lacks" {
        refused '0, 1, 2, 3, 4' 5 -- ptctl start --cgroup "$CGROUP" --psb-period 9
        refused '0, 3, 6' 9 -- ptctl start --cgroup "$CGROUP" --mtc-period 4
        assert_nothing_left
}

@test "an existing destination" {
        local destination before

        record_cgroup
        for destination in "$PWD/taken" /var/lib/ptd/taken; do
                mkdir "$destination"
                echo mine >"$destination/file"
                before=$(find "${destination%/*}" -path '*/taken*' -o -name '.*' | sort)

                refused taken exists -- ptctl snapshot "$destination"
                assert_equal "$(find "${destination%/*}" -path '*/taken*' -o -name '.*' | sort)" "$before"
                assert_equal "$(<"$destination/file")" mine
                rm -r "$destination"
        done
}

@test "a stopped daemon" {
        systemctl stop ptd.socket ptd
        refused 'systemctl start ptd' -- ptctl start --cgroup "$CGROUP"
        refused 'systemctl start ptd' -- ptctl snapshot bundle
        [[ ! -e bundle ]]
}

@test "a caller without permission" {
        refused ptd group -- as_user ptctl start --cgroup "$CGROUP"
        assert_nothing_left
}

@test "PT held by perf" {
        local perf

        perf record --quiet --no-buildid --no-bpf-event --output=perf.data --event=intel_pt//u --snapshot -- \
                bash -c 'touch running; exec sleep infinity' 3>&- &
        perf=$!
        wait_until test -e running

        refused perf -- ptctl start --cgroup "$CGROUP"
        kill "$perf"
        wait "$perf" || true
        assert_nothing_left

        record_cgroup
}

@test "--source intel-pt with no PT" {
        local daemon

        # A private daemon, for which the kernel lists no PMU.
        # shellcheck disable=SC2016 # The inner shell expands them.
        unshare --mount bash -c 'mount -t tmpfs none /sys/bus/event_source/devices &&
                exec ptd --socket "$PWD/socket" --state-dir "$PWD/state"' 3>&- &
        daemon=$!
        wait_until test -S socket

        refused 'Intel PT' sample -- ptctl start --socket socket --cgroup "$CGROUP" --source intel-pt
        assert_equal "$(budget_used --socket socket)" 0
        kill "$daemon"
        wait "$daemon"
}
