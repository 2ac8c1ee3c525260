#!/usr/bin/env bats
# export --format html, in headless Chromium.

load export

setup_file() {
        make_shared_bundle
        # Source that is newer than a bundle is not quoted.
        cp "$BATS_TEST_DIRNAME"/analysis/{server.c,probe.h} "$BATS_FILE_TMPDIR"
        touch -d 2001-01-01 "$BATS_FILE_TMPDIR/server.c"
        truth_compile server "$BATS_FILE_TMPDIR/server.c" -Wl,-z,now
        truth_record server --from main ./server crash
        export CRASH=$BATS_FILE_TMPDIR/crash
        truth_bundle "$CRASH" server --cpus 2 --mtc-period 0
}

@test "the page shows the summary, the threads and the CPUs, and needs nothing else" {
        need chromium
        ptctl export "$SHARED" --format html -o page.html
        run -0 in_page page.html <<'END'
say(text("headline"));
say(page.trace.lanes.map((lane) => lane.label).sort(), page.trace.cpus.map((lane) => lane.label));
say(colours() > 20, performance.getEntriesByType("resource").length);
const light = pixel(5, 10);
element("theme").click();
say(pixel(5, 10) !== light);
END
        assert_equal "$output" "$(ptctl why "$SHARED" | head -n 1)
fixed,other,work CPU 0,CPU 1
true 0
true"
        run ! grep -E 'https?:|src=|href=' page.html
}

@test "search, the keyboard and the mouse" {
        need chromium
        ptctl export "$SHARED" --format html --tid 300 -o page.html
        calls=$(true_calls collatz)
        run -0 in_page 'page.html#search=COLLATZ' <<'END'
say(text("matches"));
press("n");
press("n");
say(selected(), text("matches"));
press("ArrowUp");
say(selected());

press("0");
press("w");
say(page.trace.length / page.timeline.span);
const before = page.timeline.timeAt(300);
point(WheelEvent, "wheel", 300, 200, { deltaY: -200 });
say(page.timeline.span < page.trace.length / 2, Math.abs(page.timeline.timeAt(300) - before) < 1);

const y = page.timeline.yOf(page.timeline.selected) + 5;
press("Escape");
say(`[${page.query.value}${text("matches")}]`, page.timeline.matches === null, selected());
press("Escape");
say(selected());
point(PointerEvent, "pointermove", 300, y);
say(element("tooltip").firstChild.textContent);
point(MouseEvent, "click", 300, y);
say(selected());

press("0");
press("g");
find("collatz");
say(selected(), page.view.selected.calls, colours() > 5);
END
        assert_equal "$output" "$calls calls found
collatz 2 of $calls calls
work
2
true true
[] true work
nothing
work
work
collatz $calls true"
}

@test "hostile names stay text" {
        need chromium
        make_hostile_bundle
        ptctl export "$HOSTILE" --format html -o page.html
        assert_plain_text page.html
        run -0 in_page 'page.html#search=script' <<'END'
press("n");
say(selected());
say(document.title, page.trace.lanes[0].label, document.querySelectorAll("img").length);
END
        assert_equal "$output" '</script><script>document.title="broken"</script><!--<script>
\xff\x1b]0;<b> – ptd \x1b[2J<img src=x> 0'
}

@test "past --max-calls the shortest are left out, and the page says so" {
        need chromium
        all=$(ptctl export "$SHARED" --format chrome -o - | jq 'map(select(.cat == "call")) | length')
        ptctl export "$SHARED" --format html --max-calls 500 -o page.html
        run -0 in_page page.html <<'END'
say(page.trace.calls > 0 && page.trace.calls <= 500, page.trace.calls + page.trace.leftOut, element("notice").hidden);
END
        assert_equal "$output" "true $all false"
}

@test "drawing a million calls takes no more than a rectangle for each pixel of a row" {
        need chromium
        truth_bundle b work --repeat 1700 --counts-only --slice 1000000
        ptctl export b --format html -o page.html
        run -0 in_page page.html <<'END'
let drawn = 0;
page.painter.rectangle = () => drawn++;
page.draw();
say(page.trace.calls > 1e6, drawn < page.painter.width * page.trace.lanes[0].rows.length);
END
        assert_equal "$output" 'true true'
}

@test "a crash: the calls under way are set off from finished ones, and every thread is shown at that moment" {
        need chromium
        ptctl export "$CRASH" --format html -o page.html
        run -0 in_page page.html <<'END'
const { trace, timeline } = page;
say(text("explanation"));
say(selected(), text("selection").includes("under way at the crash"));
press("ArrowDown");
say(selected(), /finished .* before the crash/.test(text("selection")));
say(formatTime(trace, timeline.eventTime(), 1));
const x = Math.min(Math.round(timeline.xOf(trace.zero)), page.painter.width - 1);
page.draw();
say(trace.lanes.length, new Set([RULER_HEIGHT + 5, trace.lanes[0].top + 5, page.painter.height - 1].map((y) => pixel(x, y))).size);
const [own, other] = [...pane("threads").querySelectorAll("tr")].slice(1).map(cells);
say(/handle_request \(server.c:\d+\) ← serve/.test(own), /\|.*\|.*sleep.* ← flush_logs/.test(other));
press("e");
press("j");
say(timeline.current.tid);
press("e");
END
        assert_equal "$output" "$(ptctl why "$CRASH" --json | jq -r .explanation)
handle_request true
find_route true
0
2 1
true true
101"
}

