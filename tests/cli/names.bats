#!/usr/bin/env bats
# Names, lines and instruction lengths from each linker's output, against objdump and eu-addr2line.

load common

setup() {
        cd "$BATS_TEST_TMPDIR" || return
        PATH=$PTD_BUILD/tests/control:$PATH
}

# Usage: generate SEED
# Writes library.c, and program.c, whose _start calls the functions in the file "called" in that order. Some have
# their address taken as well, which moves their entries to .plt.got.
generate() {
        RANDOM=$1
        local i count=$((8 + RANDOM % 24))

        for ((i = 0; i < count; i++)); do
                echo "$RANDOM import$i"
        done | sort | cut -d' ' -f2 >called
        sed 's/.*/int &(int x) { return x; }/' called >library.c
        {
                sed 's/.*/int &(int);/' called
                echo 'int (*volatile taken)(int);'
                for ((i = 0; i < count; i += 1 + RANDOM % 8)); do
                        echo "__attribute__((used)) static int own$i(int x) {"
                        echo "        taken = import$i;"
                        echo "        return x > $RANDOM ? import$i(x * $RANDOM) + 1 : x;"
                        echo '}'
                done
                echo 'static int chosen(int x) { return x; }'
                echo 'static void *choose(void) { return chosen; }'
                echo 'static int indirect(int) __attribute__((ifunc("choose")));'
                echo 'void _start(void) {'
                sed 's/.*/        &(1);/' called
                echo '        indirect(1); for (;;); }'
        } >program.c
        echo indirect >>called
}

# Each instruction of a section, as "ADDRESS LENGTH".
instructions() {
        objdump --disassemble --insn-width=16 --section="$2" "$1" |
                awk -F'\t' 'NF >= 3 { gsub(/[ :]/, "", $1); print $1, split($2, bytes, " ") }'
}

assert_like_the_tools() {
        instructions "$1" .text >theirs
        cut -d' ' -f1 theirs | describe-code "$1" >ours
        assert_equal "$(cut -f1,5 --output-delimiter=' ' ours)" "$(<theirs)"

        # Padding is in no function.
        awk -F'\t' '$2 ~ /^(own|_start)/' ours >named
        (($(wc -l <named) > 30))
        assert_equal "$(cut -f2,4 named | tr '\t' '\n')" "$(cut -f1 named | eu-addr2line -Afe "$1" | cut -d: -f1,2)"

        objdump --disassemble=_start "$1" | awk '/\tcall/ && !/get_pc_thunk/ { print $(NF - 1) }' >entries
        assert_equal "$(describe-code "$1" <entries | cut -f3)" "$(sed 's/$/@plt+0/' called)"
}

# Usage: check_linkers SEED 'COMPILER FLAGS' 'LINKER FLAGS'
check_linkers() {
        local cet linker binding compile link

        read -ra compile <<<"$2"
        read -ra link <<<"$3"
        generate "$1"
        cc "${compile[@]}" -fpic -shared -nostdlib -o library.so library.c
        for cet in none full; do
                cc "${compile[@]}" -O1 -g -fcf-protection=$cet -c program.c
                for linker in bfd gold lld mold; do
                        for binding in lazy now; do
                                echo "$linker, -z $binding, CET $cet"
                                cc "${compile[@]}" "${link[@]}" -nostdlib -fuse-ld=$linker -Wl,-z,$binding \
                                        -o program program.o ./library.so
                                assert_like_the_tools program
                        done
                done
        done
}

@test "64-bit code from bfd, gold, lld and mold, with and without CET and -z now" {
        check_linkers 1 -fpic -pie
}

@test "the same for 32-bit code, which finds its GOT through a register" {
        check_linkers 2 '-m32 -fpic' -pie
}

@test "the same for 32-bit code at a fixed address" {
        check_linkers 3 '-m32 -fno-pic' -no-pie
}

@test "lld's PLT with retpolines" {
        generate 4
        cc -fpic -shared -nostdlib -o library.so library.c
        for binding in lazy now; do
                cc -O1 -g -fpic -nostdlib -fuse-ld=lld -Wl,-z,retpolineplt,-z,$binding -o program program.c ./library.so
                assert_like_the_tools program
        done
}

@test "MiniDebugInfo names what the dynamic symbols leave out, and damage to it costs only that" {
        generate 5
        cc -O1 -fpic -shared -nostdlib -o whole program.c
        instructions whole .text | cut -d' ' -f1 >addresses
        objcopy --only-keep-debug whole mini
        objcopy --strip-all --wildcard --keep-symbol='own*' --keep-symbol='cho*' --keep-symbol=indirect mini
        xz mini
        objcopy --strip-all --add-section .gnu_debugdata=mini.xz whole stripped
        assert_equal "$(describe-code stripped <addresses | grep -E 'own|_start')" \
                "$(describe-code whole <addresses | grep -E 'own|_start')"
        assert_contains "$(describe-code stripped <addresses)" own0

        truncate --size=-40 mini.xz
        objcopy --strip-all --add-section .gnu_debugdata=mini.xz whole damaged
        run -0 describe-code damaged <addresses
        assert_contains "$output" _start
        refute_contains "$output" own0
}

@test "an inlined C++ function without a linkage name is named with its scopes" {
        for option in -gdwarf-4 -gdwarf-5 -flto; do
                g++ -O2 -g "$option" "$PTD_SOURCE/tests/cli/analysis/scopes.cc" -o scopes
                for address in 0x1010 0x1020 0x1030 0x1040 0x1050; do
                        objdump --disassemble scopes | awk -v read="$address," 'index($0, read) { print $1; exit }'
                done | describe-code scopes | cut -f6 >names
                assert_equal "$(<names)" "$(printf '%s\n' '(anonymous namespace)::shelf::count' shop::tax \
                        'shop::cart::total(int)::{lambda}::operator()' \
                        'shop::cart::total(int)::{lambda}::operator()::{lambda}::operator()' shop_fee)"
        done
}
