# Crashes real services under "--on crash", and judges what "ptctl why" says. docs/internals/testing.md has the
# method. Load it after tests/cgroup.bash.

SERVICE_SOURCES=$(realpath "${BASH_SOURCE[0]%/*}")

# For each case: the finding, who else knows the stack, and what the first sentence must match.
declare -gA SERVICES=(
        [redis]='fault core ^debugCommand at '
        [nginx]='null-call core ^ngx_http_output_filter at '
        [python]='fault core ^strlen faulted .* called by _ctypes'
        [node]='fault core ^read_quota at quota.c'
        [java]='fault core ^Unsafe_PutLong'
        [java-jit]='fault core ^JIT-compiled code at '
        [go-map]='panic log ^main.remember at ledger.go'
        [go-nil]='panic log ^main.balance at ledger.go'
        [rust-panic]='panic log ^proxy::first_port at proxy.rs'
        [rust-pointer]='fault core ^proxy::read_port at proxy.rs'
        [rust-recursion]='stack-overflow core ^proxy::resolve at proxy.rs'
        [c++-pointer]='fault core ^label_of<column>'
        [c++-throw]='uncaught-exception core ^width_of'
)

# service_build CASE DIRECTORY
service_build() {
        local sources=$SERVICE_SOURCES/programs

        mkdir -p "$2"
        case $1 in
        # Debian's redis-server is such a link. Its package would also start a server.
        redis) ln -sf /usr/bin/redis-check-rdb "$2/redis-server" ;;
        node) cc -O2 -g -shared -fPIC -o "$2/quota.node" "$sources/quota.c" ;;
        java*) [[ -e $2/Cache.class ]] || javac -XDignore.symbol.file -d "$2" "$sources/Cache.java" ;;
        go-*) [[ -e $2/ledger ]] || GOCACHE=$2/go-cache go build -o "$2/ledger" "$sources/ledger.go" ;;
        rust-*) [[ -e $2/proxy ]] || rustc -O -g -o "$2/proxy" "$sources/proxy.rs" ;;
        c++-*) [[ -e $2/report ]] || c++ -O2 -g -pthread -o "$2/report" "$sources/report.cc" ;;
        esac
}

write_nginx_configuration() {
        cat >nginx.conf <<END
daemon off; user root; pid nginx.pid; working_directory $PWD;
events {}
http {
        access_log off;
        client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi;
        uwsgi_temp_path uwsgi; scgi_temp_path scgi;
        server { listen unix:$PWD/ready; return 200 hello; }
}
END
}

# service_command CASE DIRECTORY: sets $command, for the current directory. The service makes "ready" there.
# shellcheck disable=SC2034 # For the caller.
service_command() {
        mkfifo gate
        case $1 in
        redis) command=("$2/redis-server" --port 0 --unixsocket ready --enable-debug-command yes) ;;
        nginx) write_nginx_configuration && command=(/usr/sbin/nginx -p "$PWD" -e stderr -c nginx.conf) ;;
        python) command=(/usr/bin/python3 -I -S -X faulthandler -c
                'import ctypes; open("ready", "w"); open("gate").read(); ctypes.string_at(8)') ;;
        node) command=(node -e "const fs = require('fs'), quota = require('$2/quota.node');
                fs.writeFileSync('ready', ''); fs.readFileSync('gate'); quota()") ;;
        java*) command=(java -Xmx16m -Xbatch -XX:+UseSerialGC -XX:-UsePerfData -XX:TieredStopAtLevel=1 -cp "$2" Cache "${1#*-}") ;;
        go-*) command=("$2/ledger" "${1#*-}") ;;
        rust-*) command=(env RUST_BACKTRACE=1 "$2/proxy" "${1#*-}") ;;
        c++-*) command=("$2/report" "${1#*-}") ;;
        esac
}

has_child() {
        [[ -n $(<"/proc/$1/task/$1/children") ]]
}

# As a stray write would, this clears a function pointer in the worker.
corrupt_nginx_worker() {
        local worker base offset

        wait_until has_child "$1"
        read -r worker _ <"/proc/$1/task/$1/children" || true
        IFS=- read -r base _ <"/proc/$worker/maps"
        offset=$(nm --dynamic /usr/sbin/nginx | sed -n 's/ . ngx_http_top_body_filter$//p')
        dd if=/dev/zero of="/proc/$worker/mem" bs=8 count=1 seek=$((0x$base + 0x$offset)) oflag=seek_bytes conv=notrunc status=none
}

