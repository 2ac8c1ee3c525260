# Loaded by the tests of "ptctl export".

load common
load ../truth/truth

setup() {
        cd "$BATS_TEST_TMPDIR" || return
}

need() {
        command -v "$1" >/dev/null || skip "$1 is not installed"
}

# Makes $SHARED: three programs on two CPUs, as threads 100, 200 and 300. The first two have different code
# at the same addresses.
make_shared_bundle() {
        log_three_programs
        export SHARED=$BATS_FILE_TMPDIR/shared
        truth_bundle "$SHARED" 'work other fixed' --cpus 2 --interrupts 3000
}

# Makes the bundle $HOSTILE, whose path, symbols and thread all have names that try to be more than text.
make_hostile_bundle() {
        local program=$TRUTH_CACHE/hostile

        truth_compile hostile work.c
        objcopy --redefine-sym 'scramble=</script><script>document.title="broken"</script><!--<script>' \
                --redefine-sym $'collatz=a;b\n\e[31m\xff"' "$program"
        truth_record hostile --from main ./hostile
        HOSTILE=$'\xff\e]0;<b>'
        truth_bundle "$HOSTILE" hostile
        jq '.ptd.processes[].threads[].name = "\u001b[2J<img src=x>"' "$HOSTILE/trace.json" >edited
        mv edited "$HOSTILE/trace.json"
}

assert_plain_text() {
        iconv --from-code=UTF-8 --to-code=UTF-8 "$1" >/dev/null
        assert_equal "$(tr --delete --complement '\000-\011\013-\037' <"$1" | wc --bytes)" 0
}

# How often thread 300 of $SHARED entered a function.
true_calls() {
        grep --count --line-regexp "$(truth_symbol fixed "$1")" "$SHARED.truth/300"
}

# Usage: in_page FILE[#FRAGMENT] <SCRIPT
# Opens the page in a window of $WINDOW, runs the script in it, and prints what that passes to say(), and any
# error. With $PAGE_SCREENSHOTS, a picture of the result goes into that directory.
in_page() {
        local options=(--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
                --disable-component-update --disable-sync "--window-size=${WINDOW:-1200,900}" --user-data-dir="$PWD/profile")

        ((EUID != 0)) || options+=(--no-sandbox)
        [[ -z ${PAGE_SCREENSHOTS-} ]] ||
                options+=("--screenshot=$PAGE_SCREENSHOTS/${BATS_TEST_FILENAME##*/}-$BATS_TEST_NUMBER-${1%%.*}.png")
        {
                cat "${1%%#*}"
                echo '<pre id="said" hidden></pre><script>'
                cat "$BATS_TEST_DIRNAME/export-page.js" -
                echo 'page.draw();</script>'
        } >probed.html
        HOME=$PWD timeout 300 chromium "${options[@]}" --dump-dom "file://$PWD/probed.html${1#"${1%%#*}"}" 2>chromium.log |
                sed -n 's/^said: //p' | sed 's/&lt;/</g; s/&gt;/>/g; s/&amp;/\&/g'
}
