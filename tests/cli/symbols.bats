#!/usr/bin/env bats
# Names and lines from wherever the debug info is kept.

setup() {
        load common
        load ../truth/truth
        load analysis
        truth_compile mishaps "$PROGRAMS/mishaps.c" -Wl,-z,now
        cd "$BATS_TEST_TMPDIR" || return
        export PTD_DEBUG_PATH=$PWD/debug
        build_id=$(readelf -n "$TRUTH_CACHE/mishaps" | awk '/Build ID/ { print $3 }')
        by_build_id=debug/.build-id/${build_id:0:2}/${build_id:2}.debug
        objcopy --only-keep-debug --compress-debug-sections "$TRUTH_CACHE/mishaps" mishaps.debug
}

# Usage: run_stripped NAME [OPTION...]
# Makes $BUNDLE of a stripped copy, given these options of objcopy. The recording starts at main().
run_stripped() {
        objcopy --strip-all --keep-symbol=main "${@:2}" "$TRUTH_CACHE/mishaps" "$TRUTH_CACHE/$1"
        run_of "$1" null
}

caller() {
        timeout 20 ptctl why "$BUNDLE" --json | jq -r '.thread.stack[1] | "\(.function) \(.inlined[0].function) \(.line)"'
}

assert_named() {
        assert_equal "$(caller)" "null notify $(line_of mishaps.c 'null call')"
}

assert_nameless() {
        assert_equal "$(caller)" \
                "$1+$(printf '%#x' "$(truth_symbol mishaps null)") null null"
}

@test "a stripped binary still has its functions' bounds" {
        run_stripped bare
        assert_nameless bare
        assert_equal "$(profile_of "bare+$(printf '%#x' "$(truth_symbol mishaps probe)")" .calls)" 1
}

@test "a debug file is found by build id, and only the right one" {
        run_stripped bare
        install -D /bin/true "$by_build_id"
        assert_nameless bare
        rm "$by_build_id" && mkfifo "$by_build_id"
        assert_nameless bare
        mv mishaps.debug "$by_build_id"
        assert_named
}

@test "a debug link is followed, and checked by its checksum" {
        run_stripped linked --add-gnu-debuglink=mishaps.debug --remove-section=.note.gnu.build-id
        install -D mishaps.debug "$TRUTH_CACHE/.debug/mishaps.debug"
        assert_named
        echo >>"$TRUTH_CACHE/.debug/mishaps.debug"
        assert_nameless linked
}

@test "DWARF that is compressed with zstd is read" {
        run_stripped bare
        mkdir -p "${by_build_id%/*}"
        objcopy --only-keep-debug --compress-debug-sections=zstd "$TRUTH_CACHE/mishaps" "$by_build_id"
        assert_named
}

# Usage: share_as PATH
# Installs the debug file, with a part moved to debug/.dwz/shared, which it knows under this path.
share_as() {
        objcopy --decompress-debug-sections mishaps.debug
        cp mishaps.debug twin.debug
        mkdir -p debug/.dwz
        dwz -m debug/.dwz/shared -M "$1" mishaps.debug twin.debug
        install -D mishaps.debug "$by_build_id"
}

@test "what dwz moved to a shared file is found" {
        run_stripped bare
        share_as /usr/lib/debug/.dwz/shared
        assert_named
        mv debug/.dwz/shared plain
        for format in zlib zstd; do
                objcopy --compress-debug-sections="$format" plain debug/.dwz/shared
                assert_named
        done
}

@test "a damaged section costs the lines only if they need it" {
        run_stripped bare
        for section in loclists aranges line; do
                install -D mishaps.debug "$by_build_id"
                offset=$(readelf --sections --wide mishaps.debug 2>/dev/null | grep -oP "[.]debug_$section +\w+ +\w+ \K\w+")
                printf damaged | dd of="$by_build_id" bs=1 seek=$((0x$offset + 30)) conv=notrunc status=none
                if [[ $section == line ]]; then
                        assert_equal "$(caller)" 'null null null'
                else
                        assert_named
                fi
        done
}

@test "a FIFO is never opened as a shared file, nor as the shared file's own" {
        run_stripped bare
        share_as "$PWD/debug/.dwz/shared"
        mkfifo fifo
        printf '%s\0abcd' "$PWD/fifo" >onward
        objcopy --add-section .gnu_debugaltlink=onward debug/.dwz/shared
        assert_equal "$(caller)" 'null null null'
        mv fifo debug/.dwz/shared
        assert_equal "$(caller)" 'null null null'
}

@test "split DWARF gives lines, and its .dwo file is never opened" {
        truth_compile split "$PROGRAMS/mishaps.c" -Wl,-z,now -gsplit-dwarf
        run_of split null
        dwo=("$TRUTH_CACHE"/split*.dwo)
        rm "${dwo[0]}" && mkfifo "${dwo[0]}"
        assert_equal "$(caller)" "null null $(line_of mishaps.c 'null call')"
}

@test "a debug file that would unpack to many times its size is not read" {
        run_stripped bare
        truncate --size=16M zeros
        objcopy --decompress-debug-sections --add-section .debug_macro=zeros mishaps.debug
        mkdir -p "${by_build_id%/*}"
        for format in zlib-gabi zlib-gnu; do
                objcopy --compress-debug-sections="$format" mishaps.debug "$by_build_id"
                assert_nameless bare
        done
        objcopy --compress-debug-sections=zlib-gnu --remove-section=.debug_macro mishaps.debug "$by_build_id"
        assert_named
}

@test "DWARF whose siblings are also children is searched once" {
        truth_compile tangled "$PROGRAMS/tangled.s" -g0
        run_of tangled ''
        assert_equal "$(timeout 20 ptctl why "$BUNDLE" --json | jq '.thread.stack[0].line')" 7
}

@test "debuginfod is asked only when DEBUGINFOD_URLS is set" {
        run_stripped bare
        install -D mishaps.debug "server/buildid/$build_id/debuginfo"
        export DEBUGINFOD_CACHE_PATH=$PWD/cache
        assert_nameless bare
        [[ ! -e cache ]]
        DEBUGINFOD_URLS=file://$PWD/server assert_named
}

@test "lines and inlined frames are addr2line's" {
        truth_compile inlined "$PROGRAMS/server.c" -O2 -no-pie -Wl,-z,now -DKEEP=
        run_of inlined ''
        ptctl decode "$BUNDLE" --tid 100 --json | jq -r 'select(.module == "inlined" and .line) |
                "\(.address) \([.line, .inlined[]?.line] | join(" "))"' | sort -u >ours
        cut -d' ' -f1 ours | addr2line -aie "$TRUTH_CACHE/inlined" |
                awk -F '[: ]' '/^0x/ { printf "%s%s", (NR > 1 ? "\n" : ""), $0; next } { printf " %s", $2 } END { print "" }' >theirs
        (($(awk 'NF > 3' ours | wc -l) > 5))
        assert_same_lines ours theirs
}
