# shellcheck shell=bash
# Each shape of network that doc/grid.md has a recipe for.
# shellcheck source=test/lib/networks.sh
source "$TEST_TOP/test/lib/networks.sh"
MEGABYTE=1000000

test_crm_relays_between_twin_sites_behind_nat() {
    use_bed lab 3 2 2 1000
    local traffic site
    traffic=$(mpi_program link/traffic)
    CRM=10.3.0.1 TOTAL=4
    serve s3h1 vmi_crm
    count_bytes s3h1
    for site in 1 2; do
        behind_nat $site 2
        # The same ports too, so that each direct attempt meets a wrong host of the same job.
        start_subjob s${site}h1 -v -rsh ./rsh-$site -host node01,node02 -port-range 5000:5009 \
            "$traffic" once
    done
    expect_subjobs 0
    assert grep -q 'traffic ok' s1h1.out s2h1.out
    assert_contains s1h1.err 'route to site "s2h1": relayed by the CRM'
    assert test "$(counted_bytes s3h1)" -gt $MEGABYTE
}

test_data_bypasses_the_crm_through_one_forwarded_port() {
    use_bed lab 3 2 2 1000
    local traffic
    traffic=$(mpi_program link/traffic)
    CRM=10.3.0.1 TOTAL=4
    serve s3h1 vmi_crm
    count_bytes s3h1
    behind_nat 1 2
    behind_nat 2 2
    forward_port 2 6000 192.168.1.1
    start_subjob s1h1 -grid-root -v -rsh ./rsh-1 -host node01,node02 "$traffic" once
    start_subjob s2h1 -gateway-address 10.2.0.254:6000 -rsh ./rsh-2 -host node01,node02 \
        "$traffic" once
    expect_subjobs 0
    assert_contains s1h1.out 'traffic ok'
    assert_contains s1h1.err '"s1h1" dials "s2h1"'
    assert test "$(counted_bytes s3h1)" -lt 50000
}

test_hosts_without_a_route_out_go_through_mpirun() {
    use_bed lab 2 2 2 1000
    local traffic site
    traffic=$(mpi_program link/traffic)
    CRM=10.1.0.1 TOTAL=4
    serve s1h1 vmi_crm
    for site in 1 2; do
        no_route_out s${site}h2
        start_subjob s${site}h1 -host s${site}h2:2 "$traffic" once
    done
    expect_subjobs 0
    assert grep -q 'traffic ok' s1h1.out s2h1.out
}

test_mpirun_without_a_route_out_uses_a_standing_gateway_that_may_restart() {
    use_bed lab 2 2 2 1000
    local traffic
    traffic=$(mpi_program link/traffic)
    CRM=s2h2 TOTAL=4
    serve s2h2 vmi_crm
    serve s1h1 vmi_gateway
    no_route_out s1h2
    dial_out_only 1
    start_subjob s1h2 -grid-root -np 2 -gateway s1h1 "$traffic" until-stop
    start_subjob s2h1 -np 2 "$traffic" until-stop
    wait_until test -e running
    kill -KILL "$SERVICE_PID"
    wait_for_exit "$SERVICE_PID"
    serve s1h1 vmi_gateway
    touch stop
    expect_subjobs 0
    assert_contains s1h2.out 'traffic ok'
}

test_standing_gateway_serves_several_jobs_on_a_forwarded_port() {
    use_bed lab 2 2 2 1000
    local traffic host
    traffic=$(mpi_program link/traffic)
    CRM=10.2.0.254 TOTAL=2
    serve s2 vmi_crm
    behind_nat 1 2
    dial_out_only 2
    forward_port 1 6000 192.168.1.1
    serve s1h1 vmi_gateway -gateway-address 10.1.0.254:6000
    for host in 1 2; do
        start_subjob s1h$host -key job$host -grid-root -np 1 -v -gateway 192.168.1.1:6000 \
            "$traffic" once
        start_subjob s2h$host -key job$host -np 1 "$traffic" once
    done
    expect_subjobs 0
    for host in 1 2; do
        assert_contains s1h$host.out 'traffic ok'
        assert_contains s1h$host.err "\"s2h$host\" dials \"s1h$host\""
    done
}

