#!/usr/bin/env bats
# Waits and their wakers in the exports, from real recordings with the sampling source.
# shellcheck disable=SC2034,SC2154 # serve_timed reads START_OPTIONS, and sets pid.

load export
load daemon
load ../waits

setup_file() {
        export PROGRAMS=$BATS_FILE_TMPDIR
        for program in requests hangs; do
                gcc -D_GNU_SOURCE -O2 -g -pthread "$PTD_SOURCE/tests/guest/programs/$program.c" -o "$PROGRAMS/$program"
        done
}

@test "a lock convoy: each wait has its cause, and an arrow leads to it from the thread that held the lock" {
        need chromium
        need protoc
        START_OPTIONS=(--source sample)
        serve_timed 400ms handle_request requests lock
        await_slow_call
        slow=$(jq .thread.tid answer)
        [[ $(ptctl why "$STORE/last") =~ History:\ ([6-9][0-9][0-9]\ ms|[0-9.]+\ s) ]]
        note="waiting for a lock in cache_get, woken by thread $pid in "

        ptctl export "$STORE/last" --format chrome -o chrome
        jq --arg note "$note" 'map(select(.args.note // "" | startswith($note))) | max_by(.dur)' chrome >longest
        assert_equal "$(jq -c '[.dur > 400e3, .args.systemCall, .args.waitingFor, .args.wokenBy.tid]' longest)" \
                "[true,\"futex\",\"lock\",$pid]"
        jq -c 'map(select(.ph == "s" or .ph == "f")) | group_by(.id) | map({ phases: map(.ph), tids: map(.tid), times: map(.ts) })' \
                chrome >arrows
        jq -e 'all(.phases == ["s", "f"] and .times[0] <= .times[1])' arrows
        jq -e --slurpfile wait longest "any(.tids == [$pid, \$wait[0].tid] and (.times[1] - \$wait[0].ts - \$wait[0].dur | fabs) < 0.01)" arrows

        ptctl export "$STORE/last" --format perfetto -o - | protoc --decode_raw >fields
        grep -qF "      6: \"$note" fields
        assert_equal "$(grep --count '^    47: 0x' fields)" "$(jq length arrows)"
        assert_equal "$(sed -n 's/^    47: //p' fields)" "$(sed -n 's/^    48: //p' fields)"
        ptctl export "$STORE/last" --format chrome --tid "$slow" -o alone
        jq -e --argjson tid "$slow" 'all(.tid == $tid or .pid == 5000000)' alone

        ptctl export "$STORE/last" --format html -o page.html
        run -0 in_page page.html <<'END'
const { timeline, trace } = page;
say(trace.lanes.every((lane) => lane.state.state !== "blocked" || lane.end[lane.size - 1] >= trace.zero));
say(/^(handle_request|cache_get)$/.test(selected()), timeline.current.tid, /against a median of .* over [\d,]+ calls/.test(text("pane-call")));
say([...pane("call").querySelectorAll("tr")].some((row) => cells(row).startsWith("[waiting for a lock in cache_get]|")));
const waits = trace.lanes.flatMap((lane) => lane.rows.flat().map((index) => ({ lane, index })))
  .filter((slice) => wakerOf(trace, slice)?.lane.tid === trace.threads[0].pid);
page.go(() => timeline.reveal(waits.sort((a, b) => lengthOf(b) - lengthOf(a))[0]));
say(selected(), describeSlice(trace, timeline.selected).lines[0].replace(/ in \w+$/, ""));
const wait = timeline.selected;
press("b");
say(timeline.current.tid);
page.go(() => timeline.reveal(wait));
END
        assert_equal "$output" "true
true $slow true
true
[waiting for a lock in cache_get] in futex, woken by thread $pid
$pid"

        # A function that has made a tail call is in no sampled stack.
        cp -rL "$STORE/last" renamed
        jq '.ptd.trigger.reason = "dispatch"' "$STORE/last/trace.json" >renamed/trace.json
        ptctl export renamed --format html -o renamed.html
        run -0 in_page renamed.html <<'END'
say(lengthOf(page.timeline.selected) > 400e6, /the call of dispatch around this took/.test(text("pane-call")));
END
        assert_equal "$output" 'true true'
}

@test "a deadlock among 500 idle workers: the waits last until the event, and name who holds each lock" {
        need chromium
        start_hung two
        ptctl start --cgroup "$CGROUP" --source sample
        sleep 0.2
        ptctl snapshot b
        debit=$(tid_named debit) credit=$(tid_named credit)

        ptctl export b --format chrome -o chrome
        assert_equal "$(jq -c ".[] | select(.tid == $debit and .cat == \"offCpu\") | [.dur > 200e3, .args.ended, .args.lockOwner]" chrome)" \
                "[true,false,$credit]"

        ptctl export b --format html -o page.html
        run -0 in_page page.html <<'END'
const { timeline, trace } = page;
say(trace.lanes.length > 500, pane("threads").querySelectorAll("tr").length < 10, text("pane-threads").includes("and 499 more"));
say(trace.lanes.every((lane) => lane.end[lane.size - 1] === trace.zero));
find("lock in debit");
press("Escape");
say(describeSlice(trace, timeline.selected).lines[0]);
press("b");
say(selected());
END
        assert_equal "$output" "true true true
true
in futex, held by thread $credit in credit, began earlier, not ended
[waiting for a lock in credit]"
}
