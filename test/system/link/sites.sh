# shellcheck shell=bash
# Trunks that are cut, reset and walled off while the sites' mpiruns stay in touch.
# shellcheck source=test/lib/networks.sh
source "$TEST_TOP/test/lib/networks.sh"

# start_sites OPTION... -- MODE...: runs the traffic program with two ranks at each of two sites.
start_sites() {
    local options=() program
    while [[ $1 != -- ]]; do
        options+=("$1")
        shift
    done
    shift
    program=$(mpi_program link/traffic)
    CRM=10.1.0.1 TOTAL=4
    serve s1h1 vmi_crm
    start_subjob s1h1 -np 2 -grid-root "${options[@]}" "$program" "$@"
    start_subjob s2h1 -np 2 "${options[@]}" "$program" "$@"
}

# Leaves what both sites logged in the file "log".
expect_success() {
    expect_subjobs 0
    assert_contains s1h1.out 'traffic ok'
    cat s?h1.err >log
}

ports_of_daemon() {
    on "s$1h1" ss -Hltnp | awk '/"vmieyes"/ && $4 !~ /^127/ { sub(/.*:/, "", $4); print $4 }' | paste -sd,
}

# wall RULE: has both routers apply it to the traffic of their daemons' listeners.
wall() {
    local site ports
    for site in 1 2; do
        ports=$(ports_of_daemon $site)
        firewall s$site "chain wall { type filter hook forward priority 0;
            ip daddr 10.$site.0.1 tcp dport { $ports } $1; ip saddr 10.$site.0.1 tcp sport { $ports } $1; }"
    done
}

remove_walls() {
    open_firewall s1
    open_firewall s2
}

has_logged() { (($(awk -v text="$1" '$0 ~ text { n++ } END { print n + 0 }' s?h1.err) >= $2)); }

test_links_resume_after_silence_and_after_resets() {
    use_bed lab 2 1 2 1000
    time_limit 120
    start_sites -vvvv -link-timeout 12 -grid-route direct -- until-stop
    wait_until test -e running
    wall drop
    wait_until has_logged 'lost a connection.*fell silent' 2
    remove_walls
    wait_until has_logged 'resumed the link' 2
    wall 'reject with tcp reset'
    wait_until has_logged 'lost a connection.*reset' 1
    remove_walls
    touch stop
    expect_success
}

