# shellcheck shell=bash
# The manual's links lead somewhere, and every page can be found.

# As GitHub makes them from the headings.
anchors_of() {
    sed -nE 's/^#+ //p' "$1" | tr '[:upper:] ' '[:lower:]-' | tr -cd '[:alnum:]_\n-'
}

# Prints the targets of the page's links that do not exist.
broken_links_of() {
    local page=$1 target file
    while read -r target; do
        file=${page%/*}/${target%%#*}
        [[ $target != '#'* ]] || file=$page
        if [[ ! -e $file ]] ||
            { [[ $target == *'#'* ]] && ! grep -qxFe "${target#*#}" <(anchors_of "$file"); }; then
            echo "$page: $target"
        fi
    done < <(grep -oE '\]\([^):]+\)' "$page" | tr -d '])(')
}

test_every_link_in_the_manual_has_its_target() {
    printf '%s\n' "# It's -here" '[a](#its--here) [b](page.md#gone) [c](gone.md)' >page.md
    broken_links_of ./page.md >broken
    assert_equal $'./page.md: page.md#gone\n./page.md: gone.md' "$(<broken)"
    local page
    for page in "$TEST_TOP"/{README.md,CHANGELOG.md,bench/README.md,doc/*.md}; do
        broken_links_of "$page"
    done >broken
    assert_empty broken
}

test_the_readme_leads_to_every_page() {
    local page
    for page in "$TEST_TOP"/doc/*.md; do
        assert_contains "$TEST_TOP/README.md" "](doc/${page##*/}"
    done
}
