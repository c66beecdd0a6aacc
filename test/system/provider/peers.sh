# shellcheck shell=bash
# Links to peers on other hosts, and their end.
# shellcheck source=test/system/provider/common.bash
source "$TEST_TOP/test/system/provider/common.bash"

# outlive COMMAND...: runs the command once the two are linked, with $victim set.
outlive() {
    local program survivor flags
    require_provider
    read -ra flags < <(pkg-config --cflags --libs libfabric)
    program=$(compile_once survivor cc "$TEST_TOP/test/programs/provider/survivor.c" "${flags[@]}")
    export FI_PROVIDER=vmi VMI_VERBOSE=4 VMI_LINK_TIMEOUT=4
    on s1h2 exec "$program" victim 2>victim.err &
    victim=$!
    wait_until test -e address
    on s1h1 exec "$program" >survivor.out 2>survivor.err &
    survivor=$!
    wait_until test -e linked
    "$@"
    wait_for_exit $survivor
    assert_status 0
}

kill_victim() { kill -KILL "$victim"; }

test_a_link_is_encrypted_and_its_peers_death_is_an_error() {
    use_bed lab 1 2 0 1000
    outlive kill_victim
    assert_matches survivor.err 'connected to peer.*, TLS$'
    assert_matches survivor.out 'the peer is lost: it has ended.*refused'
}

test_tls_off_makes_a_link_plain() {
    use_bed lab 1 2 0 1000
    VMI_TLS=off outlive kill_victim
    assert_matches survivor.err 'connected to peer.*, plain$'
    assert_contains survivor.out 'the peer is lost: the connection broke'
}

test_a_silent_host_is_given_up() {
    long_only
    use_bed lab 1 2 0 1000
    outlive on s1h2 ip link set eth0 down
    assert_contains survivor.out 'the peer is lost: it was out of reach for 4 s'
}
