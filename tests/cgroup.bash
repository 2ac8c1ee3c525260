# Runs programs in a cgroup of one's own, and waits for things, for the tests, the benchmarks and the demo.
# The caller sets CGROUP_MOUNT, and CGROUP: a path as /proc/PID/cgroup shows it.

# wait_until COMMAND...: tries it for up to two minutes, since a busy host can stall the guest.
wait_until() {
        local deadline=$((SECONDS + 120))

        until "$@"; do
                if ((SECONDS > deadline)); then
                        echo "gave up waiting for: $*" >&2
                        return 1
                fi
                sleep "${WAIT_STEP:-0.02}"
        done
}

# cpu_ticks PID: its CPU time, in hundredths of a second.
cpu_ticks() {
        local stat fields

        stat=$(<"/proc/$1/stat")
        read -ra fields <<<"${stat##*) }"
        echo $((fields[11] + fields[12]))
}

has_run_for() {
        (($(cpu_ticks "$1") >= $2))
}

# let_run PID TICKS: waits until it has had that much more CPU time.
let_run() {
        wait_until has_run_for "$1" $(($(cpu_ticks "$1") + $2))
}

# stays_asleep SECONDS STATUS_FILE...: whether these tasks are not run for so long. With wait_until, it lets
# a process finish its work first, and still fails for one that wakes at intervals.
stays_asleep() {
        local before

        before=$(grep ctxt_switches "${@:2}") && sleep "$1" && [[ $(grep ctxt_switches "${@:2}") == "$before" ]]
}

# make_cgroup NAME: sets both variables, for a new cgroup below the caller's.
make_cgroup() {
        local own

        CGROUP_MOUNT=$(findmnt --noheadings --first-only --types cgroup2 --output TARGET) || return
        own=$(sed -n 's/^0:://p' /proc/self/cgroup)
        CGROUP=${own%/}/$1
        mkdir "$CGROUP_MOUNT$CGROUP"
}

# empty_cgroup PATH: kills what is in it and below it.
empty_cgroup() {
        echo 1 >"$CGROUP_MOUNT$1/cgroup.kill"
        wait_until grep -q 'populated 0' "$CGROUP_MOUNT$1/cgroup.events"
}

# remove_cgroup PATH: empties and removes it.
remove_cgroup() {
        [[ -d $CGROUP_MOUNT$1 ]] || return 0
        empty_cgroup "$1"
        find "$CGROUP_MOUNT$1" -depth -type d -delete
}

# spawn_in_cgroup COMMAND...: starts it in $CGROUP, in the background, and sets $pid.
# The process runs some of bash's code there before its exec.
spawn_in_cgroup() {
        mkdir -p "$CGROUP_MOUNT$CGROUP"
        (
                trap - DEBUG ERR
                echo 0 >"$CGROUP_MOUNT$CGROUP/cgroup.procs"
                exec "$@" 3>&-
        ) &
        pid=$!
}

# start_in_cgroup COMMAND...: the same, and waits until the command has begun.
start_in_cgroup() {
        spawn_in_cgroup "$@"
        wait_until has_left_bash "$pid"
}

has_left_bash() {
        ! cmp --quiet "/proc/$1/cmdline" "/proc/$$/cmdline"
}

# in_cgroup COMMAND...: the same, and waits until it has ended.
in_cgroup() {
        spawn_in_cgroup "$@"
        wait "$pid"
}
