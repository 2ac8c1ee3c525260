#!/usr/bin/env bats
# Large services, and being a good citizen of a host whose files and mounts come and go.
# shellcheck disable=SC2154 # daemon.bash sets pid.

load common
load daemon

STRAIN=$PTD_BUILD/tests/capture/strain

teardown() {
        local status=0

        clean_up_daemon || status=$?
        ! mountpoint --quiet volume || umount volume
        return "$status"
}

start_strain() {
        rm -f ready
        start_in_cgroup "$STRAIN" "$@"
        wait_until test -e ready
}

# copy_in BUNDLE PATH: the bundle's copy of a mapped file, or why it has none.
copy_in() {
        described "$1" ".ptd.files[] | select(.systemPath == \"$2\") | .missing // \"$1/\\(.file)\""
}

holds_no() {
        [[ -z $(find "/proc/$DAEMON_PID/fd" -lname "$1") ]]
}

@test "2,000 workers with 500 libraries share their mappings, in the daemon and in the bundle" {
        local name rings

        mkdir lib
        tee lib/{1..500} </bin/true >/dev/null
        ptctl start --name forked --cgroup "$CGROUP" --source sample --buffer-size 1M
        start_strain workers 2000 "$PWD"/lib/*
        ptctl start --name found --cgroup "$CGROUP" --source sample --buffer-size 1M

        for name in forked found; do
                ptctl snapshot --name "$name" "$name"
                assert_equal "$(described "$name" '[.ptd.version, (.processes | length)]')" '[2,2001]'
                (($(stat --format=%s "$name/trace.json") < 8000000))
                cmp "$(copy_in "$name" "$PWD/lib/500")" /bin/true
        done
        ptctl verify found

        rings=$(daemon_status .budget.usedBytes)
        grep --quiet libasan "/proc/$DAEMON_PID/maps" ||
                (($(awk '/^VmHWM/ { print $2 * 1024 }' "/proc/$DAEMON_PID/status") - rings < 64000000))
}

@test "workers that load their libraries after the fork share those mappings too" {
        mkdir lib
        tee lib/{1..100} </bin/true >/dev/null
        # The records of all fit into one ring, so none is lost, however late the daemon runs.
        ptctl start --cgroup "$CGROUP" --source sample --buffer-size 1M
        start_strain loaders 10 "$PWD"/lib/*
        # Only a large bundle has lists.
        start_strain workers 100 "$PWD"/lib/*
        ptctl snapshot bundle

        (($(described bundle '[.ptd.processes[].mappings // [] | length] | max') < 32))
        (($(described bundle '[.ptd.mappingLists[].mappings | length] | add') < 300))
        ptctl verify bundle
}

@test "a bundle leaves out the binaries of a process that has nothing in it" {
        cp /bin/true unused
        cp /bin/false used
        start_strain map "$PWD/unused"
        ptctl start --cgroup "$CGROUP" --source sample
        ptctl pause
        empty_cgroup "$CGROUP"
        ptctl resume
        start_strain map "$PWD/used"
        ptctl snapshot bundle

        cmp "$(copy_in bundle "$PWD/used")" /bin/false
        assert_prints_nothing copy_in bundle "$PWD/unused"
        assert_prints_nothing find bundle -type f -exec cmp --quiet /bin/true {} ';' -print
}

@test "a crash is not given to an earlier thread or process that had the same id" {
        local earlier id

        ulimit -Sc 0
        for earlier in thread process; do
                ptctl start --cgroup "$CGROUP" --source sample --on crash
                id=$(in_cgroup "$STRAIN" reuse "$earlier")
                wait_until test -e "$STORE/last"

                assert_equal "$(described "$STORE/last" '.ptd.trigger | [.pid, .tid]')" "[$id,$id]"
                run -0 ptctl why last --tid "$id"
                assert_contains "$output" 'second_life at strain.c'
                assert_contains "$output" "of process $id"
                refute_contains "$output" first_life
                refute_contains "$(ptctl profile last --tid "$id")" first_life
                [[ $earlier == process ]] || assert_equal "$(described "$STORE/last" \
                        "[.ptd.processes[].threads[] | select(.tid == $id) | has(\"exitNs\")] | [length, any]")" '[2,true]'
                ptctl stop
                ptctl rm last
        done
}

@test "a volume can be unmounted and a deleted file is let go when their last process ends, and the code is kept" {
        mkdir volume
        mount --types tmpfs tmpfs volume
        cp "$STRAIN" volume/service
        cp /bin/true library
        ptctl start --cgroup "$CGROUP" --source sample
        STRAIN=$PWD/volume/service start_strain map "$PWD/library"
        ptctl status
        rm library
        run ! holds_no "$PWD/library*"
        empty_cgroup "$CGROUP"

        wait_until holds_no "$PWD/library*"
        wait_until umount volume
        ptctl snapshot bundle
        cmp "$(copy_in bundle "$PWD/volume/service")" "$STRAIN"
        cmp "$(copy_in bundle "$PWD/library")" /bin/true

        ptctl stop
        wait_until holds_no "$STORE/.code/*"
        assert_prints_nothing find "$STORE/.code" -type f
}

@test "without room for a copy, a file is let go all the same, and found again if it is still there" {
        stop_daemon
        printf '[store]\nkeep-free = 1000000G\n' >ptd.conf
        start_daemon --config ptd.conf
        cp /bin/true kept
        cp /bin/true deleted
        ptctl start --cgroup "$CGROUP" --source sample
        start_strain map "$PWD/kept" "$PWD/deleted"
        ptctl status
        empty_cgroup "$CGROUP"
        wait_until holds_no "$PWD/[kd]e*"
        rm deleted

        ptctl snapshot bundle
        cmp "$(copy_in bundle "$PWD/kept")" /bin/true
        assert_contains "$(copy_in bundle "$PWD/deleted")" 'could keep no copy'
}

@test "code that was moved to anonymous memory is its file's again, whether before or during the recording" {
        cp /bin/true library
        head --bytes=3M /dev/urandom >>library
        start_strain move "$PWD/library"
        ptctl start --cgroup "$CGROUP" --source sample
        start_strain move "$PWD/library"
        ptctl snapshot bundle

        assert_equal "$(described bundle ".ptd | .files as \$files | [.processes[] | [.mappings[] | select(.untilNs == null) |
                \$files[.file].systemPath | select(. == \"//anon\" or . == \"$PWD/library\")]] | map(unique)")" \
                "[[\"$PWD/library\"],[\"$PWD/library\"]]"
}

@test "a file of an overlay that was overwritten under a process is a gap" {
        mkdir layers volume
        mount --types tmpfs tmpfs layers
        mkdir layers/{lower,upper,work}
        cp /bin/bash layers/lower/library
        mount --types overlay --options lowerdir=layers/lower,upperdir=layers/upper,workdir=layers/work overlay volume
        umount --lazy layers
        start_strain map "$PWD/volume/library"
        cat /bin/true >volume/library

        ptctl start --cgroup "$CGROUP" --source sample
        ptctl snapshot bundle
        assert_contains "$(copy_in bundle "$PWD/volume/library")" replaced
}
