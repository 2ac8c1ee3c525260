#!/usr/bin/env bats
# Opening, packing and verifying bundles, sound and unsound.

load common
load ../cgroup
load ../truth/truth

setup() {
        cd "$BATS_TEST_TMPDIR" || return
        export TMPDIR=$BATS_TEST_TMPDIR/tmp
        mkdir "$TMPDIR"
        truth_random_log 1
        truth_bundle b random-1 --per-thread
}

assert_decodes() {
        ptctl decode "$1" --raw >decoded
        assert_same_lines decoded b.truth/100
}

# Usage: refused MESSAGE BUNDLE
refused() {
        run -1 timeout 20 ptctl info "$2"
        assert_contains "$output" "$1"
        assert_equal "$(ls -A "$TMPDIR")" ''
}

@test "a version-1 bundle still opens whole" {
        fixture=$PTD_SOURCE/tests/cli/bundle-v1
        ptctl verify "$fixture"
        ptctl decode "$fixture" --raw >decoded
        assert_same_lines decoded "$fixture.addresses"
        assert_equal "$(ptctl info --json "$fixture" | jq -c '[.trigger.kind, .trigger.signal]')" '["crash",11]'
}

@test "a description as editors save it gives the same instructions" {
        { printf '\xef\xbb\xbf\n'; sed 's/$/\r/; s/intel-pt/Intel-PT/' b/trace.json; } >b/saved.json
        assert_decodes b/saved.json
        iconv -t UTF-16 b/trace.json >b/wide.json
        refused 'save it as UTF-8' b/wide.json
}

@test "what is no bundle is named" {
        refused 'no bundle at nowhere' nowhere
        refused 'has no trace.json' b/threads
        printf PERFILE2 >perf.data
        refused 'ptctl import' perf.data
        edit_description b '.ptd.version = 3'
        refused 'format version 3' b
}

@test "a description past the limits is refused" {
        truncate -s 129M big.json
        refused 'at most 128 MiB' big.json
        head -c 1000000 /dev/zero | tr '\0' '[' >deep.json
        refused '64 levels' deep.json
}

