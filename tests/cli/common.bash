# Loaded by every bats file. PTD_BUILD is the build directory.

bats_require_minimum_version 1.5.0

PTD_SOURCE=$(realpath "${BASH_SOURCE[0]%/*}/../..")
PTD_BUILD=$(realpath "${PTD_BUILD:-$PTD_SOURCE/build}")
export PTD_SOURCE PTD_BUILD
export PATH="$PTD_BUILD:$PATH"
# No test may reach the machine's own daemon, its D-Bus or a debuginfod server.
export PTD_SOCKET="$BATS_RUN_TMPDIR/no-daemon"
export DBUS_SYSTEM_BUS_ADDRESS="unix:path=$BATS_RUN_TMPDIR/no-bus"
export DEBUGINFOD_URLS=

assert_equal() {
        [[ $1 == "$2" ]] && return
        printf 'expected: %s\nactual:   %s\n' "$2" "$1" >&2
        return 1
}

assert_contains() {
        [[ $1 == *"$2"* ]] && return
        printf 'expected to find: %s\nin: %s\n' "$2" "$1" >&2
        return 1
}

# The text must not be empty, as it is when the command that should have printed it fails.
refute_contains() {
        [[ $1 ]] || { echo "there is no text in which to look for: $2" >&2 && return 1; }
        [[ $1 != *"$2"* ]] && return
        printf 'expected not to find: %s\nin: %s\n' "$2" "$1" >&2
        return 1
}

# assert_prints_nothing COMMAND...: and succeeds.
assert_prints_nothing() {
        local printed

        printed=$("$@") && assert_equal "$printed" ''
}

# assert_same_lines ACTUAL EXPECTED: of two files or pipes, which have some.
assert_same_lines() {
        local expected=$2 difference

        if [[ -p $2 ]]; then
                expected=$BATS_TEST_TMPDIR/expected-lines
                cat "$2" >"$expected"
        fi
        [[ -s $expected ]] || { echo "$2 is empty" >&2 && return 1; }
        difference=$(diff "$expected" "$1") && return
        printf '%s differs from %s:\n%s\n' "$1" "$2" "${difference:0:1000}" >&2
        return 1
}
