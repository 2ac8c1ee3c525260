# Builds the guest's kernel and PT unit into a cache that several checkouts can share.
# shellcheck disable=SC2034 # The variables are shared with tests/guest/run.

cache=${XDG_CACHE_HOME:-$HOME/.cache}/ptd-guest

# In load order.
kernel_modules=(virtio_ring virtio virtio_pci_modern_dev virtio_pci_legacy_dev virtio_pci
        9pnet 9pnet_virtio netfs fscache 9p overlay configfs null_blk)
kernel=$cache/kernel-$(sha256sum <<<"${kernel_modules[*]}" | cut -c 1-16)

# build_once DIRECTORY FUNCTION: runs FUNCTION inside DIRECTORY, unless that has succeeded before.
# Callers must not test its status, since that would switch "set -e" off for FUNCTION.
build_once() {
        mkdir -p "$cache"
        (
                flock 9
                if [[ ! -e $1/.used ]]; then
                        rm -rf "$1"
                        mkdir "$1"
                        cd "$1" || exit
                        "$2" >&2
                fi
                touch "$1/.used"
        ) 9>"$1.lock"
}

remove_unused_entries() {
        find "$cache" -mindepth 2 -maxdepth 2 -name .used -mtime +7 -printf '%h\0' | xargs -0 rm -rf
}

# fingerprint PATH...: a short name for standard input, the kernel, and these parts of tests/guest.
fingerprint() {
        {
                cat
                readlink "$kernel/headers"
                (cd "$guest" && find "$@" -type f | LC_ALL=C sort | xargs sha256sum)
        } | sha256sum | cut -c 1-16
}

# Booting the bare ELF file spares the emulator from decompressing it.
extract_vmlinux() {
        local offset

        offset=$(LC_ALL=C grep --text --byte-offset --only-matching --max-count=1 $'\xfd7zXZ' "$1" | cut -d: -f1)
        xz --decompress --single-stream < <(tail --bytes="+$((offset + 1))" "$1")
}

unpack_kernel() {
        local abi package patterns=('./boot/vmlinuz-*') module

        abi=$(apt-cache depends linux-image-amd64 | sed -n 's/.*Depends: linux-image-\(.*\)-amd64$/\1/p')
        [[ $abi ]] || cannot_run 'apt does not know linux-image-amd64; on Debian 12, run "apt-get update".'

        echo "Unpacking Debian's kernel $abi into $PWD (once)."
        apt-get -qq -o APT::Sandbox::User="$(id -un)" download \
                "linux-image-$abi-amd64" "linux-headers-$abi-"{amd64,common} "linux-kbuild-${abi%.*}" ||
                cannot_run "apt could not download Debian's kernel $abi; run \"apt-get update\"."

        for module in "${kernel_modules[@]}"; do
                patterns+=("*/$module.ko")
        done
        dpkg-deb --fsys-tarfile linux-image-*.deb | tar --extract --wildcards --transform='s|.*/||' "${patterns[@]}"
        extract_vmlinux vmlinuz-* >vmlinux

        for package in linux-headers-*.deb linux-kbuild-*.deb; do
                dpkg-deb --extract "$package" .
        done
        ln -s "usr/src/linux-headers-$abi-amd64" headers
        sed -i "s|/usr/src|$PWD/usr/src|" headers/Makefile
        rm ./*.deb vmlinuz-*
}

build_pt_unit() {
        echo "Building the emulated PT unit into $PWD (once)."
        cp -r "$guest/driver" .
        MAKEFLAGS='' make -s -C "$kernel/headers" M="$PWD/driver" CONFIG_DEBUG_INFO_BTF_MODULES= modules
        strip --strip-debug -o emulated_pt.ko driver/emulated_pt.ko
        rm -r driver

        gcc -O2 -g -flto -Wall -Wextra -Werror -shared -fPIC -fvisibility=hidden -Wl,-z,now \
                -o plugin.so "$guest"/plugin/*.c -lZydis
}

# Sets $pt_unit to the directory with the driver and plugin that belong to these sources.
prepare_pt_unit() {
        build_once "$kernel" unpack_kernel
        pt_unit=$cache/pt-unit-$(fingerprint driver plugin </dev/null)
        build_once "$pt_unit" build_pt_unit
}
