#!/usr/bin/env bats
# The control socket, as a plain Varlink client sees it.

load common
load daemon

setup() {
        command -v socat || skip 'socat is missing'
        prepare_daemon
        start_daemon
}

# message METHOD [PARAMETERS [MEMBERS]]
message() {
        printf '{"method":"io.ptd.Control.%s","parameters":{%s}%s}\0' "$1" "${2-}" "${3:+,$3}"
}

target() {
        printf '"target":{"cgroup":"%s"},"options":{"source":"sample"}' "$CGROUP"
}

@test "the daemon describes itself" {
        printf '{"method":"org.varlink.service.GetInfo"}\0' | exchange |
                jq -e '.parameters.interfaces == ["org.varlink.service", "io.ptd.Control"]'
        printf '{"method":"org.varlink.service.GetInterfaceDescription","parameters":{"interface":"io.ptd.Control"}}\0' |
                exchange | jq --join-output .parameters.description | cmp - "$PTD_SOURCE/daemon/varlink/io.ptd.Control.varlink"
}

@test "requests in one write are answered in order, and an error does not end the connection" {
        { message Start "$(target)" && message Snapshot '"bundle":"run1"' && message Snapshot '"bundle":"run1"' &&
                message Stop && message Stop && message List; } | exchange >replies

        assert_equal "$(jq -r '.error // (.parameters | keys | join(","))' replies | xargs)" \
                'recording bundle,freezeNs io.ptd.Control.AlreadyExists names io.ptd.Control.NoSuchRecording bundles,store'
        assert_equal "$(jq -r '.parameters.bundle.path // empty' replies)" "$STORE/run1"
        [[ -f $STORE/run1/trace.json ]]
}

@test "a oneway request is carried out, and not answered" {
        { message Start "$(target)" '"oneway":true' && message Fly '' '"oneway":true' && message Status; } |
                exchange >replies
        assert_equal "$(jq '.parameters.recordings | length' replies)" 1
}

@test "each refusal has its own name" {
        message Start "$(target)" | exchange
        {
                message Start "$(target)"
                message Start '"target":{"cgroup":"/no/such/cgroup"}'
                message Start "\"name\":\"big\",\"target\":{\"cgroup\":\"$CGROUP\"},\"options\":{\"bufferSizeBytes\":1073741824}"
                message Snapshot "\"bundle\":\"$PWD/elsewhere\""
                message Remove '"bundle":"nothing"'
                message Keep '"bundle":"../nothing"'
                message Watch
        } | exchange >replies
        assert_equal "$(jq -r '.error | split(".")[-1]' replies | xargs)" \
                'AlreadyExists NoSuchTarget OverBudget OutsideStore NoSuchBundle NoSuchBundle ExpectedMore'
}

@test "a transient recording and a temporary bundle go with their connection" {
        { message Start "$(target),\"transient\":true" && message Snapshot '"temporary":true' && message List; } >requests
        start_in_cgroup socat 'OPEN:requests,ignoreeof!!CREATE:replies' "UNIX-CONNECT:$PTD_SOCKET"
        wait_until grep -qa bundles replies

        temporary=$(tr '\0' '\n' <replies | jq -r '.parameters.bundle.path // empty')
        [[ -f $temporary/trace.json && ! -e $STORE/last ]]
        grep -qaF '"bundles":[]' replies

        # shellcheck disable=SC2154 # start_in_cgroup sets it.
        kill -KILL "$pid"
        wait_until test ! -e "$temporary"
        assert_nothing_is_recorded
}

@test "a client past the request rate is refused, and another is not" {
        yes '{}' | head -n 20000 | tr '\n' '\0' >requests
        exchange <requests >replies
        assert_equal "$(wc -l <replies)" 20000
        grep -q LimitExceeded replies
        ptctl status
}

@test "silent clients past the limit make way for one that speaks" {
        # shellcheck disable=SC2016 # It is Perl.
        start_in_cgroup perl -MIO::Socket::UNIX -e \
                'push @all, IO::Socket::UNIX->new($ENV{PTD_SOCKET}) || die for 1 .. 600; open F, ">ready"; sleep'
        wait_until test -e ready
        timeout 10 ptctl status
        (($(find "/proc/$DAEMON_PID/fd" -lname 'socket:*' | wc -l) < 530))
}

@test "a client past the limit is told so, when all the others are waiting for something" {
        # shellcheck disable=SC2016 # It is Perl.
        start_in_cgroup perl -MIO::Socket::UNIX -e '
                for (1 .. 512) {
                        push @all, $s = IO::Socket::UNIX->new($ENV{PTD_SOCKET}) || die;
                        $s->send(qq({"method":"io.ptd.Control.Watch","more":true}\0));
                        $s->recv($reply, 100);
                }
                open F, ">ready";
                sleep'
        wait_until test -e ready
        refuses 'too many clients' timeout 10 ptctl status

        remove_cgroup "$CGROUP"
        wait_until ptctl status
}

@test "recordings and temporary bundles are refused past their limits" {
        for i in {1..257}; do
                message Start "\"name\":\"r$i\",\"target\":{\"cgroup\":\"$CGROUP/later\"},\"wait\":true"
        done | exchange >replies
        assert_equal "$(grep -n '"error"' replies | cut -d, -f1)" '257:{"error":"io.ptd.Control.LimitExceeded"'
        ptctl stop --all

        message Start "$(target)" | exchange
        for i in {1..65}; do
                message Snapshot '"temporary":true'
        done | exchange >replies
        assert_equal "$(grep -n '"error"' replies | cut -d, -f1)" '65:{"error":"io.ptd.Control.LimitExceeded"'
}

@test "a second daemon leaves the first one's socket alone, but takes a dead one's" {
        refuses 'Another daemon has' ptd --config /dev/null --socket "$PTD_SOCKET" --state-dir "$STORE"
        ptctl status
        kill_daemon
        start_daemon

        stop_daemon
        [[ ! -e $PTD_SOCKET && ! -e $PTD_SOCKET.trigger ]]
        touch "$PTD_SOCKET"
        refuses 'is not a socket' ptd --config /dev/null --socket "$PTD_SOCKET" --state-dir "$STORE"
}

@test "an idle daemon does not wake" {
        start_in_cgroup sh -c 'while :; do :; done'
        ptctl start --cgroup "$CGROUP" --source sample
        wait_until stays_asleep 1.5 "/proc/$DAEMON_PID"/task/*/status
}