# kill_connection SITE PORTS: resets one of those that its daemon has accepted, if there is any.
kill_connection() {
    local filter="sport = ${2//,/ or sport = }" callers
    mapfile -t callers < <(on "s$1h1" ss -Htn state established "$filter" | awk '{ print $4 }')
    ((${#callers[@]} > 0)) || return
    on "s$1h1" ss -HtnK state established dport = "${callers[RANDOM % ${#callers[@]}]##*:}" \
        and "'( $filter )'" >killed
    [[ -s killed ]]
}

has_carried() { (($(<"$LAB/bytes") > $1)); }

# soak OPTION...: resets connections at seeded points of checked traffic.
soak() {
    local faults=8 fault ports site
    time_limit 120
    ! is_long || { faults=200 && time_limit 900; }
    start_sites -vvvv "$@" -- until-stop
    wait_until test -e running
    ports=('' "$(ports_of_daemon 1)" "$(ports_of_daemon 2)")
    RANDOM=5
    for ((fault = 0; fault < faults; fault++)); do
        wait_until has_carried $(($(<"$LAB/bytes") + RANDOM * 100))
        site=$((1 + RANDOM % 2))
        if ! kill_connection $site "${ports[site]}" &&
            ! kill_connection $((3 - site)) "${ports[3 - site]}" && ((fault == 0)); then
            skip "this kernel does not let ss kill a connection"
        fi
    done
    wait_until has_logged 'resumed the link' $faults
    touch stop
    expect_success
}

test_direct_links_of_several_streams_survive_seeded_resets() {
    use_bed lab 2 1 2 1000
    soak -grid-route direct -wan-streams 2
}

test_relayed_links_survive_seeded_resets() {
    use_bed lab 2 1 2 1000
    soak -grid-route gateway
    assert_lacks log 'connected to peer .*(accepted|10\.)'
}

test_trunk_goes_on_over_the_streams_that_are_left() {
    use_bed lab 2 1 2 1000
    local site fault
    start_sites -grid-route direct -wan-streams 6 -link-timeout 600 -- until-stop
    wait_until test -e running
    wait_until has_carried 20000000
    for site in 1 2; do
        firewall s${site}h1 'chain closed { type filter hook input priority 0;
            iif eth0 tcp flags syn / syn,ack drop; }'
    done
    for fault in 1 2 3 4; do
        kill_connection 1 "$(ports_of_daemon 1)" || kill_connection 2 "$(ports_of_daemon 2)" ||
            skip "this kernel does not let ss kill a connection"
        wait_until has_carried $(($(<"$LAB/bytes") + 10000000))
    done
    touch stop
    expect_success
}

test_link_that_stays_cut_ends_every_site_and_is_named() {
    use_bed lab 2 1 2 1000
    start_sites -link-timeout 4 -grid-route direct -- until-stop
    wait_until test -e running
    wall drop
    expect_subjobs 1
    cat s?h1.err >log
    assert_matches log 'host s.h1: no trunk to host s.h1 at site s.h1: it was out of reach for 4 s'
}

test_rank_that_computes_past_the_timeout_is_not_declared_dead() {
    use_bed lab 2 1 2 1000
    start_sites -link-timeout 3 -- with-pause 8
    expect_success
}

test_heartbeats_hold_a_routers_state_while_ranks_compute() {
    long_only
    use_bed lab 2 1 2 1000
    on s1 'cd /proc/sys/net/netfilter && echo 0 >nf_conntrack_tcp_loose &&
        echo 5 >nf_conntrack_tcp_timeout_established' || skip "this kernel tracks no connections"
    firewall s1 'chain state { type filter hook forward priority 0; ct state invalid drop; }'
    start_sites -vv -link-timeout 20 -grid-route direct -- with-pause 7
    expect_success
    assert_lacks log 'resumed the link'
}

test_trunk_that_is_walled_off_moves_to_the_gateways() {
    use_bed lab 2 1 2 1000
    start_sites -vvvv -link-timeout 12 -- after-go
    wait_until test -e ready
    wall drop
    touch go
    expect_success
    assert_matches log 'connected to peer .*through the gateways, TLS'
}

test_direct_route_is_preferred() {
    use_bed lab 2 1 2 1000
    start_sites -vvvv -- once
    expect_success
    assert_matches log 'connected to peer .*, 10\..*, TLS'
}

test_small_message_finds_little_of_a_large_one_ahead_of_it() {
    use_bed lab 2 1 10 100
    start_sites -grid-route direct -- overtake
    until has_ended "${SUBJOB[s1h1]}"; do
        on s1h1 ss -Htin dst 10.2.0.1 | sed -n 's/.*notsent:\([0-9]*\).*/\1/p' >>unsent
        sleep 0.1
    done
    expect_success
    assert test "$(sort -n unsent | tail -1)" -le $((256 * 1024))
}

# CUBIC would keep all that its buffer holds, about 3 MiB, under way. The path holds 250 KB.
test_large_message_leaves_no_long_queue_at_a_router() {
    use_bed lab 2 1 10 100
    local program
    on s1h1 'ip route change default via 10.1.0.254 congctl cubic' || skip "this kernel has no CUBIC"
    program=$(mpi_program grid/transfer)
    CRM=10.1.0.1 TOTAL=2
    serve s1h1 vmi_crm
    start_subjob s1h1 -np 1 -grid-root -grid-route direct "$program" 48
    start_subjob s2h1 -np 1 -grid-route direct "$program" 48
    wait_until has_carried $((24 << 20))
    until has_ended "${SUBJOB[s1h1]}"; do
        on s1h1 ss -Htn dst 10.2.0.1 | awk '{ print $3 }' >>under-way
        sleep 0.1
    done
    expect_subjobs 0
    assert test "$(sort -n under-way | tail -1)" -le $((3 << 19))
}
