#!/usr/bin/env bats
# export, on a bundle of samples.

load export
load daemon

@test "every format but lldb holds each sample" {
        need perf
        ptctl start --source sample --cgroup "$CGROUP"
        truth_compile busy work.c -O0 -DROUNDS=20000000
        in_cgroup "$TRUTH_CACHE/busy"
        ptctl snapshot b
        samples=$(ptctl info --json b | jq '[.threads[].samples] | add')
        ((samples > 10))

        ptctl export b --format folded -o folded
        assert_equal "$(awk '{ sum += $NF } END { print sum }' folded)" "$samples"
        grep -q ';main;work' folded

        ptctl export b --format chrome -o chrome
        assert_equal "$(jq 'map(select(.name == "main") | .args.Metadata["Number of Samples"]) | add' chrome)" \
                "$(awk '/;main[; ]/ { sum += $NF } END { print sum }' folded)"

        ptctl export b --format perf -o perf.data
        assert_equal "$(HOME=$PWD perf script --input=perf.data --fields=tid | grep --count .)" "$samples"
        HOME=$PWD perf script --input=perf.data --fields=ip,sym | grep -q ' work$'

        for format in perfetto html; do
                ptctl export b --format $format -o out
                grep -aq fibonacci out
        done
        run -1 ptctl export b --format lldb -o for-lldb
        assert_contains "$output" 'holds samples'
}
