# shellcheck shell=bash
# What the test beds share. A bed exits with its command's status, with 77 and a line
# "skip: REASON" where it cannot be made, and with 125 if it did not come up.
# shellcheck source=maint/script.sh
source "$(dirname "${BASH_SOURCE[0]}")/../../maint/script.sh"
PATH=$PATH:/usr/sbin:/sbin

skip() {
    echo "skip: $*" >&2
    exit 77
}

require_command() {
    local name
    for name; do
        command -v "$name" >/dev/null || skip "${0##*/} needs $name; see maint/install-packages"
    done
}

require_root() { ((EUID == 0)) || skip "${0##*/} needs root"; }

# enter_namespaces ARGUMENT...: starts this script again as process 1 of new namespaces, so that
# all that it starts ends with it. An ordinary user, or any with OWN_USERS set, becomes root of a user
# namespace.
enter_namespaces() {
    (($$ != 1)) || return 0
    local unshare=(unshare --net --uts --mount --pid --mount-proc --kill-child)
    [[ $EUID == 0 && ! ${OWN_USERS:-} ]] || unshare+=(--map-root-user)
    "${unshare[@]}" true 2>/dev/null || skip "this user may not make namespaces here"
    exec "${unshare[@]}" "$0" "$@"
}

# A /run of our own holds the bed's state, and vanishes with it.
make_private_state() {
    mount -t tmpfs -o mode=755 run /run
    mkdir /run/bed
    ip link set lo up
}

# await COMMAND...
await() {
    local deadline=$((SECONDS + 60))
    until "$@"; do
        if ((SECONDS > deadline)); then
            say "gave up waiting for: $*"
            tail -n 20 /run/bed/*.log >&2 || true
            exit 125
        fi
        sleep 0.02
    done
}

# The exit keeps bash from replacing itself: process 1 must reap orphans, and ignores signals.
run_command() {
    "$@" && exit
    exit
}
