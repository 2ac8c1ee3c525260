# A WebDAV server on the loopback interface, in $SERVER_CGROUP, that keeps what it is sent in ./remote.
# shellcheck disable=SC2154 # start_in_cgroup sets pid.

# A second start takes the first one's port.
start_server() {
        mkdir -p remote
        : >server.log
        CGROUP=$SERVER_CGROUP start_in_cgroup rclone serve webdav --config '' --log-file server.log \
                --addr "127.0.0.1:${SERVER_PORT:-0}" remote
        SERVER_PID=$pid
        wait_until grep -q 'started on' server.log
        SERVER_PORT=$(grep -oP 'http://127.0.0.1:\K\d+' server.log)
}

kill_server() {
        kill -KILL "$SERVER_PID"
        wait "$SERVER_PID" || true
}

# Defines the remote "bundles".
rclone_configuration() {
        printf '[bundles]\ntype = webdav\nurl = http://127.0.0.1:%s/\n' "$SERVER_PORT"
}

is_receiving() {
        [[ $(find remote -name '*.tar.zst' -size +0) ]]
}

# arrived COUNT: so many bundles are whole, which their labels show.
arrived() {
        (($(find remote -name '*.ptd-label.json' -size +0 | wc --lines) == $1))
}
