#!/usr/bin/env bats
# What "why" says of ends and hangs whose cause is not in the program's own code.
# shellcheck disable=SC2154 # start_in_cgroup sets pid, and finding_for sets said.

load common
load daemon
load findings

setup_file() {
        local source=$PTD_SOURCE/tests/cli/analysis/victim.c

        export VICTIM=$BATS_FILE_TMPDIR/victim PLUGIN=$BATS_FILE_TMPDIR/plugin.so
        gcc -D_GNU_SOURCE -O1 -g "$source" -o "$VICTIM"
        gcc -D_GNU_SOURCE -O1 -g -shared -fPIC "$source" -o "$PLUGIN"
}

setup() {
        prepare_daemon
        start_daemon
        ulimit -Sc 0
        record_crashes --trigger-interval 0
}

@test "a call into a library that was unloaded blames no instruction" {
        finding_for "$VICTIM" unload "$PLUGIN"
        assert_equal "$said" 'lost-code: call_unloaded called plugin_entry, but plugin.so had been unloaded.'
}

@test "a library that was cut short under the program is named" {
        cp "$PLUGIN" .
        finding_for "$VICTIM" truncate "$PWD/plugin.so"
        assert_contains "$said" 'could not be read from its file'
        assert_contains "$said" ". $PWD/plugin.so was changed in place after the process had loaded it."
}

@test "a seccomp filter's victim has the system call" {
        finding_for "$VICTIM" forbid
        assert_equal "$said" \
                'forbidden-call: ask_for_parent made the system call getppid, which a seccomp filter forbids (SystemCallFilter=).'
}

@test "the limit on a file's size is named" {
        finding_for prlimit --fsize=1 "$VICTIM" grow file
        assert_equal "$said" 'limit: grow made a file larger than the process may (LimitFSIZE=).'
}

@test "the limit on CPU time is named" {
        finding_for prlimit --cpu=1:100 "$VICTIM" spin
        assert_equal "$said" 'limit: The process used up its CPU time (LimitCPU=, LimitRTTIME=).'
}

@test "a failed assertion in the first process of a container is no fault" {
        unshare --pid --fork true || skip 'this machine gives no pid namespace'
        finding_for unshare --pid --fork "$VICTIM" assert
        assert_equal "$said" 'assertion: check failed an assertion.'
}

@test "a stack overflow is told although its handler has no stack to run on" {
        finding_for "$VICTIM" overflow
        assert_contains "$said" 'stack-overflow: descend overflowed the stack'
}

@test "a function that left the stack by a tail call into the C library is named" {
        finding_for "$VICTIM" release
        assert_contains "$said" 'heap-corruption: release, called by release_twice, called free()'
}

@test "the C++ library's call of abort() is not the program's" {
        local way expected

        g++ -O1 -g -pthread "$PTD_SOURCE/tests/cli/analysis/terminates.cc" -o terminates
        while read -r way expected; do
                finding_for ./terminates "$way"
                assert_equal "$said" "$expected"
        done <<-END
		pure abort: shape::describe() called a pure virtual function.
		join abort: forget_to_join() called std::terminate(), which led to abort().
		rethrow uncaught-exception: pass_on() rethrew an exception that nothing caught.
	END
}

@test "nor is that of Node when its heap is full" {
        command -v node || skip 'node is missing'
        finding_for node --max-old-space-size=16 -e 'for (const kept = []; ; ) kept.push({})'
        assert_equal "$said" 'abort: The JavaScript engine ran out of memory, and called abort().'
}

@test "nor is that of a library named like .NET's runtime, however deep" {
        for depth in {1..20}; do
                echo "void step$((depth - 1))(void); void step$depth(void) { step$((depth - 1))(); }"
        done >runtime.c
        echo 'void abort(void); void step0(void) { abort(); }' >>runtime.c
        echo 'void step20(void); void serve(int n) { n ? serve(n - 1) : step20(); } int main(void) { serve(1); }' >app.c
        gcc -shared -fPIC runtime.c -o libcoreclr.so
        gcc -g app.c "$PWD/libcoreclr.so" -o app
        finding_for ./app
        assert_equal "$said" 'abort: serve was running when the .NET runtime gave up and called abort(); its log says why.'
        assert_contains "$(ptctl why last | sed -n '/^Call stack/,/^$/p')" serve
}

