#!/usr/bin/env bats
# ptctl's command line: help, exit statuses, the manual page and the completions.

load common

verbs() {
        # A loop over no verb would pass.
        ptctl help --json | jq -er '.verbs[].name' || echo no-verbs
}

# Usage: complete_words WORD...; the last one is being typed.
complete_words() {
        bash -c 'source "$0"; COMP_WORDS=(ptctl "$@") COMP_CWORD=$#
                _ptctl ptctl "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[*]}"' \
                "$PTD_BUILD/etc/bash/ptctl" "$@"
}

@test "every verb of the contract has help with an example, without a daemon" {
        for verb in start stop pause resume status snapshot list doctor record rm watch yield metrics \
                info verify why decode calls profile export import pack schema; do
                run -0 ptctl "$verb" --help
                assert_contains "$output" "Usage: ptctl $verb"
                assert_contains "${output#*Example:}" "ptctl $verb"
                assert_contains "$output" --json
        done
}

@test "bad usage exits with 2 and one line on stderr" {
        while IFS='|' read -r words message; do
                read -ra arguments <<<"$words"
                run -2 --separate-stderr ptctl "${arguments[@]}"
                assert_equal "$output" ''
                # shellcheck disable=SC2154 # run sets these.
                assert_equal "${#stderr_lines[@]}" 1
                assert_contains "${stderr_lines[0]}" "$message"
        done <<'END'
|Name a verb
frobnicate|no verb "frobnicate"
info|info needs BUNDLE
info a b|does not take "b"
info a --frob|no option --frob
info a -x|no option -x
info a --tid|--tid needs a value
info a --tid -3|a whole number, not "-3"
info a --json=yes|--json takes no value
info a --engine slow|not "slow"
decode a --last 99999999999999999999|too large
decode|Name a BUNDLE
decode a --raw --events|only addresses
pack a|-o FILE
END
}

@test "options may come before the verb" {
        run -0 ptctl --json help info
        assert_equal "$(jq -r '.verbs[0].name' <<<"$output")" info
        assert_equal "$(ptctl --version)" "$(ptctl info --version)"
}

@test "output that cannot be written is a failure" {
        run -1 bash -c 'ptctl schema >/dev/full'
        assert_contains "$output" 'No space left'
}

@test "the manual pages render without a warning, and ptctl's has every verb" {
        for page in "$PTD_BUILD"/man/{ptctl.1,ptd.conf.5,ptd.8}; do
                run -0 --separate-stderr env MANWIDTH=100 man --warnings --local-file "$page"
                # shellcheck disable=SC2154 # run sets it.
                assert_equal "$stderr" ''
        done
        run -0 man --local-file "$PTD_BUILD/man/ptctl.1"
        for verb in $(verbs); do
                assert_contains "$output" "ptctl $verb"
        done
}

@test "bash completes verbs, options and choices" {
        assert_equal "$(complete_words sn)" snapshot
        assert_equal "$(complete_words decode --rev)" --reverse
        assert_equal "$(complete_words --socket /x info --engine '')" 'fast libipt'
}

@test "zsh completes verbs, options and choices" {
        while IFS='|' read -r typed completed; do
                run -0 timeout 60 zsh "$BATS_TEST_DIRNAME/complete.zsh" "$PTD_BUILD/etc/zsh" "ptctl $typed"
                assert_equal "$output" "ptctl $completed "
        done <<'END'
sn|snapshot
--vers|--version
help sn|help snapshot
decode --rev|decode --reverse
--socket /x info --engine l|--socket /x info --engine libipt
info run1 --engine=f|info run1 --engine=fast
END
}

@test "zsh's completion has every verb" {
        for verb in $(verbs); do
                grep -qx "$verb)" "$PTD_BUILD/etc/zsh/_ptctl"
        done
}