# Sites 1 and 2 can only dial out, site 3 is open, and only its router stands between 2 and 3.
three_different_routes() {
    CRM=10.3.0.254 TOTAL=3
    serve s3 vmi_crm
    behind_nat 1 1
    dial_out_only 2
    firewall s3 'chain closed { type filter hook forward priority 0;
        ip saddr 10.1.0.0/16 ct state new tcp dport != 6000 drop; }'
    start_subjob s1h1 -grid-root -np 1 "$@"
    start_subjob s2h1 -np 1 "$@"
    start_subjob s3h1 -np 1 -gateway-address 10.3.0.1:6000 "$@"
    expect_subjobs 0
}

test_each_pair_of_three_sites_finds_its_own_route() {
    use_bed lab 3 1 2 1000
    three_different_routes -v "$(mpi_program link/traffic)" once
    assert_contains s1h1.out 'traffic ok'
    assert_contains s1h1.err 'route to site "s2h1": relayed by the CRM'
    assert_contains s1h1.err 'route to site "s3h1": "s1h1" dials "s3h1"'
}

test_grid_check_reports_every_pair_at_every_site() {
    use_bed lab 3 1 10 50
    three_different_routes -grid-check
    assert_count s1h1.out 'round trip [0-9.]+ ms, [0-9.]+ Mbit/s' 3
    assert_matches s1h1.out '"s[13]h1" to "s[13]h1": .*, through the gateways'
    assert_matches s1h1.err 'route to site "s2h1": relayed by the CRM.*tried [0-9.]+:[0-9]+: '
    assert cmp s1h1.out s3h1.out
    # Load can only make the link seem slower than its 20 ms and 50 Mbit/s.
    # shellcheck disable=SC2016 # awk's fields
    assert awk '/round trip/ && ($6 < 20 || $8 > 55 || $8 <= 0) { exit 1 }' s1h1.out
}

test_grid_check_tries_each_host_once_and_runs_no_program() {
    use_bed lab 2 2 0 1000
    CRM=10.1.0.1 TOTAL=2000
    serve s1h1 vmi_crm
    no_route_out s2h2
    start_subjob s1h1 -host s1h1:500,s1h2:500 -grid-check touch ran
    start_subjob s2h1 -host s2h1:500,s2h2:500 -grid-check
    expect_subjobs 0
    assert_matches s1h1.out 'Mbit/s, ([12] of 3 links )?through the gateways'
    assert_contains s2h1.out 'routes are good; sites: 2, hosts: 4'
    assert_not test -e ran
    assert_not test -e ~/.local/state/vmi/profile.db
}

test_gateways_are_found_among_misleading_addresses() {
    use_bed lab 2 2 2 1000
    local traffic host
    traffic=$(mpi_program link/traffic)
    for host in s1h1 s1h2 s2h1 s2h2; do
        local site=${host:1:1} number=${host:3}
        on $host "ip link add docker0 type veth peer vpn0 && ip link set docker0 up &&
            ip link set vpn0 up && ip addr add 172.17.0.1/16 dev docker0 &&
            ip addr flush dev eth0 && ip addr add 10.14.$site.$number/16 dev eth0 &&
            ip addr add 10.$site.0.$number/24 dev eth0 && ip route add default via 10.$site.0.254 &&
            ip addr add 10.13.$site.$number/32 dev vpn0"
    done
    sed 's/^10.* \(s.h.\)$/127.0.1.1 \1/' /etc/hosts >hosts
    cat hosts >/etc/hosts
    CRM=10.1.0.1 TOTAL=4
    serve s1h1 vmi_crm
    for site in 1 2; do
        start_subjob s${site}h1 -v -grid-route gateway -port-range 5000:5009 \
            -gateway-address s${site}h1:6000 -host s${site}h1,s${site}h2 "$traffic" once
    done
    expect_subjobs 0
    assert_matches s1h1.err 'route to site "s2h1": "s.h1" dials'
}

