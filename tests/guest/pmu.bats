#!/usr/bin/env bats
# The emulated PT unit itself, judged by perf and ptrace, which know nothing of ptd.

load common

# perf_record TERMS ARGUMENT...
perf_record() {
        perf record --quiet --no-buildid --no-bpf-event --output=perf.data --event="intel_pt/$1/u" "${@:2}"
}

# Decoding errors stay in the output, so they fail a comparison.
perf_decode() {
        perf script --input=perf.data --itrace=i1ie --fields=ip |
                awk '/^ *[0-9a-f]+$/ { print "0x" substr("0000000000000000" $1, length($1) + 1); next } { print }'
}

# The kinds of packet in the trace, on one line.
perf_packets() {
        perf script --input=perf.data --dump-raw-trace --itrace=e |
                grep -oP '^\.  [0-9a-f]{8}:  [0-9a-f ]+\K[A-Z]{3}[\w.]*' | grep -v PAD | sort -u | xargs
}

@test "the guest has systemd, cgroup v2, D-Bus, two CPUs and Debian's paranoid level" {
        assert_equal "$(</proc/1/comm)" systemd
        assert_equal "$(stat --file-system --format=%T /sys/fs/cgroup)" cgroup2fs
        assert_equal "$(busctl get-property org.freedesktop.systemd1 /org/freedesktop/systemd1 \
                org.freedesktop.systemd1.Manager Architecture)" 's "x86-64"'
        assert_equal "$(nproc)" 2
        assert_equal "$(</proc/sys/kernel/perf_event_paranoid)" 3
}

@test "perf's decode equals single-stepping" {
        perf_record '' bare-walk
        perf_decode >decoded
        assert_same_lines decoded "$(truth bare-walk)"
}

@test "so it does through signals and faults, with CYC and a PSB on every start" {
        pt_parameter psb_on_enable 1
        perf_record cyc,cyc_thresh=1,psb_period=0 bare-signal
        perf_decode >decoded
        assert_same_lines decoded "$(truth bare-signal)"
        assert_equal "$(perf_packets)" 'CBR CYC FUP MODE.Exec MTC PSB PSBEND TIP TIP.PGD TIP.PGE TMA TNT TSC'
}

@test "so it does without timing and return compression, on a CPU that was offline" {
        echo 0 >/sys/devices/system/cpu/cpu1/online
        echo 1 >/sys/devices/system/cpu/cpu1/online
        taskset -c 1 perf record --quiet --no-buildid --no-bpf-event --output=perf.data --per-thread \
                --event=intel_pt/tsc=0,mtc=0,noretcomp/u bare-walk
        perf_decode >decoded
        assert_same_lines decoded "$(truth bare-walk)"
        refute_contains "$(perf_packets)" TSC
}

@test "an overflow loses instructions and invents none" {
        pt_parameter overflow_period 400
        perf_record '' bare-walk
        perf_decode >decoded
        grep -q 'Overflow packet' decoded
        assert_equal "$(grep -v '^0x\|Overflow packet' decoded | grep ' ')" ''

        assert_only_omits <(grep '^0x' decoded) "$(truth bare-walk)"
}

@test "hardware breakpoints and signal tracepoints fire, and leave the trace exact" {
        local work
        work=$(address_of work bare-signal)

        perf_record '' --event="mem:$work:x" --event=signal:signal_deliver --filter='sig == 11' --count=1 bare-signal
        perf script --input=perf.data --no-itrace --fields=event >events
        assert_equal "$(grep -c mem: events)" 9
        assert_equal "$(grep -c signal_deliver events)" 3

        perf script --input=perf.data --itrace=i1ie --fields=event,ip | awk '/instructions/ { print $2 }' >decoded
        sed 's/^0x0*//' "$(truth bare-signal)" >expected
        assert_same_lines decoded expected
}
