#!/usr/bin/env bats
# Names of JIT code, from perf-PID.map.
# shellcheck disable=SC2016,SC2154 # Inner shells expand their own variables; spawn_in_cgroup sets pid.

load common
load daemon
load ../truth/truth

MAP='70000000 11 JS:*outer app.js:1:1
0x0000000070000020 0x0000000000000008 void Shop.inner(int)
70000040 b py::handle:app.py
70000060 c JS:*store app.js:9:1'

setup() {
        load analysis
        prepare_daemon
        mkdir -p tmp "$TRUTH_CACHE"
        truth_compile named "$PROGRAMS/named.c" -Wl,-z,now
        cp "$TRUTH_CACHE/named" .
        mkfifo gate
}

# contain COMMAND...: starts it as pid 1, with ./tmp as its /tmp, and sets $pid to that process.
contain() {
        spawn_in_cgroup unshare --pid --fork --mount sh -c 'mount --no-canonicalize --bind tmp /tmp && exec "$@"' - "$@"
        wait_until test -e ready
        unshare=$pid
        read -r pid _ <"/proc/$pid/task/$pid/children" || true
}

record_samples() {
        start_daemon
        ptctl start --cgroup "$CGROUP" --source sample "$@"
}

# Snapshots a contained program that spins.
snapshot_after_work() {
        let_run "$pid" 10
        rm -rf "$BUNDLE"
        ptctl snapshot "$BUNDLE"
}

start_spinning() {
        record_samples
        contain ./named spin
        # Until the daemon has heard of the generated code, samples follow only frame pointers through it.
        ptctl status >/dev/null
        echo >gate
}

stacks_in_work() {
        ptctl export "$1" --format folded -o - | sed -nE 's/.*;(main;.*;work) [0-9]+$/\1/p' | sort -u
}

jit_names() {
        ptctl info "$BUNDLE" --json | jq -r ".jitNames[] | $1"
}

# traced_with LINES: makes $BUNDLE, an instruction trace of the program with this map.
traced_with() {
        run_of named '' --no-return-compression "${@:2}"
        printf '%s\n' "$1" >"$BUNDLE/map"
        jq '.ptd.processes[0].perfMap.file = "map"' "$BUNDLE/trace.json" >edited
        mv edited "$BUNDLE/trace.json"
}

@test "samples have the names from a container's own /tmp and pid, also once packed" {
        start_spinning
        printf '%s\n' "$MAP" '400000 10 elsewhere' 'a secret' >tmp/perf-1.map
        printf '70000000 1000 half a li' >>tmp/perf-1.map
        snapshot_after_work

        assert_equal "$(<"$BUNDLE/jit/perf-$pid.map")" "${MAP/0x0000000070000020 0x0000000000000008/70000020 8}"
        ptctl verify "$BUNDLE"
        ptctl pack "$BUNDLE" -o packed.tar.zst
        for copy in "$BUNDLE" packed.tar.zst; do
                assert_equal "$(stacks_in_work "$copy")" \
                        'main;JS:*outer app.js:1:1;evaluate;py::handle:app.py;work
main;JS:*outer app.js:1:1;void Shop.inner(int);evaluate;py::handle:app.py;work'
        done
        assert_contains "$(ptctl info "$BUNDLE")" "4 for process $pid, from its perf map"
        assert_contains "$(ptctl why "$BUNDLE")" 'JS:*outer app.js:1:1'
        assert_equal "$(profile_of 'py::handle:app.py' .module)" '[jit]'
        assert_equal "$(ptctl find "$BUNDLE" --function Shop.inner --last 1 --json | jq -r .caller.function)" 'JS:*outer app.js:1:1'
}

@test "a memfd that grows page by page is JIT code throughout, and no list of files" {
        truth_compile double-mapped "$PROGRAMS/double-mapped.c"
        record_samples
        cp "$TRUTH_CACHE/double-mapped" .
        contain ./double-mapped
        # The daemon then hears of mappings whose bounds have changed since.
        kill -STOP "$DAEMON_PID"
        echo >gate
        wait_until test -e grown || true
        kill -CONT "$DAEMON_PID"
        echo '700c7000 2 void [App] Shop.Cart::Total()[QuickJitted]' >tmp/perf-1.map
        snapshot_after_work

        ptctl verify "$BUNDLE" --json | jq -r '.. | objects | select(.path == "/memfd:doublemapper").missing' >causes
        assert_equal "$(<causes)" 'it is no ELF file, so probably a JIT wrote it'
        (($(jq '[.ptd.processes[].mappings[]? | select(.start | endswith("070000000"))] | length' "$BUNDLE/trace.json") < 10))
        assert_contains "$(ptctl calls "$BUNDLE" --function Shop.Cart.Total)" 'Shop.Cart::Total'
}

@test "a process in thousands of groups has its names too" {
        record_samples
        contain setpriv --groups "$(seq -s, 1000000000 1000007000)" ./named spin
        ptctl status >/dev/null
        echo >gate
        echo "$MAP" >tmp/perf-1.map
        snapshot_after_work

        assert_equal "$(jit_names .names)" 4
}

