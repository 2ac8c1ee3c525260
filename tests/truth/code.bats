#!/usr/bin/env bats
# Each instruction is read from the code that was mapped when it ran.

load common

setup_file() {
        log_three_programs
        compile_plugins
        truth_compile static work.c -static -DWORK_SEED=4 -DROUNDS=50
        # Without the C library, which takes long to start. It ends by returning to nowhere.
        truth_compile bare work.c -static-pie -nostdlib -Wl,-e,main -DWORK_SEED=5 -DROUNDS=50
}

@test "non-PIE and static programs" {
        truth_record static --from main ./static
        assert_exact_both_ways 'fixed static'
        assert_no_gaps per-cpu
}

@test "exec under one pid" {
        truth_compile fixed-lifecycle lifecycle.c -static
        truth_compile fixed-bare work.c -static -nostdlib -Wl,-e,main -DWORK_SEED=5 -DROUNDS=50
        truth_record exec --from main ./fixed-lifecycle exec ./fixed-bare
        assert_exact_both_ways 'exec work'

        # Both programs are at 0x400000.
        assert_equal "$(ptctl decode per-cpu --json --events --tid 100 |
                jq -r '.module // (select(.event == "exec") | "exec")' | uniq | xargs)" 'fixed-lifecycle exec fixed-bare'
}

@test "fork without exec" {
        log_lifecycle fork fork
        assert_exact_both_ways fork
        assert_no_gaps per-cpu
        assert_equal "$(cut -d' ' -f1 per-cpu.truth/threads | xargs)" '100 101'
}

@test "a process of microseconds that is gone long before the snapshot" {
        log_lifecycle brief fork ./bare
        assert_exact_both_ways 'brief work other'
}

@test "dlclose, then another library at the same address" {
        log_lifecycle libraries libraries ./first.so ./second.so
        assert_exact_both_ways libraries
        assert_no_gaps per-cpu

        ptctl decode per-cpu --json | jq -r 'select(.symbol == "work") | "\(.module) \(.address[:15])"' |
                grep '\.so' | uniq >places
        assert_equal "$(cut -d' ' -f1 places | xargs)" 'first.so second.so'
        assert_equal "$(cut -d' ' -f2 places | uniq | wc -l)" 1
}

@test "binaries that are replaced and deleted while they run" {
        truth_compile doomed lifecycle.c
        cp "$TRUTH_CACHE/first.so" "$TRUTH_CACHE/deployed.so"
        cp "$TRUTH_CACHE/second.so" "$TRUTH_CACHE/staged.so"
        truth_record replace --from main ./doomed replace ./deployed.so ./staged.so
        [[ ! -e $TRUTH_CACHE/doomed && ! -e $TRUTH_CACHE/deployed.so ]]

        assert_exact_both_ways replace
        assert_no_gaps per-cpu
}

@test "one path that is another file for each process, as in containers" {
        for name in work other; do
                cp "$TRUTH_CACHE/$name" "$TRUTH_CACHE/service"
                truth_record "service-$name" --from main --steps 5000 ./service
        done
        assert_exact_both_ways 'service-work service-other' --slice 300
}

@test "the vdso" {
        log_lifecycle vdso vdso
        assert_exact_both_ways vdso
        assert_no_gaps per-cpu
        assert_contains "$(ptctl decode per-cpu --json | jq -r .module | sort -u)" vdso
}

@test "a process older than the recording" {
        truth_record old --from collatz ./work
        assert_exact_both_ways old
        assert_no_gaps per-cpu
}

@test "signal handlers, handled faults and a crash" {
        truth_log signals signals.c
        assert_exact_both_ways 'signals work'
        assert_no_gaps per-cpu

        # The trigger's thread is the obvious one, and ends with its call through the null pointer.
        assert_equal "$(ptctl decode per-cpu --json --last 1 | jq -r 'select(.flow) | "\(.tid) \(.symbol) \(.flow)"')" \
                '100 main call'
}

@test "JIT code is a named gap, and what it calls and returns to is exact" {
        log_lifecycle jit jit
        assert_exact_both_ways jit --no-return-compression
        assert_equal "$(gaps per-cpu 100)" missingCode
        assert_contains "$(ptctl decode per-cpu)" 'a JIT wrote it'
}

@test "missing code spoils compressed returns, but no instruction is invented" {
        log_lifecycle jit jit
        truth_bundle b 'jit work' --slice 200
        for tid in 100 200; do
                each_decoder assert_nothing_invented b "$tid"
        done
        assert_decoders_agree b
}

@test "after missing code, decoding resumes at the next full address" {
        truth_log signals signals.c
        assert_exact_both_ways signals --missing libc.so --no-return-compression
        assert_contains "$(ptctl decode per-cpu)" 'libc.so.6'

        # With one PSB in all, waiting for the next would show nothing after the first call into the library.
        truth_bundle b signals --missing libc.so --psb-period 5
        each_decoder assert_nothing_invented b 100
        (($(wc -l <decoded) * 2 > $(wc -l <b.truth/100)))
}

@test "decoding does not resume at a TIP that may have been deferred" {
        log_lifecycle libraries libraries ./first.so ./second.so
        for interrupts in 20 30; do
                truth_bundle b libraries --per-thread --missing ld-linux --deferred-tip --model 0xbe \
                        --interrupts "$interrupts"
                each_decoder assert_nothing_invented b 100
        done
}
