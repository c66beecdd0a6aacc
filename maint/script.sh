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

# conda_forge ACTION ARGUMENT...
conda_forge() {
    MAMBA_ROOT_PREFIX=$CACHE/mamba micromamba "$1" --override-channels -c conda-forge "${@:2}"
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
    local sockets address state inode status=1 listening=0A
    sockets=$(readlink "/proc/$1"/fd/*) || true
    while read -r _ address _ state _ _ _ _ _ inode _; do
        [[ $state == "$listening" && $sockets == *"socket:[$inode]"* ]] || continue
        echo $((16#${address#*:}))
        status=0
    done < <(cat "/proc/$1"/net/tcp* 2>/dev/null)
    return $status
}
