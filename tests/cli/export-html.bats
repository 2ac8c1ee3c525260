#!/usr/bin/env bats
# export --format html, in headless Chromium.

load export

setup_file() {
        make_shared_bundle
}

# Usage: in_page FILE[#FRAGMENT] <SCRIPT
# Opens the page, runs the script in it, and prints what that passes to say(), and any error.
in_page() {
        local options=(--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
                --disable-component-update --disable-sync "--window-size=1200,900" --user-data-dir="$PWD/profile")

        ((EUID != 0)) || options+=(--no-sandbox)
        {
                cat "${1%%#*}"
                echo '<pre id="said"></pre><script>'
                cat "$BATS_TEST_DIRNAME/export-page.js" -
                echo '</script>'
        } >probed.html
        HOME=$PWD timeout 120 chromium "${options[@]}" --dump-dom "file://$PWD/probed.html${1#"${1%%#*}"}" 2>chromium.log |
                sed -n 's/^said: //p' | sed 's/&lt;/</g; s/&gt;/>/g; s/&amp;/\&/g'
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
say(selected());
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
say(selected());
point(PointerEvent, "pointermove", 300, y);
say(element("tooltip").firstChild.textContent);
point(MouseEvent, "click", 300, y);
say(selected());

press("0");
press("g");
press("n");
say(selected(), page.view.selected.calls, colours() > 5);
END
        assert_equal "$output" "$calls calls found
collatz
work
2
true true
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