@test "no FIFO or device makes ptctl hang" {
        mkfifo fifo
        refused 'not a regular file' fifo
        refused 'not a regular file' /dev/zero

        ln -sf ../../../fifo b/modules/0/*
        run -0 timeout 20 ptctl decode b
        assert_contains "$output" 'is not a regular file'

        edit_description b '.processes[0].threads[0].iptTrace = "/dev/zero"'
        refused '/dev/zero in b: it is not a regular file' b
}

@test "a packed bundle opens as it is, with tar too, and leaves nothing behind" {
        ptctl pack b -o run.tar.zst
        assert_decodes run.tar.zst
        ptctl verify run.tar.zst
        assert_equal "$(ls -A "$TMPDIR")" ''

        tar --zstd -xf run.tar.zst
        diff -r b run
        tar --zstd -cf by-tar.tar.zst -C b .
        assert_decodes by-tar.tar.zst

        run -1 ptctl pack b -o run.tar.zst
        assert_contains "$output" 'already exists'
}

@test "packing takes in the binaries that lie outside" {
        mv b/modules/0/* outside
        edit_description b "del(.ptd) | .processes[0].modules[0] |= (del(.file) | .systemPath = \"$PWD/outside\")"
        ptctl pack b -o run.tar.zst
        rm outside
        assert_decodes run.tar.zst
}

@test "a foreign bundle draws none of its reader's other files into a copy" {
        echo 'a private text' >secret
        cp -r b by-path
        cp -r b by-link
        edit_description by-path ".ptd.files[0] |= (.file = \"$PWD/secret\" | del(.buildId))"
        edit_description by-link 'del(.ptd.files[0].buildId)'
        ln -sf "$PWD/secret" by-link/modules/0/*
        for bundle in by-path by-link; do
                run -0 ptctl decode "$bundle"
                assert_contains "$output" 'lies outside the bundle'
                ptctl pack "$bundle" -o "$bundle.tar.zst"
                refute_contains "$(zstdcat "$bundle.tar.zst" | tr -d '\0')" 'a private text'
        done

        ln -sf "$PWD/secret" by-link/threads/100.pt
        edit_description by-path '.processes[0].threads[0].iptTrace = "../secret"'
        for bundle in by-path by-link; do
                run -1 ptctl pack "$bundle" -o refused.tar.zst
                assert_contains "$output" 'lies outside it'
        done
}

@test "modules that multiply into millions of mappings are refused" {
        python3 - >b/many <<'END'
import struct, sys
header = b"\x7fELF\2\1\1" + bytes(9) + struct.pack("<HHIQQQIHHHHHH", 2, 62, 1, 0, 64, 0, 0, 64, 56, 1000, 0, 0, 0)
sys.stdout.buffer.write(header + struct.pack("<IIQQQQQQ", 1, 5, 0, 0, 0, 1, 1, 1) * 1000)
END
        edit_description b 'del(.ptd) | .processes[0].modules = [range(3000) | {systemPath: "many", loadAddress: .}]'
        refused 'more than 2,000,000 code segments' b
}

@test "a packed bundle writes nothing outside its folder" {
        echo x >payload
        tar --zstd -cPf up.tar.zst --transform 's|payload|../../escaped|' payload
        refused 'leads outside' up.tar.zst
        tar --zstd -cPf absolute.tar.zst --transform "s|payload|$PWD/escaped|" payload
        refused 'leads outside' absolute.tar.zst

        ln -s "$PWD" link
        tar --zstd -cf link.tar.zst link --transform 's|payload|link/escaped|' payload
        refused 'not a regular file' link.tar.zst
        [[ ! -e escaped ]]
}

@test "a packed bundle that is too large or cut short is refused" {
        truncate -s 17G huge
        tar --sparse --zstd -cf huge.tar.zst huge
        refused 'more than 16 GiB' huge.tar.zst

        ptctl pack b -o run.tar.zst
        truncate -s -100 run.tar.zst
        refused 'Cannot unpack' run.tar.zst
}

@test "verify says what decodes and which debug files are missing" {
        run -0 ptctl verify b --json
        assert_equal "$(jq -c '[.intact, .checksums == .checksumsMatched, .decodedShare]' <<<"$output")" '[true,true,1]'
        assert_contains "$(jq -r '.modules[0].debugFile' <<<"$output")" random-1

        run -0 ptctl verify "$PTD_SOURCE/tests/cli/bundle-v1"
        [[ $output =~ /tmp/crash\ .*present\ +missing ]]
}

@test "verify fails on a changed byte, a lost module or another build" {
        cp -r b lost
        cp -r b rebuilt
        printf x | dd of=b/threads/100.pt bs=1 seek=100 conv=notrunc status=none
        run -1 ptctl verify b
        assert_contains "$output" 'threads/100.pt does not match its checksum'

        rm lost/modules/0/*
        run -1 --separate-stderr ptctl verify lost --json
        assert_equal "$(jq -c '[.intact, .instructions, .decodedShare < 0.1]' <<<"$output")" '[false,0,true]'

        cp /bin/true rebuilt/modules/0/*
        run -1 ptctl verify rebuilt
        assert_contains "$output" 'has build id'
}

@test "the schema has every key that a bundle uses" {
        truth_bundle busy random-1 --cpus 2 --ring 4K --pause 500
        keys() { jq -r '[paths | .[] | strings] | unique[]'; }
        assert_equal "$(comm -23 <(keys <busy/trace.json | sort) <(ptctl schema | keys | sort))" ''
        assert_equal "$(ptctl schema | jq -c '.properties.ptd.required')" '["version"]'
}

@test "names from the traced program stay text" {
        edit_description b '.ptd.processes[0].threads[0].name = "a\u001b[2J\nb" | .ptd.files[0].systemPath = "/x\u001b]0;y"'
        for verb in info verify 'decode --last 3'; do
                read -ra words <<<"$verb"
                run -0 ptctl "${words[@]}" b
                refute_contains "$output" $'\033'
                assert_contains "$output" '\x1b'
        done
        assert_equal "$(ptctl info b --json | jq -r '.threads[0].name')" $'a\033[2J\nb'
}

@test "decode -o writes a file only if it succeeds" {
        ptctl decode b --raw -o listed
        assert_same_lines listed b.truth/100
        run -1 ptctl decode b --from-id 99999999999 -o listed
        assert_same_lines listed b.truth/100
        assert_equal "$(find . -name '.ptd-partial-*')" ''
}

# The broker cleans up once ptctl has gone.
finds_nothing() {
        [[ -z $(find "$@") ]]
}

@test "a signal stops decode -o at once, and no part of the file is left" {
        truth_bundle long random-1 --per-thread --repeat 2000 --counts-only
        ptctl decode long -o listed 3>&- &
        until compgen -G '.ptd-partial-*'; do
                kill -0 $!
        done
        kill $!
        wait $! || assert_equal $? 143
        wait_until finds_nothing . -name '.ptd-partial-*' -o -name listed
}

@test "a signal while a bundle is unpacked leaves nothing behind" {
        truncate -s 1G b/padding
        tar --zstd -cf big.tar.zst b
        ptctl info big.tar.zst 3>&- &
        until compgen -G "$TMPDIR/*/*/b/padding"; do
                kill -0 $!
        done
        kill $!
        wait $! || assert_equal $? 143
        wait_until finds_nothing "$TMPDIR" -mindepth 1
}
