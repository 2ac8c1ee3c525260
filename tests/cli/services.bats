#!/usr/bin/env bats
# A quick part of tests/services/run: real services crash under the sampling source.

load common
load daemon
load ../services/services

# Where the kernel hands cores to a program, there is no file for gdb.
crash_and_judge() {
        [[ $(</proc/sys/kernel/core_pattern) == core* || $1 == go-* ]] || skip 'this machine writes cores elsewhere'
        service_build "$1" "$BATS_FILE_TMPDIR"
        service_crash_in_cgroup "$1" "$BATS_FILE_TMPDIR" "$STORE"
        service_judge "$1" "$BATS_FILE_TMPDIR"
}

@test "Redis faults, and then tests its memory" {
        crash_and_judge redis
        assert_equal "$(jq -r '.otherThreads[] | select(.name == "jemalloc_bg_thd") | .stackWhole' why.json | uniq)" true
        assert_contains "$(ptctl why bundle)" 'Names are missing for /usr/bin/redis-check-rdb, build id '
}

@test "Python passes a bad pointer to C, under faulthandler" {
        crash_and_judge python
}

@test "Go panics" {
        crash_and_judge go-map
}

@test "C++ faults in a template whose name begins with std::" {
        crash_and_judge c++-pointer
}
