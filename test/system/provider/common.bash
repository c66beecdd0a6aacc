# shellcheck shell=bash
# What the provider's system tests share.

export FI_PROVIDER_PATH=$TEST_PREFIX/lib/libfabric

require_provider() { [[ -e $FI_PROVIDER_PATH/libvmi-fi.so ]] || skip "built without libfabric"; }

is_listening() { [[ $(on_host "$1" ss -Hltn sport = "$2") ]]; }

# on_host HOST|here COMMAND...
on_host() {
    local command=("${@:2}")
    if [[ $1 == here ]]; then "${command[@]}"; else on "$1" exec "${command[@]@Q}"; fi
}

# server_and_client SERVER_HOST CLIENT_HOST PORT COMMAND...: the server listens on PORT, and the
# client gets its address as a last argument.
server_and_client() {
    local server address=127.0.0.1
    [[ $1 == here ]] || address=$1
    on_host "$1" "${@:4}" >server.out 2>&1 &
    server=$!
    wait_until is_listening "$1" "$3"
    assert_succeeds on_host "$2" "${@:4}" "$address"
    wait_for_exit $server 120
    # shellcheck disable=SC2154 # set by wait_for_exit
    ((status == 0)) || fail_on_file server.out "is from a server that exited with $status: ${*:4}"
}
