#!/usr/bin/env bats
# What "make install" stages, and building against it.

load common
load ../truth/truth

setup_file() {
        export ROOT=$BATS_FILE_TMPDIR/root
        make -sC "$PTD_BUILD" install DESTDIR="$ROOT" >/dev/null 2>&1
}

# Usage: build_with PACKAGE COMPILER ARGUMENT...
# Builds against the staged files, and lets the result find them.
build_with() {
        local flags sanitizers

        read -ra flags < <(PKG_CONFIG_SYSROOT_DIR=$ROOT PKG_CONFIG_PATH=$ROOT/usr/lib/pkgconfig \
                PKG_CONFIG_ALLOW_SYSTEM_CFLAGS=1 PKG_CONFIG_ALLOW_SYSTEM_LIBS=1 pkg-config --cflags --libs "$1")
        read -ra sanitizers < <(sed -n 's/^SANITIZER_FLAGS =//p' "$PTD_BUILD/Makefile")
        cd "$BATS_TEST_TMPDIR" || return
        "${@:2}" -Wall -Wextra -Werror "${sanitizers[@]}" "${flags[@]}"
        export LD_LIBRARY_PATH=$ROOT/usr/lib
}

exports_of() {
        nm -D --defined-only "$ROOT/usr/lib/$1" | awk '$2 == "T" { print $3 }' | sort
}

@test "a system install has everything in its place" {
        for file in usr/sbin/ptd usr/bin/ptctl etc/ptd/ptd.conf usr/lib/pkgconfig/ptd{,-trigger}.pc \
                usr/include/ptd/ptd.h \
                usr/lib/systemd/system/ptd{.service,.socket,-ship.service} usr/lib/{sysusers,tmpfiles}.d/ptd.conf \
                usr/share/man/{man1/ptctl.1,man5/ptd.conf.5,man8/ptd.8} \
                usr/share/{bash-completion/completions/ptctl,zsh/vendor-completions/_ptctl}; do
                ls "$ROOT/$file"
        done
}

@test "the privileged daemon links no decoder, disassembler or DWARF reader" {
        run -0 readelf --dynamic "$ROOT/usr/sbin/ptd"
        assert_contains "$output" libsystemd
        for library in libipt libZydis libdw libarchive; do
                refute_contains "$output" "$library"
        done
}

@test "the library exports what its headers declare, versioned, and nothing else" {
        declared=$(cat "$ROOT"/usr/include/ptd/*.h | tr '\n' ' ' |
                grep -oE 'PTD_PUBLIC [a-z][^(;]*\(' | grep -oE 'ptd_[a-z_]+\($' | sed 's/($//' | sort)
        assert_contains "$declared" ptd_cursor_next
        assert_equal "$(exports_of libptd.so | sed -n 's/@@LIBPTD_[0-9.]*$//p' | sort)" "$declared"
        assert_equal "$(exports_of libptd.so | wc -l)" "$(wc -l <<<"$declared")"
        # Programs that were linked with the first release ask for these.
        assert_equal "$(exports_of libptd.so | grep -c '@@LIBPTD_0.1$')" 29
        assert_contains "$(exports_of libptd.so)" ptd_trigger@@LIBPTD_0.1
}

@test "a service that links ptd-trigger loads nothing else, and its trigger arrives" {
        assert_equal "$(exports_of libptd-trigger.so)" ptd_trigger@@LIBPTD_TRIGGER_0.2
        assert_equal "$(objdump -p "$ROOT/usr/lib/libptd-trigger.so" | awk '$1 == "NEEDED" && !/san\.so/ { print $2 }')" \
                libc.so.6
        build_with ptd-trigger cc -x c -o service - <<<'#include <ptd/trigger.h>
                int main(void) { return ptd_trigger("slow") != 0; }'

        run -0 python3 -c 'import socket, subprocess
listener = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
listener.bind("control.trigger")
subprocess.run(["env", "PTD_SOCKET=control", "./service"], check=True)
print(listener.recv(100).decode().split()[1])'
        assert_equal "$output" slow
}

@test "the example builds with pkg-config, as C and as C++, and reads a bundle" {
        build_with ptd cc -o example "$PTD_SOURCE"/examples/last-instructions.c
        build_with ptd c++ -x c++ -o trigger - <<<'#include <ptd/ptd.h>
                int main() { ptd_trigger("slow"); return ptd_flow_name(PTD_FLOW_CALL) == nullptr; }'

        PTD_SOCKET=nobody ./trigger
        truth_random_log 1
        truth_bundle b random-1 --per-thread
        run -0 ./example b
        assert_contains "$output" "$(printf %x "$(tail -n 1 b.truth/100)")"
}

@test "bulk reads give the true instructions, as the items that a cursor finds" {
        build_with ptd cc -o describe "$PTD_SOURCE"/tests/cli/library/describe.c
        truth_random_log 1
        truth_bundle b random-1
        sed 's/^0x0*/0x/' b.truth/100 >true

        ./describe items b | cmp - true
        ./describe addresses b | cmp - true
        run -0 ./describe misuse b
        assert_equal "$output" $'stopped 7\nnewer options 1\nno size 1\nolder struct 1\nunmapped 0'
}

@test "mappings, functions and lines are those of readelf and eu-addr2line" {
        build_with ptd cc -o describe "$PTD_SOURCE"/tests/cli/library/describe.c
        truth_log work work.c
        truth_bundle b work
        program=$(realpath "$TRUTH_CACHE/work")

        run -0 ./describe mappings b
        assert_contains "$output" \
                "$program $(readelf -n "$program" | sed -n 's/.*Build ID: //p') $(stat -c %s "$program")"

        ./describe lines b | awk '$1 == "work" && NF > 3' | sort -u >ours
        (($(wc -l <ours) > 20))
        assert_equal "$(cut -d' ' -f4- ours | tr ' ' '\n')" \
                "$(cut -d' ' -f2 ours | eu-addr2line -ie "$program" | cut -d: -f1,2)"
        assert_equal "$(awk 'NF == 4 { print $3 }' ours)" \
                "$(awk 'NF == 4 { print $2 }' ours | eu-addr2line -fe "$program" | sed -n 'p;n')"
}

@test "the example that counts by function agrees with the true run" {
        build_with ptd cc -o hot-functions "$PTD_SOURCE"/examples/hot-functions.c
        truth_log fixed work.c -DWORK_SEED=3 -DROUNDS=300 -no-pie -fno-pie
        truth_bundle b fixed

        read -r count name place < <(./hot-functions b)
        read -r start size < <(nm -S "$TRUTH_CACHE/fixed" | awk -v name="$name" '$4 == name { print $1, $2 }')
        assert_equal "$count" "$(awk -v from="0x$start" -v until="$(printf 0x%016x $((16#$start + 16#$size)))" \
                '"" $1 >= "" from && "" $1 < "" until' b.truth/100 | wc -l)"
        assert_contains "$place" "$TRUTH_PROGRAMS/work."
}
