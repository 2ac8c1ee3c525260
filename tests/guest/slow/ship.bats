#!/usr/bin/env bats
# ptd-ship.service as it is installed. rclone is slow under emulation, so no suite runs this:
#     tests/guest/run tests/guest/slow/ship.bats

load ../common
load ../../control/rclone

DROP_IN=/run/systemd/system/ptd-ship.service.d
SERVER_CGROUP=/server

teardown() {
        [[ ${BATS_TEST_COMPLETED-} ]] || journalctl --quiet --no-pager --unit=ptd-ship --lines=30
        systemctl stop ptd-ship
        rm -rf /etc/ptd/rclone.conf "$DROP_IN"
        remove_cgroup "$SERVER_CGROUP"
        reset_guest
}

has_failed_once() {
        journalctl --quiet --unit=ptd-ship | grep -q 'did not arrive'
}

@test "the unit waits for its configuration, and resumes after the server is killed in mid-transfer" {
        local name

        busybox ip link set lo up
        mkdir -p "$DROP_IN"
        # The limit keeps the transfer going until the server is killed.
        printf '%s\n' '[Service]' 'Environment=RCLONE_BWLIMIT=128k RCLONE_LOW_LEVEL_RETRIES=1' >"$DROP_IN/test.conf"
        systemctl daemon-reload
        systemctl start ptd-ship
        assert_equal "$(systemctl is-active ptd-ship)" inactive

        record_cgroup --on crash
        in_cgroup "$PTD_BUILD/tests/control/crasher" fault || true
        wait_until test -e /var/lib/ptd/last
        name=$(readlink /var/lib/ptd/last)

        start_server
        (umask 077 && rclone_configuration >/etc/ptd/rclone.conf)
        systemctl start ptd-ship
        wait_until is_receiving
        kill_server
        wait_until has_failed_once
        arrived 0

        start_server
        wait_until arrived 1
        ptctl verify remote/*/"$name.tar.zst"
        [[ -e /var/lib/ptd/$name ]]
        assert_equal "$(systemctl show --value --property=NRestarts ptd-ship)" 0
}
