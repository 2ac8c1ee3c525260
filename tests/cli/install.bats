#!/usr/bin/env bats
# What "make install" stages, and building against it.

load common
load ../truth/truth

setup_file() {
        export ROOT=$BATS_FILE_TMPDIR/root
        make -sC "$PTD_BUILD" install DESTDIR="$ROOT" >/dev/null 2>&1
}

@test "a system install has everything in its place" {
        for file in usr/sbin/ptd usr/bin/ptctl etc/ptd/ptd.conf usr/lib/pkgconfig/ptd.pc usr/include/ptd/ptd.h \
                usr/lib/systemd/system/ptd.{service,socket} usr/lib/{sysusers,tmpfiles}.d/ptd.conf \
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
                grep -oE 'PTD_PUBLIC [a-z][^(;]*\(' | grep -oE 'ptd_[a-z_]+\($' | sed 's/($/@@LIBPTD_0.1/' | sort)
        assert_contains "$declared" ptd_cursor_next
        assert_equal "$(nm -D --defined-only "$ROOT/usr/lib/libptd.so" | awk '$2 == "T" { print $3 }' | sort)" \
                "$declared"
}

@test "the example builds with pkg-config, as C and as C++, and reads a bundle" {
        cd "$BATS_TEST_TMPDIR"
        read -ra flags < <(PKG_CONFIG_SYSROOT_DIR=$ROOT PKG_CONFIG_PATH=$ROOT/usr/lib/pkgconfig \
                PKG_CONFIG_ALLOW_SYSTEM_CFLAGS=1 PKG_CONFIG_ALLOW_SYSTEM_LIBS=1 pkg-config --cflags --libs ptd)
        read -ra sanitizers < <(sed -n 's/^SANITIZER_FLAGS =//p' "$PTD_BUILD/Makefile")
        cc -Wall -Wextra -Werror "${sanitizers[@]}" -o example "$PTD_SOURCE"/examples/*.c "${flags[@]}"
        c++ "${sanitizers[@]}" -x c++ -o trigger - "${flags[@]}" <<<'#include <ptd/ptd.h>
                int main() { ptd_trigger("slow"); return ptd_flow_name(PTD_FLOW_CALL) == nullptr; }'

        export LD_LIBRARY_PATH=$ROOT/usr/lib
        ./trigger
        truth_random_log 1
        truth_bundle b random-1 --per-thread
        run -0 ./example b
        assert_contains "$output" "$(printf %x "$(tail -n 1 b.truth/100)")"
}
