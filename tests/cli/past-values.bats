#!/usr/bin/env bats
# Values that are recovered from a core dump. VALUE_SEEDS gives the seeded test more to try.
# shellcheck disable=SC2016 # The dollars are for gdb.

load common
load ../truth/truth
load ../debug/debug

setup() {
        cd "$BATS_TEST_TMPDIR" || return
}

@test "no proven value is wrong, with threads and signals, for seeded runs" {
        can_dump || skip 'this machine does not write core dumps into the working directory'
        truth_compile busy0 "$DEBUG_PROGRAMS/busy.c" -O0 -Wl,-z,now
        truth_compile busy1 "$DEBUG_PROGRAMS/busy.c" -O2 -Wl,-z,now
        # glibc has string functions for each generation of vector instructions.
        without=('' -AVX512VL '-AVX512VL,-AVX2')
        for seed in ${VALUE_SEEDS:-1 2 3 4 5 6}; do
                echo "seed $seed"
                GLIBC_TUNABLES=glibc.cpu.hwcaps=${without[seed / 2 % 3]} record_dump run --from main --seed "$seed" --steps $((6000 + seed * 997 % 4000)) \
                        "$TRUTH_CACHE/busy$((seed % 2))" "$seed" $((seed % 3 + 1))
                bundle_dump run --cpus 32 --seed "$seed" --interrupts 500 --mtc-period $((seed % 4))
                judge run/{bundle,core,values} >>tallies
        done
        # Proving nothing would be no feat.
        awk '$1 == 1000 { reads += $2; proven += $3; right += $4 } $1 == "memory" { probed += $3 }
                END { exit !(proven > reads / 5 && right > reads / 2 && probed > 1000) }' tallies
}

@test "no proven value is wrong, for seeded random instructions" {
        can_dump || skip 'this machine does not write core dumps into the working directory'
        for seed in ${VALUE_SEEDS:-1 2 3 4 5 6}; do
                echo "seed $seed"
                python3 "$PTD_SOURCE/tests/debug/random-code.py" "$seed" >code.s
                cc -nostdlib -static -Wl,-z,noexecstack,--build-id -o code code.s
                record_dump run "$PWD/code"
                bundle_dump run
                judge run/{bundle,core,values} >>tallies
        done
        awk '$1 == 10000 { reads += $2; proven += $3 } END { exit !(proven > reads / 2 && proven < reads) }' tallies
}

@test "print and watch show the past, and not the dump's later value" {
        dump_of routes routes.c -O1
        # Nothing is left of what first.next was before expire() ran.
        run -0 in_gdb "$DUMP/bundle --core $DUMP/core" 'print bonus' 'print epoch' 'watch -l first.next' \
                'monitor assumed on' rc 'print old == &first' 'print epoch' delete 'break *weigh' rc 'print bonus' \
                'print route->next->weight' 'print epoch'
        assert_equal "$(grep -aE '^(\$|Cannot access)' <<<"$output" | sed 's/ at address.*//' | paste -sd,)" \
                '$1 = 23,$2 = 2,$3 = 1,$4 = 1,$5 = 3,Cannot access memory,$6 = 1'
        grep -qE "^(0x[0-9a-f]+ in )?expire .*routes.c:$(marked_line routes.c fault)" <<<"$output"
        assert_contains "$output" 'Old value = (struct route *) 0x0'
}

@test "after a crash handler, the fault's registers are proven, and memory is only assumed" {
        dump_of routes-handled routes.c -O1 handled
        ptd-truth bundle -o whole --pinned --cpus 2 "$DUMP/log"
        fault=$(ptctl decode whole --json --raw --events | jq -s 'map(select(.event == "disabledByHardware" or .flow))' |
                jq -c --arg id "$(ptctl find whole --function report --json | jq -r .id)" 'map(select(.id < $id))[-1]')
        edit_description whole ".ptd.trigger += { signal: 11, address: $(jq .address <<<"$fault"), handled: true,
                timeNs: $(jq .timeNs <<<"$fault"), death: { signal: 6 } }"

        # The history has the handler, so what it stored is undone.
        run -0 in_gdb "whole --core $DUMP/core" 'monitor assumed on' 'print bonus' 'print epoch'
        assert_contains "$output" "routes.c:$(marked_line routes.c crash)"
        assert_contains "$output" '$1 = 23'
        assert_contains "$output" '$2 = 2'

        ptd-truth bundle -o cut --pinned --cpus 2 --limit $(($(wc -l <"whole.truth/$(jq .ptd.trigger.tid whole/trace.json)") - 20)) "$DUMP/log"
        edit_description cut ".ptd.trigger = $(jq .ptd.trigger whole/trace.json)"
        run -0 in_gdb "cut --core $DUMP/core" 'print bonus' 'print first.weight' 'monitor assumed on' 'print first.weight'
        assert_contains "$output" "since the program's signal handler ran"
        assert_equal "$(grep -aE '^(\$|Cannot access)' <<<"$output" | sed 's/ at address.*//' | paste -sd,)" \
                '$1 = 23,Cannot access memory,$2 = 10'
}

@test "the core dump that the bundle points to is used, compressed or through coredumpctl" {
        dump_of routes routes.c -O1
        cp -r "$DUMP/bundle" b
        zstd -q "$DUMP/core" -o core.1.zst
        edit_description b ".ptd.trigger.core = { path: \"$PWD/core.*.zst\" }"
        assert_contains "$(in_gdb b 'print bonus')" '$1 = 23'

        mkdir bin
        printf '#!/bin/sh\necho "$*" >%s/asked; cat %s\n' "$PWD" "$DUMP/core" >bin/coredumpctl
        chmod +x bin/coredumpctl
        edit_description b '.ptd.trigger.core = { handler: "/lib/systemd/systemd-coredump", bootId: "ab-cd" }'
        assert_contains "$(PATH=$PWD/bin:$PATH in_gdb b 'print bonus')" '$1 = 23'
        assert_equal "$(<asked)" "--quiet dump COREDUMP_PID=$(jq .ptd.trigger.pid b/trace.json) _BOOT_ID=abcd"

        edit_description b '.ptd.trigger.core = { path: "/nonexistent" }'
        run -0 in_gdb b 'print bonus'
        assert_contains "$output" 'Going on without values'
}

assert_refused() {
        local message status=0

        message=$(ptctl gdbserver "$1" --core "$2" </dev/null 2>&1) || status=$?
        assert_equal "$status" 1
        assert_contains "$message" "$3"
}

@test "a core dump of another program, build, process or moment is refused" {
        dump_of frames-O0 frames.c -O0
        other=$DUMP
        dump_of routes routes.c -O1
        assert_refused "$DUMP/bundle" "$other/core" 'of another program'

        cc -O2 -pthread -o routes "$DEBUG_PROGRAMS/routes.c"
        (ulimit -c unlimited && ./routes) 2>/dev/null || mv core* rebuilt
        assert_refused "$DUMP/bundle" rebuilt 'of another build of routes'
        (ulimit -c unlimited && setarch -R "$TRUTH_CACHE/routes") 2>/dev/null || mv core* again
        assert_refused "$DUMP/bundle" again 'of another process'

        ptd-truth bundle -o earlier --pinned --cpus 2 --limit 3000 "$DUMP/log"
        assert_refused earlier "$DUMP/core" 'of another moment'

        assert_refused "$DUMP/bundle" "$DUMP/values" 'is not a core dump'
        head -c 1000 "$DUMP/core" >short
        assert_refused "$DUMP/bundle" short 'is cut short'
}
