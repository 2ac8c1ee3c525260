# Loaded by every bats file that runs in the guest. Tests run as root, and "ptctl" is the installed one.

# shellcheck source=tests/cli/common.bash
. "${BASH_SOURCE[0]%/*}/../cli/common.bash"
PATH=${PATH#"$PTD_BUILD:"}
unset PTD_SOCKET

PT_PARAMETERS=/sys/module/emulated_pt/parameters
# The cgroup that in_cgroup makes for the tests' programs, as "ptctl start --cgroup" takes it.
CGROUP=/tested

# A file that needs more defines its own setup or teardown, and calls these from it.
setup() {
        enter_test_directory
}

teardown() {
        reset_guest
}

enter_test_directory() {
        chmod a+rx "$BATS_RUN_TMPDIR" "${BATS_TEST_TMPDIR%/*}" "$BATS_TEST_TMPDIR"
        cd "$BATS_TEST_TMPDIR" || return
        mkdir -p "/sys/fs/cgroup$CGROUP"
}

# All tests share one guest. Leaves the daemon as it is, but without recordings.
reset_guest() {
        local name parameter

        if [[ -S /run/ptd/control && -d /sys/fs/cgroup/system.slice/ptd.service ]]; then
                [[ ${BATS_TEST_COMPLETED-} ]] || journalctl --quiet --no-pager --unit=ptd --lines=20
                for name in $(ptctl status --json | json_strings name); do
                        ptctl stop --name "$name" &>/dev/null || true
                done
        fi

        remove_cgroup "$CGROUP"
        for parameter in "$PT_PARAMETERS"/*; do
                echo 0 >"$parameter"
        done
}

# json_strings KEY: the plain string values of KEY. jq takes a second to start under emulation.
json_strings() {
        grep -oP "\"$1\": ?\"\\K[^\"]*" || true
}

# remove_cgroup PATH: kills what is in it and below it, and removes it.
remove_cgroup() {
        local directory=/sys/fs/cgroup$1

        [[ -d $directory ]] || return 0
        echo 1 >"$directory/cgroup.kill"
        wait_until grep -q 'populated 0' "$directory/cgroup.events"
        find "$directory" -depth -type d -delete
}

# wait_until COMMAND...: tries it for up to a minute, since a busy host can stall the guest.
wait_until() {
        local deadline=$((SECONDS + 60))

        until "$@"; do
                if ((SECONDS > deadline)); then
                        echo "gave up waiting for: $*" >&2
                        return 1
                fi
                sleep 0.1
        done
}

# pt_parameter NAME VALUE: psb_on_enable, tsc_on_pge or overflow_period, until the test ends.
pt_parameter() {
        echo "$2" >"$PT_PARAMETERS/$1"
}

as_user() {
        setpriv --reuid=user --regid=user --clear-groups "$@"
}

as_ptd_member() {
        setpriv --reuid=user --regid=user --groups=ptd "$@"
}

# start_in_cgroup COMMAND...: starts it in $CGROUP, in the background, and sets $pid.
# The process runs some of bash's code there before its exec.
start_in_cgroup() {
        mkdir -p "/sys/fs/cgroup$CGROUP"
        (
                trap - DEBUG ERR
                echo 0 >"/sys/fs/cgroup$CGROUP/cgroup.procs"
                exec "$@" 3>&-
        ) &
        pid=$!
}

# in_cgroup COMMAND...: the same, and waits for it.
in_cgroup() {
        start_in_cgroup "$@"
        wait "$pid"
}

# stopped_in_cgroup COMMAND...: puts it into $CGROUP before its first instruction, and sets $pid.
# So all that is recorded of it is the program itself. run_to_end lets it go.
stopped_in_cgroup() {
        mkdir -p "/sys/fs/cgroup$CGROUP"
        pid=$(start-stopped "$@" 3>&-)
        echo "$pid" >"/sys/fs/cgroup$CGROUP/cgroup.procs"
}

# run_to_end PID...
run_to_end() {
        local process

        kill -CONT "$@"
        for process; do
                wait_until test ! -e "/proc/$process"
        done
}

# truth COMMAND...: the name of a file with the addresses that it runs, by single-stepping.
# The files of the tasks that it starts end in .1, .2 and so on, instead of .0.
truth() {
        local prefix="/var/cache/truth/${*//\//_}" options=()

        if [[ $1 == --from-stop ]]; then
                options=("$1")
                shift
        fi
        if [[ ! -s $prefix.0 ]]; then
                mkdir -p /var/cache/truth
                single-step "${options[@]}" "$prefix" "$@" >&2
        fi
        echo "$prefix.0"
}

# assert_same_lines ACTUAL EXPECTED
assert_same_lines() {
        [[ -s $2 ]] || { echo "$2 is empty" >&2 && return 1; }
        cmp --quiet "$1" "$2" && return
        wc --lines "$1" "$2" >&2
        diff "$1" "$2" | head -n 12 >&2
        return 1
}

# assert_ends_with LONGER SHORTER: the lines of SHORTER, of which there are some, end LONGER.
assert_ends_with() {
        tail --lines="$(wc --lines <"$2")" "$1" >"$BATS_TEST_TMPDIR/ending"
        assert_same_lines "$BATS_TEST_TMPDIR/ending" "$2"
}

# address_of SYMBOL PROGRAM: as "decode --raw" prints it. For programs that are not position-independent.
address_of() {
        nm "$(command -v "$2")" | sed -n "s/^\\(.*\\) . $1\$/0x\\1/p"
}
