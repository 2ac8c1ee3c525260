# Describes the virtual machine, boots it once, and keeps its state in the cache. Restoring that state
# takes a fraction of the time that a boot takes under emulation.
# shellcheck disable=SC2034 # The variables are shared with tests/guest/run.

# The base system: what runs before the host's /usr is mounted, and what every run needs at once.
base_programs=(/usr/lib/systemd/{systemd,systemd-journald}
        /usr/bin/{bash,busybox,dbus-daemon,mount,systemctl,systemd-sysusers,systemd-tmpfiles,tar})
base_data=(/usr/lib/os-release /usr/share/dbus-1/system.conf /usr/share/dbus-1/system.d/org.freedesktop.systemd1.conf
        /usr/lib/systemd/system/{basic,local-fs,multi-user,paths,shutdown,slices,sockets,sysinit,timers}.target
        /usr/lib/systemd/system/{dbus,systemd-journald}.{service,socket}
        /usr/lib/systemd/system/{sys-kernel-tracing.mount,systemd-journald-dev-log.socket})

list_base_files() {
        printf '%s\n' "${base_programs[@]}" "${base_data[@]}"
        ldd "${base_programs[@]}" 2>/dev/null | sed -n 's|.*[[:space:]]\(/usr\)\?\(/lib[^ ]*\) (0x.*|/usr\2|p' | sort -u || true
}

# describe_machine CONSOLE_LOG [TAG=DIRECTORY...]: sets $qemu to the part of the command line that
# booting and restoring must have in common.
describe_machine() {
        local entry directory access

        # Nehalem's features are quick to emulate; Skylake's model number is one that libipt knows.
        qemu=(qemu-system-x86_64 -accel "tcg,thread=$threads" -machine pc -smp 2 -m "$memory_mib"
                -cpu 'Nehalem,model=85,stepping=4' -nodefaults -nic none -display none -no-reboot
                -serial "file:$1")

        for entry in usr=/usr "${@:2}"; do
                directory=${entry#*=}
                access=readonly=on
                [[ $entry == job=* || $entry == share=* ]] && access=readonly=off
                qemu+=(-virtfs "local,mount_tag=${entry%%=*},path=${directory//,/,,},$access,security_model=none,multidevs=remap")
        done
}

kernel_arguments() {
        # The guest has the host's TSC, and would fail to time it on a busy host.
        awk '/^bogomips/ { printf "tsc_early_khz=%d ", $3 * 500; exit }' /proc/cpuinfo
        # QEMU translates code again for each address that it runs at: norandmaps makes exec ten times faster.
        echo "tsc=$tsc no_timer_check norandmaps mitigations=off pci=noacpi cryptomgr.notests audit=0 nowatchdog" \
                "console=ttyS0 quiet panic=-1 systemd.unit=job.service systemd.show_status=0"
}

build_initrd() {
        local module order=10

        mkdir -p root/{bin,modules} root/base/usr/{sbin,lib/{systemd/system-generators,sysusers.d,tmpfiles.d}}
        install "$guest/image/init" root/init
        install /bin/busybox root/bin
        for module in "${kernel_modules[@]}"; do
                cp "$kernel/$module.ko" "root/modules/$((order++))-$module.ko"
        done

        list_base_files | xargs cp --parents --dereference --target-directory=root/base
        cp -r "$guest/image/etc" root/base
        ln -s ../usr/lib/os-release root/base/etc
        ln -s ../proc/self/mounts root/base/etc/mtab
        printf '%032d\n' 1 >root/base/etc/machine-id

        chmod -R u=rwX,go=rX root
        (cd root && find . | cpio --create --format=newc --owner=0:0 --quiet) >initrd
        rm -r root
}

save_when_ready() {
        until [[ -s ready || -e ended ]]; do
                sleep 0.2
        done
        printf '%s\n' 'migrate_set_parameter max-bandwidth 10G' 'migrate "exec:cat >state"' 'info migrate' quit
}

boot_and_save() {
        local qemu

        echo "Booting the guest and saving it into $PWD (once)."
        build_initrd
        describe_machine console.log {source,build,job,share}="$PWD"
        save_when_ready | {
                timeout 600 "${qemu[@]}" -serial null -serial file:ready -monitor stdio \
                        -kernel "$kernel/vmlinux" -initrd initrd -append "$(kernel_arguments)" >monitor.log || true
                touch ended
        } || true

        grep -q 'status: completed' monitor.log || cannot_run "it did not boot; see $PWD/console.log."
}

# Sets $machine to the directory with the saved state that fits these sources, options and host.
prepare_machine() {
        machine=$cache/machine-$({
                echo "$memory_mib" "${kernel_modules[@]}"
                kernel_arguments
                list_base_files | xargs stat --dereference --format='%n %s %Y' "$(command -v qemu-system-x86_64)"
        } | fingerprint host/machine.bash image/etc image/init)
        build_once "$machine" boot_and_save
}

# restore_machine WORK_DIRECTORY TIMEOUT_SECONDS
restore_machine() {
        local qemu

        describe_machine "$1/console.log" source="$source" build="$build" job="$1/job" share="${share:-$1/share}"
        # Any byte on the third serial port tells the guest that it has been restored.
        timeout --foreground "$2" "${qemu[@]}" -chardev stdio,id=job,signal=off -serial chardev:job -serial pipe:/dev/zero \
                -kernel "$kernel/vmlinux" -plugin "$pt_unit/plugin.so" -incoming fd:3 3<"$machine/state"
}
