# Makes bundles that come with a core dump. For bats files, and for the scripts in this folder.

DEBUG_PROGRAMS=$PTD_SOURCE/tests/debug/programs
export PATH="$PTD_BUILD/tests/debug:$PTD_BUILD/tests/truth:$PATH"

# Whether the kernel writes a core dump into the working directory.
can_dump() {
        [[ $(</proc/sys/kernel/core_pattern) == core* && $(ulimit -Hc) == unlimited ]]
}

need_dumps() {
        can_dump || { echo 'This needs a core_pattern of "core", and no limit on the size.' >&2 && exit 1; }
}

# Usage: record_dump DIR OPTION... COMMAND...
# Single-steps a command in DIR until it dies, or for --steps N, and leaves DIR/{log,values,core}.
record_dump() {
        mkdir -p "$1"
        (
                # A sanitized tool would turn core dumps off for the command too.
                export ASAN_OPTIONS=${ASAN_OPTIONS-}:disable_coredump=0
                cd "$1" && ulimit -c unlimited && rm -f core* &&
                        timeout 300 ptd-truth record -o log --values values "${@:2}" >/dev/null &&
                        for dump in core*; do [[ $dump == core ]] || mv "$dump" core; done
        )
}

# Usage: bundle_dump DIR [OPTION...]
# Makes DIR/bundle. Each thread has a CPU to itself, so that the clock keeps them in their true order.
bundle_dump() {
        rm -rf "$1/bundle" "$1/bundle.truth"
        ptd-truth bundle -o "$1/bundle" --pinned --cpus 8 "${@:2}" "$1/log"
}

# Usage: dump_of NAME SOURCE 'FLAG...' [ARGUMENT...]
# For bats: runs a program of this folder to its crash, once for all tests. Sets DUMP to the folder.
dump_of() {
        local flags

        can_dump || skip 'this machine does not write core dumps into the working directory'
        DUMP=$TRUTH_CACHE/dump-$1
        [[ -d $DUMP/bundle ]] && return
        read -ra flags <<<"$3"
        truth_compile "$1" "$DEBUG_PROGRAMS/$2" -Wl,-z,now "${flags[@]}"
        record_dump "$DUMP" --from main "$TRUTH_CACHE/$1" "${@:4}"
        bundle_dump "$DUMP"
}

# Usage: in_gdb 'BUNDLE [OPTION...]' COMMAND...
# Libraries' debug files would take gdb longer to read than all the rest.
in_gdb() {
        local arguments command

        read -ra arguments <<<"$1"
        arguments+=(-- --batch --nx -iex 'set debug-file-directory')
        for command in "${@:2}"; do
                arguments+=(-ex "$command")
        done
        timeout 300 ptctl debug "${arguments[@]}" 2>&1
}

# Usage: marked_line SOURCE COMMENT
marked_line() {
        grep -nF "/* $2 */" "$DEBUG_PROGRAMS/$1" | cut -d: -f1
}
