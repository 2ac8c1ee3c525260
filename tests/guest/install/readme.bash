# Types the README's block that begins with "systemctl start ptd", on a service like the one that it names.
follow_readme() {
        local lines

        lines=$(sed -n '/^    systemctl start ptd$/,/^$/p' "$PTD_SOURCE/README.md")
        assert_contains "$lines" 'ptctl snapshot /var/lib/ptd/run1'

        systemd-run --quiet --unit=shop sh -c 'while :; do bare-walk; sleep 0.2; done'
        bash -ex -c "$lines"
        systemctl stop shop
        assert_contains "$(ptctl info /var/lib/ptd/run1)" 'Intel PT'
}
