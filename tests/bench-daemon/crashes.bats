#!/usr/bin/env bats
# How long "ptctl crashes" takes for a fleet's bundles, beside jq on their labels. "make bench-crashes" runs it.
# shellcheck disable=SC2016 # jq has its own variables.

load ../cli/common
load ../cli/daemon

BUNDLES=${BUNDLES:-10000}

# Makes the three forms from the newest bundle. Large files are hard links, so that they fit any disk.
make_fleet() {
        ptctl pack last -o one.tar.zst
        python3 - "$STORE/last" "$BUNDLES" <<'END'
import json, os, sys

source, count = sys.argv[1], int(sys.argv[2])
label = json.load(open(source + "/.ptd-label.json"))
for i in range(count):
    label["host"] = f"web{i % 100}"
    label["timeNs"] = label["firstNs"] = label["lastNs"] = str(1_700_000_000_000_000_000 + i * 10**9)
    label["summary"]["stack"][0] = f"function{i % 251}"
    label["summary"]["buildId"] = f"{i % 7:040x}"
    place = f"{label['host']}/crash-{i}"
    os.makedirs("directories/" + place)
    os.link(source + "/trace.json", f"directories/{place}/trace.json")
    for form in "shipped", "packed":
        os.makedirs(f"{form}/{label['host']}", exist_ok=True)
        os.link("one.tar.zst", f"{form}/{place}.tar.zst")
    for path in f"directories/{place}/.ptd-label.json", f"shipped/{place}.ptd-label.json":
        with open(path, "w") as file:
            json.dump(label, file)
END
}

group_with_jq() {
        find shipped -name '*.json' -exec cat {} + | jq --slurp --compact-output \
                'group_by(.summary.stack[:3])[] | { bundles: length, hosts: map(.host) | unique }'
}

# measure NAME COMMAND...: prints the CPU time, and its ratio to that of the first command.
measure() {
        local TIMEFORMAT='%U %S' seconds

        { time "${@:2}" >lines; } 2>cpu-time
        assert_equal "$(jq --slurp 'map(.bundles) | add' lines)" "$BUNDLES"
        seconds=$(awk '{ print $1 + $2 }' cpu-time)
        : "${PEER_SECONDS:=$seconds}"
        awk -v name="$1" -v own="$seconds" -v peer="$PEER_SECONDS" \
                'BEGIN { printf "# %-28s %6.2f s %6.2fx\n", name, own, own / peer }' >&3
}

@test "the bundles of 100 hosts" {
        ptctl start --cgroup "$CGROUP" --source sample --on crash
        in_cgroup "$PTD_BUILD/tests/control/subject" work crash || true
        wait_until grep -q summary "$STORE/last/.ptd-label.json"
        make_fleet

        measure 'jq, on the labels' group_with_jq
        for form in directories shipped packed; do
                measure "ptctl crashes, $form" ptctl crashes --json "$form"
        done
}
