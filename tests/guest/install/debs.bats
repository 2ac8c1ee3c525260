#!/usr/bin/env bats
# Runs in a guest without ptd. /share has the packages, and the host's list of installed ones.

load ../common
load readme

setup_file() {
        mkdir -p /var/lib/dpkg/{info,updates}
        cp /share/status /var/lib/dpkg
        echo 1 >/var/lib/dpkg/info/format
        # Container images have this, to keep packages from starting their services.
        rm -f /usr/sbin/policy-rc.d
}

# dpkg warns of each of the host's packages that it has no list of files.
run_dpkg() {
        dpkg "$@" 2> >(grep -v 'files list file' >&2)
}

@test "the packages install, and the README's lines work" {
        run ! command -v ptctl
        run_dpkg --install /share/{ptd,libptd0,libptd-dev,libptd-trigger0,libptd-trigger-dev}_*.deb
        follow_readme
        assert_equal "$(pkg-config --modversion ptd)" "$(ptctl --version | grep -o '[0-9.]*$')"
}

@test "removing them stops the daemon and keeps the bundles, and so does purging" {
        local before

        before=$(sha256sum /var/lib/ptd/run1/trace.json)
        run_dpkg --remove ptd libptd-dev libptd0 libptd-trigger-dev libptd-trigger0
        [[ ! -e /usr/bin/ptctl && ! -e /usr/sbin/ptd ]]
        run ! systemctl is-active ptd.service ptd.socket
        sha256sum --check <<<"$before"

        run_dpkg --purge ptd
        [[ ! -e /etc/ptd/ptd.conf ]]
        sha256sum --check <<<"$before"
}
