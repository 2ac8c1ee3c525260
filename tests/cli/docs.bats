#!/usr/bin/env bats
# The docs name only pages, headings and files that exist.

load common

setup() {
        cd "$PTD_SOURCE" || return
        mapfile -t PAGES < <(find README.md CHANGELOG.md docs -name '*.md')
}

# The anchors that GitHub gives a page's headings.
anchors() {
        sed -n 's/^#\+ //p' "$1" | tr 'A-Z ' 'a-z-' | tr -cd 'a-z0-9_\n-'
}

@test "every link leads to a file, and to a heading there" {
        links=0 broken=''
        while IFS=: read -r page link; do
                file=${link%%#*}
                [[ -z $file ]] && file=$page || file=$(dirname "$page")/$file
                if [[ ! -e $file ]] || { [[ $link == *#* ]] && ! grep -qxFe "${link#*#}" <(anchors "$file"); }; then
                        broken+="$page: $link"$'\n'
                fi
                links=$((links + 1))
        done < <(grep -oP '\]\(\K(?!https?:)[^)]+' "${PAGES[@]}")
        assert_equal "$broken" ''
        ((links > 50))
}

@test "every source file that the docs name exists" {
        mapfile -t paths < <(grep -ohP '(?<![\w/.-])(ctl|daemon|docs|examples|include|lib|scripts|tests)/[\w/.-]*\w' \
                "${PAGES[@]}" | grep -v NAME | sort -u)
        ((${#paths[@]} > 20))
        ls -d "${paths[@]}" >/dev/null
}

@test "every page that the code names exists" {
        mapfile -t paths < <(grep -rohIP '\bdocs/[\w/-]+\.md' ctl daemon include lib man scripts tests | sort -u)
        ((${#paths[@]} > 5))
        ls "${paths[@]}" >/dev/null
}

@test "the README lists every page" {
        for page in "${PAGES[@]:1}"; do
                grep -qF "($page)" README.md || { echo "$page is missing" && false; }
        done
}
