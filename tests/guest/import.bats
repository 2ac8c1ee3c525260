#!/usr/bin/env bats
# ptctl import, on files that perf writes.

load common

perf_record() {
        HOME=$PWD perf record --quiet --no-bpf-event --output=perf.data "$@"
}

import() {
        HOME=$PWD ptctl import "${1:-perf.data}" -o bundle
}

# perf takes the rate of MTC packets from CPUID, which has none here, and a short trace is too short to show it.
# Whether the threads could be told apart would then depend on what else ran.
date_each_stretch() {
        pt_parameter tsc_on_pge 1
}

tids() {
        ptctl info --json bundle | grep -oP '"tid": ?\K\d+' | sort -nu
}

# tid_of NAME
tid_of() {
        ptctl info bundle | awk -v name="$1" '$3 == name { print $2 }'
}

@test "a per-CPU file decodes exactly, through fork and exec" {
        local threads

        date_each_stretch
        perf_record --event=intel_pt//u bare-exec "$(command -v bare-fork)"
        import
        mapfile -t threads < <(tids)

        assert_equal "${#threads[@]}" 2
        expected=$(truth bare-exec "$(command -v bare-fork)")
        ptctl decode bundle --raw --tid "${threads[0]}" >parent
        assert_same_lines parent "$expected"
        ptctl decode bundle --raw --tid "${threads[1]}" >child
        assert_same_lines child "${expected%0}1"
}

@test "a per-thread file decodes exactly, with the binary from perf's cache" {
        cp "$(command -v bare-walk)" program
        perf_record --event=intel_pt//u --per-thread ./program
        cp --remove-destination "$(command -v bare-sort)" program
        import
        ptctl decode bundle --raw >decoded
        assert_same_lines decoded "$(truth bare-walk)"
}

# Without MTC packets, a trace's size does not depend on how long the program takes.
@test "a pipe of many pieces gives what a file does, and a snapshot the end of it" {
        perf_record --event=intel_pt/mtc=0/u --per-thread bare-nap 600
        import
        ptctl decode bundle --raw >whole

        rm -r bundle
        # The program cannot outrun perf and fill the small ring, since its naps wake perf, which takes the one CPU.
        chrt --fifo --reset-on-fork 1 taskset --cpu-list 0 perf record --quiet --no-bpf-event --buildid-mmap \
                --output=- --event=intel_pt/mtc=0/u --per-thread --mmap-pages=,2 bare-nap 600 >stream
        import - < <(cat stream)
        (($(cat bundle/threads/* | wc --bytes) > 3 * 8192))
        ptctl decode bundle --raw >piped
        assert_same_lines piped whole

        rm -r bundle
        perf_record --event=intel_pt/mtc=0,psb_period=0/u --per-thread --snapshot=e --mmap-pages=,2 bare-nap 600
        import
        ptctl decode bundle --raw >ending
        assert_ends_with whole ending
        (($(wc --lines <ending) < $(wc --lines <whole) / 2))
}

@test "a whole-system file tells apart programs that share a CPU and their addresses" {
        perf_record --all-cpus --event=intel_pt//u taskset --cpu-list 0 sh -c 'bare-walk & bare-sort; wait'
        import
        for program in bare-walk bare-sort; do
                assert_ends_with "$(addresses bundle "$(tid_of $program)")" "$(truth $program)"
        done
}

# shellcheck disable=SC2016 # The inner shell expands it.
@test "what runs between a snapshot and the next PSB is kept, though perf's own decoder skips it" {
        mkfifo control reply
        # perf answers the ping once it has written the snapshot.
        perf_record --event=intel_pt/psb_period=5/u --snapshot=e --mmap-pages=,512 \
                --control=fifo:control,reply taskset --cpu-list 0 sh -c '
                        for request in snapshot ping; do echo $request >control; read -r answer <reply; done
                        bare-walk; true'
        import
        tid=$(tid_of bare-walk)
        assert_ends_with "$(addresses bundle "$tid")" "$(truth bare-walk)"
        refute_contains "$(ptctl decode bundle --tid "$tid" --only-events)" '(gap)'
}

@test "a compressed file decodes exactly" {
        date_each_stretch
        perf_record --compression-level --event=intel_pt//u bare-walk
        import
        ptctl decode bundle --raw >decoded
        assert_same_lines decoded "$(truth bare-walk)"
}

# record_with_pause OPTION...: of a program that goes on to other code while perf's events are disabled.
record_with_pause() {
        local perf request

        rm -rf control reply bundle
        mkfifo control reply
        start_in_cgroup bare-move-on
        perf_record --event=intel_pt/mtc_period=9/u --pid="$pid" --mmap-pages=,8192 --control=fifo:control,reply "$@" 3>&- &
        perf=$!
        for request in ping disable enable stop; do
                echo "$request" >control
                read -r <reply
                if [[ $request == disable ]]; then
                        kill -USR1 "$pid"
                        # A shorter pause leaves no sign if perf has taken the program's CPU at both ends.
                        let_run "$pid" 11
                fi
                let_run "$pid" 2
        done
        wait "$perf"
        kill "$pid"
        import
}

@test "a time in which perf's events were disabled is a pause" {
        for layout in '' --per-thread; do
                record_with_pause $layout
                ptctl info --json bundle | grep -E '"pause": ?[1-9]'
                grep 'events were disabled' bundle/trace.json
        done
}