@test "one call: its flame graph, the median beside it, and the lines that it ran" {
        need chromium
        ptctl export "$CRASH" --format html --with-source -o page.html
        run -0 in_page page.html <<'END'
const marked = () => [...pane("call").querySelectorAll(".ran td + td")].map((cell) => cell.textContent.trim());
find("load_user");
press("Escape");
press("ArrowUp");
say(selected(), marked().includes("user = load_user(user);"));
const rows = [...pane("call").querySelectorAll("tr")].map(cells);
say(rows[0], rows[2].replace(/\|.*\|/, " "));

const length = lengthOf(page.timeline.selected);
press("g");
say(page.view.root.weight === length, page.view.rows.slice(1, 4).map((row) => row.map(({ name }) => name.text)).join(" "));
press("m");
say(selected(), lengthOf(page.timeline.selected) < length / 100, marked().length > 0, marked().includes("user = load_user(user);"));
find("load_user");
press("Escape");
press("ArrowUp");
END
        assert_equal "$output" 'find_user true
Spent in|This call|Median of 9 [blocked] –
true server find_user load_user
find_user true true false'

        ptctl export "$CRASH" --format html -o plain.html
        run ! grep 'cache miss' plain.html
}

@test "the keyboard reaches every thread and folds it, and a link brings the same view back" {
        need chromium
        truth_bundle b work --threads 500 --cpus 8 --slice 30
        ptctl export b --format html -o page.html
        run -0 in_page page.html <<'END'
const { timeline, scroller, trace } = page;
const view = () => JSON.stringify([Math.round(timeline.from), Math.round(timeline.from + timeline.span), scroller.scrollTop,
  selected(), timeline.selected?.index, timeline.height, page.view === timeline, page.countIdle.checked, page.panel.tab]);
const survivesLink = () => {
  const before = view();
  saveLink(page);
  const link = location.hash;
  for (const hash of ["#", link]) {
    history.replaceState(null, "", hash);
    loadLink(page);
  }
  return view() === before || `${before} became ${view()}`;
};
for (let step = 0; step < 300; step++) press("j");
const lane = timeline.current;
say(trace.lanes.length, trace.lanes.indexOf(lane), lane.open, timeline.scrollToSelection());
press("x");
say(lane.open);
for (const key of "xcw2") press(key);
say(survivesLink(), scroller.scrollTop > 0);
for (const key of ["g", "o", "ArrowDown"]) press(key);
say(survivesLink());

for (const key of ["t", "Escape"]) press(key);
const [first] = trace.lanes;
scroller.scrollTop = first.top;
point(MouseEvent, "click", 100, RULER_HEIGHT + 5);
say(first.open);
END
        assert_equal "$output" '500 300 true 0
false
true true
true
false'
}

@test "the event's stack survives --max-calls and --since, and an empty view says why" {
        need chromium
        ptctl export "$CRASH" --format html --max-calls 1 -o few.html
        run -0 in_page few.html <<'END'
press("e");
say(selected(), text("notice").includes("none that was under way at the crash"));
END
        assert_equal "$output" 'handle_request true'

        ptctl export "$CRASH" --format html --since 5s -o empty.html
        run -0 in_page empty.html <<'END'
say(text("notice").split(",")[0], pane("threads").textContent.includes("handle_request"));
press("g");
say(page.view.whyEmpty().split(".")[0]);
END
        assert_equal "$output" 'No thread ran in the exported time true
No call lies in the time that the timeline shows'
}

@test "each function's calls, instructions and times are those of ptctl profile" {
        need chromium
        for bundle in "$CRASH" "$SHARED"; do
                ptctl export "$bundle" --format html -o page.html
                in_page page.html >shown <<'END'
page.trace.names.forEach((name, number) => {
  const { calls, count, length, offCpu } = totalsOf(page.trace, number);
  if (name.kind === CALL) say(name.module, name.text, calls, count, length, offCpu);
});
END
                ptctl profile "$bundle" --json | jq -r '.functions[] |
                        "\(.module) \(.function) \(.calls) \(.total | "\(.instructions) \(.timeNs) \(.offCpuNs // 0)")"' >profiled
                assert_same_lines <(grep -v @plt shown | sort) <(grep -v '@plt\|_dl_runtime_resolve' profiled | sort)
        done
}

@test "without a clock, in a small window and in both themes, all is legible" {
        need chromium
        truth_bundle b server --per-thread --no-tsc
        ptctl export b --format html -o page.html
        WINDOW=640,560 run -0 in_page page.html <<'END'
const { painter, trace } = page;
press("e");
say(selected(), text("facts").includes("no clock"));
for (const dark of [false, true]) {
  page.setTheme(dark);
  const fills = (number) => [painter.fills[number], painter.theme.match, painter.theme.idle];
  say(trace.names.every((name, number) => fills(number).every((fill) => contrast(fill, painter.inkFor(name, fill)) >= 4.5)));
}
const whole = (id) => element(id).scrollHeight <= element(id).clientHeight + 1 && element(id).scrollWidth <= innerWidth;
say(whole("why"), whole("pane-summary"), document.documentElement.scrollWidth <= innerWidth);
END
        assert_equal "$output" 'handle_request true
true
true
true true true'
}
