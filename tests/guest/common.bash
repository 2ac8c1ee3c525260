# Loaded by every bats file that runs in the guest. Tests run as root, and "ptctl" is the installed one.

# shellcheck source=tests/cli/common.bash
. "${BASH_SOURCE[0]%/*}/../cli/common.bash"
# shellcheck source=tests/cgroup.bash
. "$PTD_SOURCE/tests/cgroup.bash"
PATH=${PATH#"$PTD_BUILD:"}
unset PTD_SOCKET DBUS_SYSTEM_BUS_ADDRESS

PT_PARAMETERS=/sys/module/emulated_pt/parameters
# The cgroup that in_cgroup makes for the tests' programs, as "ptctl start --cgroup" takes it.
CGROUP=/tested
CGROUP_MOUNT=/sys/fs/cgroup
# Starting sleep takes about this long under emulation.
WAIT_STEP=0.1

# A file that needs more defines its own setup or teardown, and calls these from it.
setup() {
        enter_test_directory
}

teardown() {
        reset_guest
}

enter_test_directory() {
        # bats notes the call stack before each command, which is slow under emulation. This spares the helpers that.
        set +o functrace
        chmod a+rx "$BATS_RUN_TMPDIR" "${BATS_TEST_TMPDIR%/*}" "$BATS_TEST_TMPDIR"
        cd "$BATS_TEST_TMPDIR" || return
        make_tested_cgroup
}

make_tested_cgroup() {
        [[ -d $CGROUP_MOUNT$CGROUP ]] || mkdir -p "$CGROUP_MOUNT$CGROUP"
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
        rm -f /run/ptd/control.recordings

        remove_cgroup "$CGROUP"
        for parameter in "$PT_PARAMETERS"/*; do
                echo 0 >"$parameter"
        done
        # The guest's files are in its RAM.
        rm -rf "${BATS_TEST_TMPDIR:?}"/*
}

# json_strings KEY: the plain string values of KEY. jq takes a second to start under emulation.
json_strings() {
        grep -oP "\"$1\": ?\"\\K[^\"]*" || true
}

# budget_used [OPTION...]: the budget comes first in the status.
budget_used() {
        ptctl status --json "$@" | grep -oP '"usedBytes": ?\K\d+' | sed -n 1p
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

# stopped_in_cgroup COMMAND...: puts it into $CGROUP before its first instruction, and sets $pid.
# So all that is recorded of it is the program itself. run_to_end lets it go.
stopped_in_cgroup() {
        make_tested_cgroup
        pid=$(start-stopped "$@" 3>&-)
        echo "$pid" >"$CGROUP_MOUNT$CGROUP/cgroup.procs"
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
        local prefix="${*//\//_}" options=()

        prefix=/var/cache/truth/${prefix// /+}
        if [[ $1 == --from-stop ]]; then
                options=("$1")
                shift
        fi
        if [[ ! -s $prefix.0 ]]; then
                mkdir -p /var/cache/truth
                # On one CPU, a step need not wait for the host to run the other.
                taskset --cpu-list 0 single-step "${options[@]}" "$prefix" "$@" >&2
        fi
        echo "$prefix.0"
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

# record_cgroup [OPTION...]: starts the daemon, and a PT recording of $CGROUP.
record_cgroup() {
        record --cgroup "$CGROUP" "$@"
}

# record OPTION...: the same for any target. Small rings keep the snapshots quick.
record() {
        local size=(--buffer-size 1M)

        [[ $* == *--buffer-size* ]] && size=()
        systemctl start ptd
        ptctl start --source intel-pt "${size[@]}" "$@"
}

# threads BUNDLE: a line "PID TID INSTRUCTIONS ERRORS" for each thread that ran, by TID.
threads() {
        ptctl info --json "$1" | awk -v RS='[,{}]' -F '[":\n ]+' '
                { value[$2] = $3 }
                $2 == "errors" && "tid" in value {
                        if (value["instructions"] + value["errors"] > 0)
                                print value["pid"], value["tid"], value["instructions"], value["errors"]
                        delete value
                }' | sort --numeric-sort --key=2
}

# addresses BUNDLE TID: the name of a file with the thread's decoded addresses.
addresses() {
        ptctl decode --raw --tid "$2" "$1" >"$BATS_TEST_TMPDIR/decoded.$2"
        echo "$BATS_TEST_TMPDIR/decoded.$2"
}

# assert_exact BUNDLE TID TRUTH_FILE
assert_exact() {
        assert_same_lines "$(addresses "$1" "$2")" "$3"
}

is_stopped() {
        [[ $(<"/proc/$1/stat") == *') T '* ]]
}

# For a program that stops itself: sets $pid once it has.
until_stop_in_cgroup() {
        start_in_cgroup "$@"
        wait_until is_stopped "$pid"
}

# For bare-threads: makes the FIFO "gate", starts the program, and sets $pid and $early_tid.
start_at_gate() {
        mkfifo gate
        start_in_cgroup "$@" gate
        wait_at_gate
}

wait_at_gate() {
        local tasks

        wait_until both_threads_wait
        tasks=("/proc/$pid/task"/*)
        tasks=("${tasks[@]##*/}")
        # shellcheck disable=SC2034 # For the tests.
        early_tid=$((tasks[0] + tasks[1] - pid))
}

both_threads_wait() {
        [[ $(grep --files-with-matches wait_for_partner "/proc/$pid/task"/*/wchan | wc --lines) == 2 ]]
}

open_gate() {
        wait_until test ! -e "/proc/$pid" 4>gate
}

# assert_exact_after_gate BUNDLE TID TRUTH_FILE: only the few instructions before the gate may be missing.
assert_exact_after_gate() {
        local decoded

        decoded=$(addresses "$1" "$2")
        assert_ends_with "$3" "$decoded"
        (($(wc --lines <"$3") - $(wc --lines <"$decoded") < 50))
}

# refused TEXT... -- COMMAND...: it fails with one line on standard error, which holds each TEXT.
refused() {
        local texts=() text

        while [[ $1 != -- ]]; do
                texts+=("$1")
                shift
        done
        run ! --separate-stderr "${@:2}"
        assert_equal "$output" ''
        assert_equal "${#stderr_lines[@]} line: $stderr" "1 line: $stderr"
        for text in "${texts[@]}"; do
                assert_contains "$stderr" "$text"
        done
}

# assert_only_omits ACTUAL EXPECTED: ACTUAL is EXPECTED with some lines left out.
assert_only_omits() {
        assert_equal "$(diff --minimal "$1" "$2" | grep -o '^[<>]' | sort -u)" '>'
}
