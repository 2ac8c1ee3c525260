#!/usr/bin/env bats
# ptctl is confined while it reads a bundle, and still does all that needs more rights.

load common
load ../cgroup
load ../truth/truth

setup() {
        cd "$BATS_TEST_TMPDIR" || return
        truth_log work work.c
        truth_bundle b work --per-thread
        mkdir tmp out
        export TMPDIR=$PWD/tmp
}

@test "every verb that reads a bundle is confined before it opens one" {
        # LeakSanitizer needs what seccomp would take away, and does not work under strace.
        export ASAN_OPTIONS=detect_leaks=0
        expected='landloc SECCOMP'
        ! grep -q '^SANITIZER_FLAGS = .' "$PTD_BUILD/Makefile" || expected=landloc
        ptctl export b --format perf -o perf.data
        for verb in 'why b' 'info b' 'calls b' 'profile b' 'decode b --last 1' 'verify b' 'pack b -o out/b.tar.zst' \
                'export b --format folded -o out/folded' 'import perf.data -o out/imported'; do
                # shellcheck disable=SC2086
                strace -o calls -e trace=seccomp,landlock_create_ruleset,openat,newfstatat ptctl $verb >/dev/null
                assert_equal "$verb: $(sed -E '/"(b|perf.data)"/q' calls |
                        grep -oE '^landlock_create_ruleset\(NULL|SECCOMP_SET_MODE_FILTER, 0, \{' | cut -c1-7 | xargs)" \
                        "$verb: $expected"
        done
}

@test "outputs appear whole, through links too, and nothing else is left" {
        ptctl pack b -o out/b.tar.zst
        ptctl export out/b.tar.zst --format perf -o out/perf
        ptctl export b --format lldb -o out/lldb
        ln -s target out/link
        ptctl decode b --raw -o out/link
        cmp out/target b.truth/100
        run -1 ptctl export b --format lldb -o out/lldb
        assert_contains "$output" 'already exists'
        run -1 ptctl export b --format folded -o absent/folded
        assert_contains "$output" 'does not exist'
        assert_equal "$(find out tmp -mindepth 1 -maxdepth 1 -printf '%f\n' | sort | xargs)" \
                'b.tar.zst link lldb perf perf.modules target'
}

@test "nothing is left when ptctl is killed outright" {
        mkfifo fifo
        ptctl import - -o out/imported <fifo 3>&- &
        exec 4>fifo
        wait_until compgen -G 'tmp/*'
        kill -KILL $!
        exec 4>&-
        wait_until assert_prints_nothing find out tmp -mindepth 1
}

@test "nothing is left when ptctl is killed as it starts" {
        # run waits for all who hold its pipe, and so for the broker.
        for call in socketpair clone recvmsg; do
                run -137 strace --output=calls --trace="$call" --inject="$call:signal=KILL" ptctl pack b -o out/b.tar.zst
                assert_prints_nothing find out tmp -mindepth 1
        done
}

@test "the pager runs with the user's rights, and ptctl waits for it" {
        TERM=xterm PAGER='sleep 0.1; cat >paged' script -qec 'ptctl calls b' /dev/null
        assert_contains "$(<paged)" main
}

@test "an HTML export quotes source files only when asked, and why does" {
        # Source that is newer than the bundle is never quoted.
        cp "$TRUTH_PROGRAMS"/work.[ch] .
        touch -d 2001-01-01 work.[ch]
        truth_compile midway "$PWD/work.c"
        truth_record midway --from main --steps 500 ./midway
        truth_bundle b midway
        line=$(ptctl why b --json | jq -r '[.. | .text? | strings | scan("[a-z_ =+*()]{8,}")][-1]')
        grep -qF -- "$line" work.[ch]

        ptctl export b --format html -o plain.html
        run ! grep -qF -- "$line" plain.html
        ptctl export b --format html --with-source -o quoting.html
        grep -qF -- "$line" quoting.html
}
