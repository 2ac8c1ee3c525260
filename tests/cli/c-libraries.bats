#!/usr/bin/env bats
# Stacks and findings inside a C library that has no unwind tables, or that is linked into the program.
# shellcheck disable=SC2154 # start_in_cgroup sets pid, and finding_for sets said.

load common
load daemon
load findings

setup_file() {
        local options=(-O2 -g -fstack-protector-strong "$PTD_SOURCE/tests/cli/analysis/in-library.c")

        cd "$BATS_FILE_TMPDIR" || return
        musl-gcc "${options[@]}" -o musl
        musl-gcc "${options[@]}" -static -o musl-static
        musl-gcc "${options[@]}" -fno-omit-frame-pointer -o musl-framed
        gcc "${options[@]}" -static -o glibc-static
}

setup() {
        programs=("$BATS_FILE_TMPDIR"/{musl,musl-static,musl-framed,glibc-static})
        prepare_daemon
        start_daemon
        ulimit -Sc 0
        record_crashes --trigger-interval 0
}

# The frames that have the program's source.
own_stack_in() {
        ptctl why --json "$@" | jq --raw-output '[.thread.stack[] | select(.source // "" | endswith("in-library.c")).function] | join(" ")'
}

@test "a crash is put on the function that called the library" {
        local program way expected

        for program in "${programs[@]}"; do
                while read -r way expected; do
                        finding_for "$program" "$way"
                        # shellcheck disable=SC2053 # it is a pattern
                        [[ $said == $expected ]] || assert_equal "$program: $said" "$expected"
                        [[ $way == overrun ]] || assert_equal "$(own_stack_in last)" "$way dispatch main"
                done <<-END
			check assertion: check failed an assertion.
			measure fault: measure called *strlen*, which faulted on: * (address 0x0, a null pointer)
			overrun smashed-stack: overrun overran a buffer on its stack; the stack protector saw it.
			release *: release called *free*, which f*
		END
        done
}

@test "callers are found by a .debug_frame that is compressed" {
        echo 'void hide(void); int main(void) { hide(); }' >main.c
        gcc main.c "$PTD_SOURCE/tests/cli/analysis/hidden-frame.s" -o plain
        for format in zlib zstd; do
                objcopy --compress-debug-sections="$format" plain "$format"
                finding_for "./$format"
                assert_equal "$(ptctl why --json last | jq -c '[.thread.stack[:2][].function]')" '["hide","main"]'
        done
}

@test "a name that the library has too does not make its neighbours the library's" {
        gcc -g -static "$PTD_SOURCE/tests/cli/analysis/in-library.c" -o unordered
        finding_for ./unordered peek
        assert_contains "$said" 'fault: peek faulted on'
}

@test "a wait is put on the function that called the library, and no neighbour lends its name" {
        local program

        mkfifo input
        for program in "${programs[@]}"; do
                # shellcheck disable=SC2016 # the inner shell expands it
                start_in_cgroup sh -c 'exec "$0" await_line <>input' "$program"
                wait_until grep -qE '^(0|19) 0x0 ' "/proc/$pid/syscall"
                ptctl snapshot "${program##*/}"
                assert_contains "$(finding_in "${program##*/}" --tid "$pid")" 'in fgets, called by await_line.'
                assert_equal "$(own_stack_in "${program##*/}" --tid "$pid")" 'await_line dispatch main'
                refute_contains "$(ptctl why --json --tid "$pid" "${program##*/}" | jq '.thread.stack[].function')" memset
                kill "$pid"
        done
}

@test "samples in the library have their callers, even past an unused buffer" {
        local program

        for program in "${programs[@]}"; do
                start_in_cgroup "$program" format
                let_run "$pid" 30
                ptctl snapshot "${program##*/}"
                kill "$pid"
                ptctl profile --json --tid "$pid" "${program##*/}" | jq --exit-status '
                        .total.samples as $all |
                        [.functions[] | select(.module != "bash" and (.function | IN("format", "dispatch", "main"))).total.samples] |
                        length == 3 and min > $all * 0.9'
        done
}