test_sites_with_only_ipv6_connect() {
    use_bed lab 1 3 0 1000
    local traffic host
    traffic=$(mpi_program link/traffic)
    for host in 1 2 3; do
        on s1h$host "ip addr flush dev eth0 && ip addr add fd00::$host/64 dev eth0 nodad" ||
            skip "there is no IPv6"
    done
    CRM="'[fd00::3]:7000'" TOTAL=2
    serve s1h3 vmi_crm -listen "'[::]:7000'"
    start_subjob s1h1 -np 1 -grid-root -grid-route gateway "$traffic" once
    start_subjob s1h2 -np 1 -grid-route gateway "$traffic" once
    expect_subjobs 0
    assert_contains s1h1.out 'traffic ok'
}

test_iface_and_port_range_bind_every_listener() {
    use_bed lab 2 2 0 1000
    local traffic site
    traffic=$(mpi_program link/traffic)
    CRM=10.2.0.254 TOTAL=4
    serve s2 vmi_crm
    on s1h1 ip addr add 172.17.0.1/16 dev eth0
    for site in 1 2; do
        start_subjob s${site}h1 -host s${site}h1,s${site}h2 -iface 10.$site.0.0/24 \
            -port-range 5100:5102 "$traffic" until-stop
    done
    wait_until test -e running
    { on s1h1 ss -Hltn && on s1h2 ss -Hltn; } | awk '{ print $4 }' | sort >listeners
    assert_equal \
        '10.1.0.1:5100 10.1.0.1:5101 10.1.0.1:5102 10.1.0.2:5100 10.1.0.2:5102 127.0.0.1:5102 127.0.0.1:5102' \
        "$(paste -sd' ' listeners)"
    touch stop
    expect_subjobs 0
}

test_forwarded_port_may_be_the_last_of_the_range() {
    use_bed lab 2 1 0 1000
    local site
    CRM=10.2.0.254 TOTAL=2
    serve s2 vmi_crm
    for site in 1 2; do
        start_subjob s${site}h1 -port-range 5100:5102 -gateway-address 10.$site.0.1:5102 \
            "$(mpi_program link/traffic)" once
    done
    expect_subjobs 0
}

test_grid_check_names_a_host_that_cannot_be_reached_and_what_was_tried() {
    use_bed lab 2 2 2 1000
    local site
    CRM=10.1.0.1 TOTAL=2
    serve s1h1 vmi_crm
    for site in 1 2; do
        firewall s${site}h2 'chain closed { type filter hook input priority 0;
            iif eth0 ct state new reject; }'
        start_subjob s${site}h1 -link-timeout 3 -host s${site}h2 -grid-check
    done
    expect_subjobs 1
    assert_matches s1h1.err 'host s[12]h2: no trunk to host s[12]h2 at site s[12]h1'
    assert_matches s1h1.err "gateway cannot reach the host \(10\.[12]\.0\.2:[0-9]+: "
}

test_wan_rate_caps_all_that_a_gateway_sends() {
    use_bed netns
    assert_succeeds grid_job 2,2 -grid-route gateway -wan-rate 40 "$(mpi_program grid/transfer)" 4
    assert test "$(cut -d' ' -f1 stdout)" -le 44
}

# narrow_job MPIRUN_OPTION...
narrow_job() {
    local site
    for site in 1 2; do
        start_subjob s${site}h1 -np 4 "$@" "$(mpi_program link/traffic)" once
    done
    expect_subjobs 0
    assert grep -q 'traffic ok' s1h1.out s2h1.out
}

test_sites_get_past_a_tunnel_that_drops_large_packets() {
    long_only
    use_bed lab 3 1 5 1000
    local site
    CRM=10.3.0.1 TOTAL=8
    time_limit 120
    for site in 1 2 3; do
        drop_large_packets s$site 1400 s${site}h1
    done
    serve s3h1 vmi_crm
    narrow_job
    dial_out_only 1
    narrow_job -grid-route gateway
    dial_out_only 2
    narrow_job
}