@test "nor is that of a logging library" {
        g++ -O1 -g "$PTD_SOURCE/tests/cli/analysis/checks.cc" -l:libglog.so.1 -o checks
        finding_for ./checks
        assert_equal "$said" 'assertion: charge(int) failed a CHECK, or logged a FATAL message.'
}

@test "a Rust panic that was caught is not blamed for a later one, and its status alone is none" {
        command -v rustc || skip 'rustc is missing'
        rustc -O -g "$PTD_SOURCE/tests/cli/analysis/panics.rs"
        finding_for ./panics plain
        assert_equal "$said" 'panic: panics::first panicked.'
        finding_for ./panics catch
        assert_contains "$said" 'panic: The program panicked, but ptd saw only its first panic: that of panics::first, which'
        finding_for ./panics exit
        assert_equal "$said" 'exit: panics::main ended the program with status 101.'
        assert_contains "$(ptctl why last)" 'Crash: exit status 101,'
}

@test "the panic of a Rust closure that was inlined without debug info is not put down to the runtime" {
        command -v rustc || skip 'rustc is missing'
        rustc -O -C panic=abort "$PTD_SOURCE/tests/cli/analysis/panics.rs"
        finding_for ./panics thread
        assert_contains "$said" 'panic: The program panicked on an index out of range. Its stack has only library functions'
}

@test "a static Rust program has the stack of its panic, or says that it has not" {
        local source=$PTD_SOURCE/tests/cli/analysis/panics.rs linker

        command -v rustc || skip 'rustc is missing'
        for linker in bfd lld mold; do
                rustc -O -g --cfg large -C target-feature=+crt-static -C link-arg=-fuse-ld=$linker "$source"
                finding_for ./panics plain
                assert_equal "$linker $said" "$linker panic: panics::first panicked."
        done
        finding_for ./panics fork
        assert_equal "$said" 'panic: panics::first panicked.'
        rustc -O -g -C target-feature=+crt-static "$source"
        finding_for ./panics plain
        [[ $said == 'panic: panics::first panicked.' ]] ||
                assert_equal "$said" 'panic: The program panicked, but the saved stack does not show where.'
}

@test "a static program that is position-independent is told from the vDSO" {
        gcc -D_GNU_SOURCE -O1 -static-pie "$PTD_SOURCE/tests/cli/analysis/victim.c" -o alone 2>warnings
        finding_for ./alone assert
        assert_equal "$(ptctl summary --json last | jq --raw-output .program)" "$PWD/alone"
}

is_in_state() {
        [[ $(ps -o state= "$pid") == "$1" ]]
}

@test "the OOM killer gives no address, so its victim's stack is that of its state" {
        start_in_cgroup "$VICTIM" lock lock
        wait_until waits_in "$pid" flock
        ptctl snapshot killed
        jq --argjson pid "$pid" '.ptd.trigger += {kind: "oom", signal: 9, pid: $pid, tid: $pid}' killed/trace.json >edited
        mv edited killed/trace.json
        assert_equal "$(finding_in killed)" \
                'limit: The kernel killed the process for lack of memory. The thread was in flock, called by lock_twice.'
}

@test "a wait has its file, unless the thread was stopped in it" {
        start_in_cgroup "$VICTIM" lock lock
        wait_until waits_in "$pid" flock
        ptctl snapshot waiting
        assert_contains "$(finding_in waiting)" "s on $PWD/lock in flock, called by lock_twice"

        kill -STOP "$pid"
        wait_until is_in_state T
        ptctl snapshot stopped
        assert_contains "$(finding_in stopped)" "blocked: The thread was stopped by a signal, a debugger or its cgroup's freezer for "
        refute_contains "$(finding_in stopped)" "$PWD/lock"
}
