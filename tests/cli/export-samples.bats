#!/usr/bin/env bats
# export, on a bundle of samples.
# shellcheck disable=SC2154 # start_in_cgroup sets pid.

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
        need chromium
        run -0 in_page out <<'END'
find("work");
say(selected(), totalsOf(page.trace, page.timeline.selected.lane.name[page.timeline.selected.index]).count);
say(pane("call").textContent.includes("Samples do not show"));
press("Escape");
END
        assert_equal "$output" "work $(ptctl profile b --json | jq '.functions[] | select(.function == "work").total.samples')
true"

        run -1 ptctl export b --format lldb -o for-lldb
        assert_contains "$output" 'holds samples'
}

@test "a sampled crash shows every thread at the event, also those of which the history has nothing" {
        need chromium
        start_in_cgroup "$PTD_BUILD/tests/control/crasher" threads ready fault
        wait_until test -e ready
        ptctl start --source sample --cgroup "$CGROUP" --on crash
        kill -USR1 "$pid"
        wait_until test -e "$STORE/last"
        ptctl export "$STORE/last" --format html -o page.html
        run -0 in_page page.html <<'END'
const { timeline, trace } = page;
say(text("explanation"));
say(trace.lanes.length, trace.lanes.every((lane) => timeline.allRows(lane) > 1 && lane.state.stack.length > 1));
say(pane("threads").querySelectorAll("tr")[1].textContent.includes("read_quota"));
END
        assert_equal "$output" "$(ptctl why "$STORE/last" --json | jq -r '.explanation, "\(.otherThreads | length + 1) true"')
true"
}
