#!/usr/bin/env bats
# Names, lines and findings of Go programs, from the Go in $PATH and from the newer one of scripts/deps.
# shellcheck disable=SC2154 # finding_for sets said.

load common
load daemon
load findings

setup_file() {
        local cache=${XDG_CACHE_HOME:-$HOME/.cache} go

        export GOCACHE=$cache/go-build CC=gcc
        for go in "$(command -v go)" "$cache/ptd-tools/go/bin/go"; do
                [[ -x $go ]] || continue
                cd "$(mktemp -d "$BATS_FILE_TMPDIR/go.XXXXXX")" || return
                ln -s "$go" go
                cp "$PTD_SOURCE/tests/cli/analysis/panics.go" .
                printf 'package main\n// int one(void) { return 1; }\nimport "C"\nfunc init() { C.one() }\n' >c.go
                CGO_ENABLED=0 ./go build -o plain panics.go
                CGO_ENABLED=1 ./go build -o with-c panics.go c.go
                CGO_ENABLED=1 ./go build -o pie -buildmode=pie panics.go c.go
                CGO_ENABLED=1 ./go build -o lld -buildmode=pie -ldflags=-extldflags=-fuse-ld=lld panics.go c.go
                for program in plain with-c pie lld; do
                        objcopy --strip-all "$program" "$program.stripped"
                done
        done
}

setup() {
        cd "$BATS_TEST_TMPDIR" || return
        PATH=$PTD_BUILD/tests/control:$PATH
}

teardown() {
        [[ -z ${DAEMON_PID-} ]] || clean_up_daemon
}

record() {
        prepare_daemon
        start_daemon
        record_crashes --trigger-interval 0
}

# addresses_in PROGRAM PATTERN: of some instructions of the functions that match.
addresses_in() {
        objdump --disassemble --no-show-raw-insn "$1" | awk -v pattern="$2" '
                />:$/ { wanted = $2 ~ pattern; next }
                wanted && /^ +[0-9a-f]+:/ && !/int3/ && ++n % 7 == 0 { print substr($1, 1, length($1) - 1) }'
}

@test "a stripped program has the names and lines that Go's own tool gives" {
        for folder in "$BATS_FILE_TMPDIR"/go.*; do
                addresses_in "$folder/plain" '^<(main|runtime)[.][a-z]' | awk 'NR % 13 == 0' >addresses
                "$folder/go" tool addr2line "$folder/plain.stripped" <addresses >answers
                paste - - <answers | paste addresses - | grep -v ':-1$\|?:0$' >theirs
                (($(wc -l <theirs) > 500))
                assert_equal "$(cut -f1 theirs | describe-code "$folder/plain.stripped" | cut -f1,2,4)" "$(<theirs)"
        done
}

@test "a stripped program has the names, lines and inlined calls of its DWARF, however it was linked" {
        for program in "$BATS_FILE_TMPDIR"/go.*/{plain,with-c,pie,lld}; do
                echo "$program"
                addresses_in "$program" '^<(main[.][a-z]|os[.][A-Z]|strings[.][A-Z]|runtime[.]malloc)' >addresses
                describe-code "$program" <addresses | cut -f1,2,4,6- >theirs
                (($(awk -F'\t' 'NF > 5' theirs | wc -l) > 5))
                describe-code "$program.stripped" <addresses | cut -f1,2,4,6- | diff theirs -
        done
}

@test "a panic names the program's function, even one that was inlined" {
        record
        for program in "$BATS_FILE_TMPDIR"/go.*/{plain,pie.stripped}; do
                echo "$program"
                finding_for "$program" nil
                assert_equal "$said" 'panic: main.(*account).read panicked on a fault (address 0x0, a null pointer).'
                finding_for "$program" index
                assert_equal "${said/ or slice bounds/}" 'panic: main.pick panicked on an index out of range.'
                finding_for "$program" slice
                assert_equal "${said/an index or /}" 'panic: main.rest panicked on slice bounds out of range.'
                finding_for "$program" library
                assert_equal "$said" 'panic: main.work panicked in strings.Repeat.'
        done
}

@test "a stack overflow and a deadlock are not put down to the runtime's own functions" {
        record
        for program in "$BATS_FILE_TMPDIR"/go.*/plain{,.stripped}; do
                echo "$program"
                finding_for "$program" overflow
                assert_equal "${said%%:*}" stack-overflow
                assert_contains "$said" main.descend
                refute_contains "$said" runtime.
                finding_for "$program" deadlock
                assert_equal "$said" 'panic: The runtime gave up, since no goroutine could ever run again.'
        done
}
