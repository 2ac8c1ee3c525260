# What the tests of the crash trigger ask of a bundle, on the host and in the guest.

# event BUNDLE FILTER: what jq makes of its trigger.
event() {
        jq --raw-output --compact-output ".ptd.trigger | $2" "$1/trace.json"
}

# thread_state BUNDLE NAME FILTER: the same for the state of the thread with that name.
thread_state() {
        jq --raw-output --compact-output --arg name "$2" \
                ".ptd.processes[].threads[] | select(.name == \$name).state | values | $3" "$1/trace.json"
}

# function_at BUNDLE PROGRAM ADDRESS: the function of the program that binutils finds there, or nothing.
function_at() {
        local start end offset

        while read -r start end offset; do
                if (($3 >= start && $3 < end)); then
                        addr2line --functions --exe "$2" "$(printf %x $(($3 - start + offset)))" | head --lines=1
                        return
                fi
        done < <(jq --raw-output --arg path "$(realpath "$2")" '.ptd as $ptd | $ptd.processes[].mappings[]? |
                select($ptd.files[.file].systemPath == $path) | "\(.start) \(.end) \(.offset // 0)"' "$1/trace.json")
}

# What tests/control/crasher is given as $SECRET.
PLANTED=Zq8xV3k

# assert_keeps_secret BUNDLE: it has the crasher's stack, but not the secret: as bytes, or as the number that a
# description would show.
assert_keeps_secret() {
        assert_equal "$(thread_state "$1" crasher '.words > 2')" true
        run -1 grep --dereference-recursive --files-with-matches -e "${PLANTED:0:6}" -e 33567838715a -e 56446477168986 "$1"
}