# service_provoke CASE PID
service_provoke() {
        case $1 in
        redis) socat -t 60 - UNIX-CONNECT:ready <<<'DEBUG SEGFAULT' >/dev/null || true ;;
        nginx)
                corrupt_nginx_worker "$2"
                printf 'GET / HTTP/1.0\r\n\r\n' | socat -t 60 - UNIX-CONNECT:ready >/dev/null || true
                ;;
        *) echo >gate ;;
        esac
}

has_crash_bundle() {
        ptctl list --json | grep -q "\"$1-crash-"
}

# service_catch CASE PID STORE OPTION...: records the target that the options name, provokes the crash, and
# leaves the bundle in the current directory.
service_catch() {
        local name=${1//+/x}

        wait_until test -e ready
        ptctl start --name "$name" --on crash "${@:4}" >/dev/null
        service_provoke "$1" "$2"
        wait_until has_crash_bundle "$name" || true
        ptctl stop --name "$name" >/dev/null
        cp -r "$3/$name"-crash-*/ bundle
}

# service_crash_in_cgroup CASE DIRECTORY STORE: in $CGROUP, with sampling.
# shellcheck disable=SC2154 # spawn_in_cgroup sets pid.
service_crash_in_cgroup() {
        service_command "$1" "$2"
        spawn_in_cgroup prlimit --core=unlimited "${command[@]}" &>log
        service_catch "$1" "$pid" "$3" --source sample --cgroup "$CGROUP"
        [[ $1 != nginx ]] || kill "$pid"
        wait "$pid" 2>/dev/null || true
}

has_stopped() {
        ! systemctl --quiet is-active "$1"
}

# service_crash_as_unit CASE DIRECTORY: under systemd, with the installed daemon and Intel PT.
service_crash_as_unit() {
        local unit=case-${1//+/x}

        service_command "$1" "$2"
        systemd-run --quiet --unit="$unit" --same-dir --property=LimitCORE=infinity \
                --property="StandardOutput=file:$PWD/log" "${command[@]}"
        service_catch "$1" "$(systemctl show --value --property=MainPID "$unit")" /var/lib/ptd --unit "$unit"
        [[ $1 != nginx ]] || systemctl stop "$unit"
        wait_until has_stopped "$unit"
}

# service_judge CASE DIRECTORY: for the crash in the current directory. Prints the first sentence, a tab, and how
# many frames were compared.
service_judge() {
        local finding oracle pattern sentence frames

        read -r finding oracle pattern <<<"${SERVICES[$1]}"
        ptctl why bundle --json >why.json || return
        sentence=$(jq -r '"\(.finding): \(.explanation)"' why.json)
        if [[ $sentence != "$finding: "* || ! ${sentence#*: } =~ $pattern ]]; then
                echo "expected $finding and /$pattern/, but got $sentence" >&2
                return 1
        fi
        frames=$("compare_with_$oracle" "$2") || return
        printf '%s\t%s\n' "${sentence#*: }" "$frames"
}

compare_with_core() {
        local program

        # The program lies lowest in memory.
        program=$(jq -r '.ptd.trigger.pid as $pid | .processes[] | select(.pid == $pid)
                | .modules | min_by(.loadAddress).file' bundle/trace.json)
        # Redis's test of its memory scrambles the list of threads, which libthread_db may then follow for ever.
        timeout 300 gdb --batch --nx -iex 'set debuginfod enabled off' -iex 'set auto-load off' \
                -iex 'set debug-file-directory' -iex 'set libthread-db-search-path /dev/null' \
                -iex "set solib-search-path $1" -x "$SERVICE_SOURCES/compare-stack.py" "bundle/$program" core* 2>gdb.log |
                grep -x '[0-9]* frames.*' || { cat gdb.log >&2 && false; }
}

# A panic leaves no core, but Go and Rust print the stack. The program's own functions are compared.
compare_with_log() {
        local ours theirs

        ours=$(jq -r '.thread.stack[] | (.inlined[]?, .) | .function' why.json | grep -E '^(main\.|proxy::)' | xargs)
        theirs=$(sed -nE 's/^(main\.[a-z0-9.]+)\(.*/\1/p; s/^ +[0-9]+: (proxy::[a-z_]+).*/\1/p' log | xargs)
        if [[ -z $ours || $ours != "$theirs" ]]; then
                echo "ptd has the stack \"$ours\", but the runtime printed \"$theirs\"" >&2
                return 1
        fi
        echo "$(wc --words <<<"$ours") functions, as the runtime printed them"
}
