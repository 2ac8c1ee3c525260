#!/usr/bin/env bats
# What export writes for perf, import reads again; and no export outgrows its trace.

load export

setup_file() {
        log_three_programs
        truth_compile lifecycle lifecycle.c
        truth_compile first.so plugin.c -shared -fPIC
        truth_compile second.so plugin.c -shared -fPIC -DWORK_SEED=3
        truth_record libraries --from main ./lifecycle libraries ./first.so ./second.so
}

# Usage: assert_round_trip BUNDLE [OPTION...]
assert_round_trip() {
        local tid

        rm -rf again perf.data.modules
        ptctl export "$@" --format perf -o perf.data
        ptctl import perf.data -o again
        ptctl info --json "$1" | jq -e '.threads[] | select(.instructions > 0).tid' >tids
        while read -r tid; do
                ptctl decode "$@" --raw --tid "$tid" >before
                ptctl decode again --raw --tid "$tid" >after
                assert_same_lines after before
        done <tids
}

@test "every layout imports again to the same instructions" {
        for layout in '--cpus 2' '--cpus 3 --slice 100 --cyc' '--pinned --cpus 3' '--per-thread --cpus 2' \
                '--per-thread --no-tsc' '--cpus 2 --overflow 2500 --missing libc --ring 9000'; do
                echo "layout $layout"
                # shellcheck disable=SC2086 # a layout is several options
                truth_bundle b 'work other fixed' $layout
                assert_round_trip b
        done
}

@test "so do an exec, two libraries at one address, a packed bundle and a window" {
        truth_compile fixed-lifecycle lifecycle.c -static -Wl,--build-id=none
        truth_compile fixed-bare work.c -static -nostdlib -Wl,-e,main -DWORK_SEED=5 -DROUNDS=50
        truth_record exec --from main ./fixed-lifecycle exec ./fixed-bare
        for layout in '' --per-thread; do
                truth_bundle b 'exec libraries' --cpus 2 $layout
                assert_round_trip b
        done

        truth_bundle b 'work other' --cpus 2
        assert_round_trip b --since +2us --until -2us
        ptctl pack b -o packed.tar.zst
        assert_round_trip packed.tar.zst
}

@test "a deep recursion is cut at 500 levels, keeps its weight, and says so" {
        echo '__attribute__((noinline)) int down(int n) { return n ? down(n - 1) ^ n : 0; }
                int main(void) { return down(2000) * 0; }' >deep.c
        truth_compile deep "$PWD/deep.c" -O0
        truth_record deep --from main ./deep
        truth_bundle b deep --per-thread

        run -0 --separate-stderr ptctl export b --format folded -o out --json
        deep=$(jq .deepCalls <<<"$output")
        # shellcheck disable=SC2154 # run sets it
        assert_contains "$stderr" "1,${deep#1} calls below level 500"
        assert_equal "$(awk -F';' 'NF > most { most = NF } END { print most }' out)" 502
        assert_equal "$(awk '{ sum += $NF } END { print sum }' out)" "$(wc -l <b.truth/100)"

        ptctl export b --format chrome -o out
        assert_equal "$(jq -c '[map(select(.name == "down" or .name == "[deeper calls]")) | group_by(.name)[] | length]' out)" "[1,$((2001 - deep))]"
        ptctl export b --format perfetto -o out
        grep -q 'deeper calls' out
}

@test "a TMPDIR that cannot be written is named, and the output is not blamed" {
        truth_bundle b work
        TMPDIR=$PWD/absent run -1 ptctl export b --format lldb -o out
        assert_contains "$output" "$PWD/absent"
        assert_contains "$output" TMPDIR
        [[ ! -e out ]]
}
