#!/usr/bin/env bats
# Bringing crashes together: "ptctl crashes", and "ptctl ship" with a real rclone and a real server.
# shellcheck disable=SC2016,SC2030,SC2031,SC2034,SC2154 # jq has its own variables; helpers share ours.

load common
load daemon
load ../control/rclone

setup() {
        prepare_daemon
        SERVER_CGROUP=$CGROUP/server
        export RCLONE_CONFIG=$PWD/rclone.conf RCLONE_LOW_LEVEL_RETRIES=1 no_proxy=127.0.0.1
        SHIP=(ptctl ship --spool spool bundles:)
        CRASHES=0
}

record() {
        mkdir -p "$CGROUP_MOUNT$CGROUP/web.service"
        ptctl start --cgroup "$CGROUP/web.service" --source sample --buffer-size 64K --on crash "$@"
}

store_is_settled() {
        [[ $(ptctl list --json | jq '[.bundles[] | select(.explanation and (.keep | not)) |
                1 + (.repeats // 0) + (.prunedRepeats // 0)] | add') == "$CRASHES" ]]
}

# crash ACTION [PROGRAM]: returns once the labels tell of it.
crash() {
        CGROUP=$CGROUP/web.service in_cgroup "${2:-$PTD_BUILD/tests/control/crasher}" "$1" || true
        CRASHES=$((CRASHES + 1))
        wait_until store_is_settled
}

# groups FILTER [ARGUMENT...]
groups() {
        ptctl crashes --json "${@:2}" | jq --compact-output --slurp "map($1)"
}

# copy_as DIRECTORY FILTER: the newest bundle, with its label changed.
copy_as() {
        mkdir -p "$(dirname "$1")"
        cp -r --link "$STORE/last/" "$1"
        rm "$1/.ptd-label.json"
        jq "$2" "$STORE/last/.ptd-label.json" >"$1/.ptd-label.json"
}

serve() {
        command -v rclone || skip 'rclone is missing'
        start_server
        rclone_configuration >rclone.conf
}

@test "crashes groups the store by stack across builds, and counts suppressed repeats" {
        local builds=()

        start_daemon
        record --trigger-burst 2
        assert_equal "$(ptctl crashes)" 'There is no bundle that a trigger saved.'
        for level in 0 1; do
                gcc -D_GNU_SOURCE -pthread -O$level -fno-inline -o "v$level" "$PTD_SOURCE/tests/control/crasher.c"
                builds+=("$(readelf --notes "v$level" | awk '/Build ID/ { print $3 }')")
        done
        for program in v0 v1 v1 v1 v1; do
                crash fault "./$program"
        done
        crash abort ./v1
        ptctl snapshot

        assert_equal "$(groups '[.count, .bundles, .signal, .function, .services[], .hosts[]]')" \
                "[[5,3,\"SIGSEGV\",\"read_quota\",\"web.service\",\"$HOSTNAME\"],[1,1,\"SIGABRT\",\"abort_below_buffer\",\"web.service\",\"$HOSTNAME\"]]"
        ptctl crashes --json | sed -n 1p >first
        assert_equal "$(jq -r '.builds[]' first)" "$(printf '%s\n' "${builds[@]}" | sort)"
        assert_equal "$(jq -r .explanation first)" "$(ptctl why --json "$(jq -r .example first)" | jq -r .explanation)"
        assert_equal "$(jq '.firstSeen | fromdate' first)" "$(ptctl list --json | jq '.bundles[0].time')"
        run -0 ptctl crashes
        assert_equal "${lines[0]}" '5 x SIGSEGV in read_quota < fault < run'
        assert_equal "${lines[-1]}" '6 events in 2 groups, from 4 bundles.'
}

@test "a group has the function that recursed, and a program that has no build id" {
        start_daemon
        record
        gcc -D_GNU_SOURCE -pthread -O1 -Wl,--build-id=none -o anonymous "$PTD_SOURCE/tests/control/crasher.c"
        crash overflow-in-leaf ./anonymous
        assert_equal "$(groups '[.function, .programs, .builds]')" "[[\"descend_to_leaf\",[\"$PWD/anonymous\"],[]]]"
}

@test "a folder of hosts may hold every form of a bundle, and its lines load into SQLite" {
        command -v sqlite3 || skip 'sqlite3 is missing'
        start_daemon
        record
        crash fault
        copy_as fleet/a/directory '.host = "a" | .repeats = 9'
        copy_as packed '.host = "b\u001b[2J\"" | .unit = "\u001b]0;x"'
        ptctl pack packed -o fleet/b.tar.zst
        # A copy counts once, and the label beside it is the newer one.
        ptctl pack fleet/b.tar.zst -o fleet/a/again.tar.zst
        jq '.repeats = 2' packed/.ptd-label.json >fleet/a/again.ptd-label.json
        jq '.host = "c" | .timeNs = "9000000000000000000"' packed/.ptd-label.json >fleet/alone.ptd-label.json
        copy_as fleet/unsummarized '.host = "d" | del(.summary)'
        copy_as fleet/unlabelled .
        rm fleet/unlabelled/.ptd-label.json
        cp -r "$PTD_SOURCE/tests/cli/bundle-v1" fleet/first-release
        ln -s .. fleet/a/circle
        echo text >fleet/notes.txt

        ptctl crashes --json fleet >lines
        assert_equal "$(jq -c keys_unsorted lines | uniq | wc --lines)" 1
        assert_equal "$(sqlite3 :memory: 'create table crashes(line)' '.separator "\t"' '.import lines crashes' \
                "select line->>'count', line->>'bundles', json_array_length(line->'hosts'),
                        unixepoch(line->>'lastSeen') > unixepoch(line->>'firstSeen'), line->>'example' like '%.json'
                 from crashes where line->>'function' = 'read_quota'" | xargs)" '16 6 5 1 0'
        assert_equal "$(jq -r 'select(.example == "fleet/first-release") | .explanation' lines)" \
                "$(ptctl summary fleet/first-release)"
        refute_contains "$(ptctl crashes fleet)" $'\e'
}

@test "what cannot be read is named, and hides nothing else" {
        start_daemon
        record
        crash fault
        copy_as fleet/good .
        copy_as fleet/bad-label '[]'
        ptctl pack last -o whole.tar.zst
        head --bytes=100 whole.tar.zst >fleet/cut.tar.zst
        echo '{' >fleet/broken.ptd-label.json

        run -1 --separate-stderr ptctl crashes --json fleet
        assert_equal "$(jq .bundles <<<"$output")" 2
        assert_equal "$(grep -oP 'Left out \K[^:]*' <<<"$stderr" | sort | xargs)" 'fleet/broken.ptd-label.json fleet/cut.tar.zst'
        refuses 'Cannot read nowhere: No such file' ptctl crashes nowhere
        misused '1 to 8' ptctl crashes --depth 0
}

@test "a packed bundle that is unpacked in a store is kept" {
        local name

        start_daemon
        record
        crash fault
        name=$(readlink "$STORE/last")
        ptctl pack last -o "$name.tar.zst"
        ptctl rm last
        tar --extract --file "$name.tar.zst" --directory "$STORE"
        assert_equal "$(ptctl list --json | jq -c '.bundles[] | [.name, .keep, .unit]')" "[\"$name\",true,\"web.service\"]"
}

shipped_count_is() {
        [[ $(groups .count remote 2>/dev/null) == "$1" ]]
}

@test "shipping survives a server that is killed in mid-transfer, and pruning during the outage" {
        local first shipper

        start_daemon
        record
        serve
        crash fault
        first=$(readlink "$STORE/last")
        RCLONE_BWLIMIT=16k "${SHIP[@]}" 2>said 3>&- &
        shipper=$!
        wait_until is_receiving
        kill_server
        wait "$shipper" && false
        assert_contains "$(<said)" '1 file did not arrive'
        cp "spool/outbox/$first.tar.zst" sent
        run -1 cmp sent "remote/$HOSTNAME/$first.tar.zst"
        arrived 0

        CGROUP=$CGROUP/shipper start_in_cgroup "${SHIP[@]}" --follow &>said
        wait_until grep -q 'Trying again' said
        refuses 'Another ptctl ships' "${SHIP[@]}"
        crash abort
        wait_until test -e "spool/packed/$(readlink "$STORE/last")"
        ptctl rm last

        start_server
        wait_until arrived 2
        cmp sent "remote/$HOSTNAME/$first.tar.zst"
        for file in remote/*/*.tar.zst; do
                ptctl verify "$file"
        done
        [[ -e $STORE/$first ]]
        wait_until assert_prints_nothing ls -A spool/outbox
        wait_until shipped_count_is '[1,1]'
}

@test "each bundle is sent once, and the destination counts repeats and pruned bundles once" {
        printf '[store]\nmax-size = 1K\n' >ptd.conf
        start_daemon --config ptd.conf
        record --trigger-burst 4
        serve
        ptctl snapshot
        crash fault
        run -0 "${SHIP[@]}"
        assert_equal "$output" "Shipped bundles:$HOSTNAME/$(readlink "$STORE/last").tar.zst"

        # The store has room for one, so the second and the third are never sent.
        for _ in 2 3 4; do
                crash fault
        done
        "${SHIP[@]}"
        shipped_count_is '[4]'
        crash fault
        run -0 "${SHIP[@]}"
        assert_equal "$output" 'There is no new bundle to ship.'
        assert_equal "$(groups '[.count, .bundles]' remote)" '[[5,2]]'
        assert_equal "$(groups .count remote "$STORE")" '[5]'
}

@test "a bundle that cannot be packed holds up no other, and a missing rclone is named" {
        start_daemon
        record
        serve
        crash fault
        echo damaged >"$STORE/last/trace.json"
        crash abort

        run -1 env PATH="$PTD_BUILD" "${SHIP[@]}"
        assert_contains "$output" 'Cannot run rclone: No such file or directory; install it'
        run -1 "${SHIP[@]}"
        assert_contains "$output" 'it stays in the store'
        arrived 1
        misused --spool ptctl ship bundles:
}
