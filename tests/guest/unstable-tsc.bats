#!/usr/bin/env bats
# A kernel that offers no TSC conversion, without which a CPU's trace cannot be given to threads.
# guest: --unstable-tsc

load common

@test "without a TSC conversion, per-CPU PT is refused and a thread can still be traced" {
        stopped_in_cgroup bare-walk
        systemctl start ptd
        refused TSC -- ptctl start --cgroup "$CGROUP" --source intel-pt

        record --tid "$pid"
        run_to_end "$pid"
        ptctl snapshot bundle
        assert_exact bundle "$pid" "$(truth bare-walk)"
}
