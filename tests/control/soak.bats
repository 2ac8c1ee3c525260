#!/usr/bin/env bats
# Run by "make soak", on a build without the sanitizers, which hold on to freed memory.

load ../cli/common
load ../cli/daemon

setup() {
        prepare_daemon
}

@test "many rounds of start, snapshot and stop leave memory and descriptors flat" {
        start_subject thread ready wait
        "$PTD_BUILD/tests/control/soak" "${ROUNDS:-10000}" "$CGROUP" "${DAEMON_COMMAND[@]}" --quiet | sed -u 's/^/# /' >&3
        assert_equal "${PIPESTATUS[0]}" 0
}
