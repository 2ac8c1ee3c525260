#!/usr/bin/env bats
# Bundles as LLDB writes them, and LLDB as an oracle.

load common

setup_file() {
        log_three_programs
        truth_log threads threads.c
}

# Usage: lldb_bundle 'LOG...' [OPTION...]
# Makes the bundle b as LLDB would record and save it: no MTC, and nothing of ours in the description.
lldb_bundle() {
        truth_bundle b "$@" --no-mtc
        edit_description b 'del(.ptd) | .processes[].triple = "x86_64-*-linux"'
}

# Usage: assert_equals_lldb TID
assert_equals_lldb() {
        rm -rf one
        cp -rl b one
        edit_description one ".processes |= map(.threads |= map(select(.tid == $1)) | select(.threads != []))"
        lldb_addresses one 1 >lldb.txt
        assert_same_lines lldb.txt "b.truth/$1"
        assert_same_lines <(ptctl decode b --raw --tid "$1") lldb.txt
}

# LLDB gives a bundle's rings whole: where they have not wrapped, zeros come first.
pad_like_a_ring() {
        local stream

        for stream in b/*/*.pt; do
                head -c 5000 /dev/zero | cat - "$stream" >padded
                mv padded "$stream"
        done
}

@test "decode --raw equals LLDB's list on error-free per-thread bundles" {
        command -v lldb-22 >/dev/null || skip "lldb-22 is not installed"
        truth_log signals signals.c
        truth_random_log 1

        # LLDB itself can lose or repeat an instruction where a PSB block ends. So the logs that differ from run
        # to run get one block, and the one that has several is always the same.
        truth_bundle b 'threads signals' --per-thread --cpus 2 --psb-period 5
        for tid in 100 102 200; do
                assert_equals_lldb "$tid"
        done

        truth_bundle b random-1 --per-thread --cpus 2 --seed 3 --slice 300
        assert_equals_lldb 100
}

@test "a per-thread bundle" {
        lldb_bundle 'threads fixed' --per-thread
        pad_like_a_ring
        assert_exact b
        assert_no_gaps b
}

@test "a per-thread bundle without any clock" {
        lldb_bundle work --per-thread --no-tsc
        edit_description b 'del(.tscPerfZeroConversion)'
        assert_exact b
}

@test "a per-CPU bundle whose threads only the switch records name" {
        # With a CPU for each, a TSC packet comes whenever the thread changes.
        lldb_bundle 'work fixed' --cpus 2 --slice 100000
        edit_description b '.processes[].threads = []'
        pad_like_a_ring
        assert_exact b
        assert_no_gaps b
}

# Usage: kernel_bundle ADDRESS
# A static program stands in for the kernel. The one thread has the id of the one CPU.
kernel_bundle() {
        truth_random_log 1
        lldb_bundle random-1 --pinned --shift "$(printf %#x $(($1 - 0x400000)))"
        edit_description b '.kernel = (.processes[0].modules[] | select(.systemPath != "[vdso]") |
                {file, loadAddress}) | del(.processes)'
        mv b.truth/100 b.truth/0
        assert_contains "$(head -n 1 b.truth/0)" "${1%00000}"
}

@test "a kernel bundle, at a stated address and at the default one" {
        kernel_bundle 0xffffffffa3e00000
        each_decoder assert_thread_exact b 0

        kernel_bundle 0xffffffff81000000
        edit_description b 'del(.kernel.loadAddress)'
        each_decoder assert_thread_exact b 0
}

@test "numbers above 2^63 as integers, decimal strings and hex strings" {
        local zero address=0xffffffffa3e00000 form

        kernel_bundle "$address"
        zero=$(jq -r .tscPerfZeroConversion.timeZero b/trace.json)
        [[ $zero == 1844* ]]
        edit_description b '.tscPerfZeroConversion.timeZero = "ZERO" | .kernel.loadAddress = "ADDRESS"'

        for form in %u '"%u"' '"%#x"'; do
                # shellcheck disable=SC2059 # the form is the format
                sed "s/\"ZERO\"/$(printf "$form" "$zero")/; s/\"ADDRESS\"/$(printf "$form" "$address")/" \
                        b/trace.json >b/form.json
                assert_same_lines <(ptctl decode b/form.json --raw) b.truth/0
                assert_contains "$(ptctl decode b/form.json --json --raw --count 1)" '"timeNs":"10000000'
        done
}

@test "a module without \"file\" is read from its systemPath, and uuid may be left out or in capitals" {
        lldb_bundle work --per-thread
        rm -r b/modules
        edit_description b '.processes[0].modules |= map(select(.systemPath != "[vdso]") | del(.file)) |
                del(.processes[0].modules[0].uuid) | .processes[0].modules[1].uuid |= ascii_upcase'
        assert_exact b
}

@test "a missing module is a named gap, not a failed load" {
        lldb_bundle threads --per-thread --no-return-compression
        rm b/modules/*/libc.so.6
        edit_description b '(.processes[0].modules[].systemPath | select(endswith("libc.so.6"))) = "/gone/libc.so.6"'
        run -0 ptctl decode b --tid 101
        assert_contains "$output" /gone/libc.so.6
        assert_contains "$output" fibonacci
        assert_equal "$(gaps b 101)" missingCode
}

@test "a module with another uuid is a gap, never stale bytes" {
        lldb_bundle work --per-thread --no-return-compression
        cp "$TRUTH_CACHE/other" b/modules/0/work
        assert_equal "$(ptctl decode b --raw | grep -c ^0x0000555)" 0
        assert_contains "$(ptctl decode b)" 'build id'
}

@test "a CPU newer than libipt is ordinary" {
        lldb_bundle work --per-thread --model 0xcf
        assert_exact b
        run -0 --separate-stderr ptctl info b
        # shellcheck disable=SC2154 # run sets it
        assert_equal "$stderr" ''
}

@test "a vendor of \"unknown\"" {
        lldb_bundle work --per-thread
        edit_description b '.cpuInfo.vendor = "unknown"'
        assert_exact b
}
