#!/usr/bin/env bats
# Recordings that stay: through reloads, restarts of their unit and of the daemon, and CPU hotplug.
# shellcheck disable=SC2154 # stopped_in_cgroup sets pid.

load common

CONF=/etc/ptd/ptd.conf.d/test.conf

teardown() {
        echo 1 >/sys/devices/system/cpu/cpu1/online
        systemctl stop walker.service || true
        rm -f "$CONF" /run/systemd/system/walker.service
        reset_guest
}

# standing LINE...: defines the recording "web".
standing() {
        printf '%s\n' '[recording web]' 'buffer-size = 1M' "$@" >"$CONF"
        systemctl start ptd
        systemctl reload ptd
}

state_is() {
        [[ $(ptctl status --json | json_strings state) == "$1" ]]
}

# The service stops itself, so that the test decides when bare-walk runs.
define_walker() {
        printf '%s\n' '[Unit]' DefaultDependencies=no '[Service]' "$@" \
                "ExecStart=/bin/busybox sh -c 'kill -STOP \$\$\$\$; exec $(command -v bare-walk)'" \
                >/run/systemd/system/walker.service
}

# Starts the service, lets it run to its end, and sets $pid.
walk() {
        systemctl start walker
        pid=$(systemctl show --value --property=MainPID walker)
        wait_until is_stopped "$pid"
        wait_until state_is recording
        run_to_end "$pid"
        wait_until state_is waiting
}

assert_walked() {
        assert_ends_with "$(addresses "$1" "$2")" "$(truth bare-walk)"
}

@test "a recording waits for its unit, and keeps each run through restarts" {
        local first

        standing 'unit = walker'
        state_is waiting
        define_walker
        walk
        first=$pid
        walk

        ptctl snapshot bundle
        assert_walked bundle "$first"
        assert_walked bundle "$pid"
}

@test "waiting for a unit that does not exist costs no wake-up" {
        local tasks

        standing 'unit = walker'
        tasks=/proc/$(systemctl show --value --property=MainPID ptd)/task
        wait_until stays_asleep 2 "$tasks"/*/status
}

@test "a recording still starts if its cgroup's parent is made anew while it waits" {
        mkdir "/sys/fs/cgroup$CGROUP/parent"
        standing "cgroup = $CGROUP/parent/child"

        rmdir "/sys/fs/cgroup$CGROUP/parent"
        mkdir -p "/sys/fs/cgroup$CGROUP/parent/child"
        wait_until state_is recording
}

@test "it follows its unit into another slice" {
        define_walker
        standing 'unit = walker'
        walk

        define_walker Slice=tested-inner.slice
        systemctl daemon-reload
        walk
        assert_contains "$(ptctl status --json | json_strings cgroup)" /tested.slice/tested-inner.slice/walker.service
        ptctl snapshot bundle
        assert_walked bundle "$pid"
}

@test "a bad file fails systemctl reload, names its line, and leaves the history alone" {
        stopped_in_cgroup bare-walk
        standing "cgroup = $CGROUP"
        run_to_end "$pid"

        echo 'on = fire' >>"$CONF"
        run ! systemctl reload ptd
        journalctl --sync
        assert_contains "$(journalctl --unit=ptd --lines=10)" "$CONF:4: 'fire' is no trigger"

        standing "cgroup = $CGROUP"
        ptctl snapshot bundle
        assert_exact bundle "$pid" "$(truth bare-walk)"
}

@test "it comes back after the daemon is killed, and survives CPU hotplug" {
        standing "cgroup = $CGROUP"
        systemctl kill --signal=KILL ptd
        wait_until state_is recording

        echo 0 >/sys/devices/system/cpu/cpu1/online
        echo 1 >/sys/devices/system/cpu/cpu1/online
        state_is recording
        stopped_in_cgroup bare-walk
        taskset --pid --cpu-list 1 "$pid"
        run_to_end "$pid"

        ptctl snapshot bundle
        assert_exact bundle "$pid" "$(truth bare-walk)"
}

@test "two recordings share the unit, and adding or removing one keeps the other's history" {
        local first

        CGROUP=$CGROUP/a stopped_in_cgroup bare-walk
        first=$pid
        record --cgroup "$CGROUP/a"
        run_to_end "$first"

        CGROUP=$CGROUP/b stopped_in_cgroup bare-sort
        record --cgroup "$CGROUP/b"
        run_to_end "$pid"
        assert_equal "$(ptctl status --json | grep -oP '"shared": ?\K\w+' | xargs)" 'false false'
        refused 'Recording "a" holds' -- ptctl start --cgroup "$CGROUP" --cyc

        ptctl snapshot --name b --compact b
        ptctl stop --name b
        ptctl snapshot a
        assert_exact a "$first" "$(truth bare-walk)"
        assert_exact b "$pid" "$(truth bare-sort)"
        assert_equal "$(threads a | cut -d' ' -f1) $(threads b | cut -d' ' -f1)" "$first $pid"
}

@test "the unit is taken back after ptctl yield is killed, once perf lets go" {
        local ptctl

        record_cgroup
        # shellcheck disable=SC2016 # The inner shell expands it.
        ptctl yield -- perf record --quiet --no-buildid --no-bpf-event --output=perf.data --event=intel_pt//u \
                --snapshot -- bash -c 'echo $$ >borrower; exec sleep infinity' 3>&- &
        ptctl=$!
        wait_until test -s borrower

        kill -KILL "$ptctl"
        wait "$ptctl" || true
        state_is yielded
        kill "$(<borrower)"
        wait_until state_is recording

        stopped_in_cgroup bare-walk
        run_to_end "$pid"
        ptctl snapshot bundle
        assert_exact bundle "$pid" "$(truth bare-walk)"
}

@test "the documented drop-ins work" {
        local drop_in=/run/systemd/system/ptd.service.d

        mkdir "$drop_in"
        install -d -o ptd -g ptd -m 750 /srv/ptd
        printf '[daemon]\nstate-dir = /srv/ptd\n' >"$CONF"
        printf '%s\n' '[Service]' ReadWritePaths=/srv/ptd {AmbientCapabilities,CapabilityBoundingSet}=~CAP_SYS_ADMIN \
                "ExecStartPost=ptctl start --cgroup $CGROUP --wait --on function:crash@$(command -v bare-crash)" \
                >"$drop_in/test.conf"
        sysctl kernel.perf_event_paranoid=2
        systemctl daemon-reload
        systemctl restart ptd
        run ptctl snapshot /srv/ptd/bundle

        systemctl stop ptd
        sysctl kernel.perf_event_paranoid=3
        rm -r "$drop_in"
        systemctl daemon-reload
        [[ -f /srv/ptd/bundle/trace.json ]]
}
