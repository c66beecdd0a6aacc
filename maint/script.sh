# shellcheck shell=bash
# What the project's scripts share.

# shellcheck disable=SC2034 # for the scripts that source this
CACHE=${VMI_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/mpich-vmi}

say() { echo "${0##*/}: $*" >&2; }

die() {
    say "$@"
    exit 1
}

# The comment at the head of the running script is its help.
print_usage() { sed -n '2,${/^#/!q; s/^# \{0,1\}//p}' "$0"; }

usage_error() {
    say "$@"
    print_usage >&2
    exit 2
}

# select_names [PATTERN...]: copies the lines that match a pattern, or all when none is given.
select_names() {
    grep -E -f <(printf '%s\n' "${@:-}")
}

# print_tally PASSED FAILED SKIPPED
print_tally() {
    local skips=''
    (($3 == 0)) || skips=", $3 skipped"
    echo "$1 passed, $2 failed$skips"
}

# listening_ports PID: prints its TCP ports, and fails if there is none.
listening_ports() {
    ss -Hltnp | awk -v pid="pid=$1," 'index($0, pid) { sub(/.*:/, "", $4); print $4; found = 1 }
        END { exit !found }'
}