@test "a crash in JIT code is named, and the names outlast the process and its /tmp" {
        record_samples --on crash
        contain ./named crash
        echo "$MAP" >tmp/perf-1.map
        # After this round trip the daemon has seen the code, however slow it is.
        ptctl status >/dev/null
        echo >gate
        wait "$unshare" || true
        # unshare dies of the same signal, and gets a bundle too.
        wait_until bundle_with_names
        assert_contains "$(ptctl why "$(bundle_with_names)" --json | jq -r .explanation)" 'JS:*store app.js:9:1 at 0x70000064 faulted'

        wait_until holds_no_tmp
        rm -r tmp
        ptctl snapshot "$BUNDLE"
        assert_equal "$(jit_names .names)" 4
}

bundle_with_names() {
        ptctl list --json | jq -er --argjson pid "$pid" '.bundles[] | select(.pid == $pid).path'
}

holds_no_tmp() {
        ! readlink "/proc/$DAEMON_PID"/fd/* | grep -qE '^(/|/tmp|.*/tmp|.*perf-1\.map)$'
}

@test "a link, a FIFO, another user's file and an earlier process's are refused, each with its cause" {
        refused_as() {
                snapshot_after_work
                assert_equal "$(jit_names '"\(.names) \(.cause)"')" "0 $1"
                refute_contains "$(ptctl profile "$BUNDLE")" outer
                rm tmp/perf-1.map
        }
        start_spinning
        echo "$MAP" >tmp/real

        ln -s real tmp/perf-1.map
        refused_as 'it is a link or no regular file'
        mkfifo tmp/perf-1.map
        refused_as 'it is a link or no regular file'
        install --owner=65534 tmp/real tmp/perf-1.map
        refused_as 'it belongs to another user'
        cp tmp/real tmp/perf-1.map && touch --date=-1hour tmp/perf-1.map
        refused_as 'it is older than the process'
        assert_contains "$(ptctl info "$BUNDLE")" 'perf map was not read: it is older'
}

@test "of a huge map the end is read" {
        start_spinning
        echo '70000060 c forgotten' >tmp/perf-1.map
        truncate --size=8G tmp/perf-1.map
        printf '\n%s\n' "$MAP" >>tmp/perf-1.map
        snapshot_after_work
        assert_equal "$(jit_names '"\(.names) \(.truncated)"')" '4 true'
}

@test "where lines overlap the last is a guess, until the map has stopped changing" {
        start_spinning
        let_run "$pid" 10
        printf '%s\n' '70000020 8 freed' '70000000 11 JS:*outer app.js:1:1' "$MAP" >tmp/perf-1.map
        snapshot_after_work
        assert_equal "$(ptctl calls "$BUNDLE" --json | jq -r 'select(.module == "[jit]").function' | grep -v ^py:: | awk '!seen[$0]++')" \
                'JS:*outer app.js:1:1
void Shop.inner(int) [guess]
void Shop.inner(int)'
}

@test "node's functions are named" {
        record_samples
        contain "$(command -v node)" --perf-basic-prof --no-logfile-per-isolate --logfile=/dev/null --no-turbo-inlining -e '
                function checksum(n) { let sum = 0; for (let i = 0; i < n; i++) sum = (sum * 31 + i) | 0; return sum }
                function serve() { return checksum(1e5) + 1 }
                for (let i = 0; ; i++) if (serve() && i == 300) require("fs").writeFileSync("ready", "")'
        snapshot_after_work
        ptctl export "$BUNDLE" --format folded -o - | grep -E 'node::Start.*;[A-Za-z]+:.?checksum [^;]*$'
}

@test "an instruction trace has the names in its calls and its gaps, on both engines" {
        traced_with "$MAP"
        assert_equal "$(stacks_at probe | sort | uniq -c | xargs -d '\n' | tr -s ' ')" \
                ' 6 main JS:*outer app.js:1:1 evaluate py::handle:app.py work'
        assert_equal "$(ptctl calls "$BUNDLE" --json --slowest handle | jq .calls)" 6
        assert_contains "$(ptctl decode "$BUNDLE")" 'missingCode at 0x0000000070000040 in py::handle:app.py: '
        assert_equal "$(ptctl decode "$BUNDLE" --json | jq -r 'select(.error).symbol' | head -n 6 | cut -d' ' -f1 | xargs)" \
                'JS:*outer py::handle:app.py py::handle:app.py void JS:*outer py::handle:app.py'
        assert_same_lines <(ptctl decode "$BUNDLE" --engine libipt) <(ptctl decode "$BUNDLE")
}

@test "a hostile name stays text in every verb" {
        traced_with $'70000000 100 \e[31m\xff</script>;%s%n'"$(printf '%0600d' 0)"
        for verb in calls profile decode 'calls --json' 'export --format '{folded,chrome,html}' -o -'; do
                # shellcheck disable=SC2086 # It has several words.
                ptctl $verb "$BUNDLE" >shown
                grep -q '31m' shown
                run ! env LC_ALL=C grep -aE $'\e|\xff|0{513}' shown
        done
        refute_contains "$(<shown)" '</script>;'
}
