#!/usr/bin/env bats
# ptctl import, on files that perf writes.

load common

perf_record() {
        HOME=$PWD perf record --quiet --no-bpf-event --output=perf.data "$@"
}

import() {
        HOME=$PWD ptctl import "${1:-perf.data}" -o bundle
}

tids() {
        ptctl info --json bundle | grep -oP '"tid": ?\K\d+' | sort -nu
}

@test "a per-CPU file decodes exactly, through fork and exec" {
        local threads

        pt_parameter tsc_on_pge 1
        perf_record --event=intel_pt//u bare-exec "$(command -v bare-fork)"
        import
        mapfile -t threads < <(tids)

        assert_equal "${#threads[@]}" 2
        expected=$(truth bare-exec "$(command -v bare-fork)")
        assert_same_lines <(ptctl decode bundle --raw --tid "${threads[0]}") "$expected"
        assert_same_lines <(ptctl decode bundle --raw --tid "${threads[1]}") "${expected%0}1"
}

@test "a per-thread file decodes exactly, with the binary from perf's cache" {
        cp "$(command -v bare-walk)" program
        perf_record --event=intel_pt//u --per-thread ./program
        cp "$(command -v bare-sort)" program
        import
        ptctl decode bundle --raw >decoded
        assert_same_lines decoded "$(truth bare-walk)"
}

@test "so does a trace that perf read in many pieces and wrote to a pipe" {
        perf record --quiet --no-bpf-event --buildid-mmap --output=- --event=intel_pt//u --per-thread \
                --mmap-pages=,32 bare-walk 300 | import -
        ptctl decode bundle --raw >decoded
        perf_record --event=intel_pt//u --per-thread --no-buildid bare-walk 300
        rm -r bundle
        import
        ptctl decode bundle --raw >whole
        assert_same_lines decoded whole
}

@test "a snapshot is the end of what ran" {
        perf_record --event=intel_pt//u --per-thread --snapshot=e --mmap-pages=,4 bare-walk
        import
        ptctl decode bundle --raw >decoded
        assert_ends_with "$(truth bare-walk)" decoded
}
