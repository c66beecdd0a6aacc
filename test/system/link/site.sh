# shellcheck shell=bash
# Links between the hosts of one site, among addresses that mislead.
# shellcheck source=test/lib/networks.sh
source "$TEST_TOP/test/lib/networks.sh"

on_both_hosts() {
    on s1h1 "$@"
    on s1h2 "$@"
}

# cluster_job OPTION... MODE: runs the traffic program, with two ranks on each host.
cluster_job() {
    on s1h1 "cd '$PWD' && exec mpirun -rsh $LAB/on -host s1h1:2,s1h2:2 ${*:1:$#-1}" \
        "$(mpi_program link/traffic)" "${!#}"
}

test_verbose_names_the_device_of_each_class_and_why() {
    use_bed lab 1 2 0 1000
    [[ ! -e /dev/infiniband ]] || skip "this machine has an RDMA adapter"
    assert_succeeds cluster_job -v once
    assert_count stderr 'links inside a host use shm' 1
    assert_count stderr 'links between hosts use tcp.*; verbs: .+; ucx: .+' 1
    assert_fails cluster_job -specfile mst once
    assert_matches stderr 'specfile mst names no device that works between hosts on s1h.; verbs: '
}

test_route_is_found_among_misleading_addresses() {
    use_bed lab 1 2 0 1000
    local host
    on_both_hosts 'ip link add docker0 type bridge && ip addr add 172.17.0.1/16 dev docker0 &&
        ip link set docker0 up'
    for host in 1 2; do
        # Neither answers, and both come before the address that does.
        on "s1h$host" "ip addr flush dev eth0 && ip addr add 192.168.7.$host/24 dev eth0 &&
            ip addr add 192.168.8.$host/24 dev eth0 && ip addr add 10.1.0.$host/24 dev eth0 &&
            nft 'add table ip vpn; add chain ip vpn in { type filter hook input priority 0; };
                add rule ip vpn in iif eth0 ip daddr 192.168.0.0/16 drop'"
    done
    assert_succeeds cluster_job -vvvv -specfile tcp once
    assert_contains stdout 'traffic ok'
    assert_matches stderr 'connected to peer .*, 10\.1\.0\.'
}

test_hosts_with_only_ipv6_connect() {
    use_bed lab 1 2 0 1000
    local host
    for host in 1 2; do
        on "s1h$host" "ip -4 addr flush dev eth0 && ip addr add fd00::$host/64 dev eth0 nodad" ||
            skip "this kernel has no IPv6"
    done
    assert_succeeds cluster_job -vvvv -specfile tcp once
    assert_matches stderr 'connected to peer .*\[fd00::'
}

test_iface_and_port_range_bind_the_ranks() {
    use_bed lab 1 2 0 1000
    on s1h1 ip addr add 10.9.9.1/24 dev eth0
    on s1h2 ip addr add 10.9.9.2/24 dev eth0
    cluster_job -specfile tcp -iface 10.9.9.0/24 -port-range 42000:42009 after-go >job.out &
    local job=$!
    wait_until test -e ready
    on_both_hosts ss -Hltnp | awk '/"traffic"/ { print $4 }' >listeners
    touch go
    wait_for_exit $job
    assert_contains job.out 'traffic ok'
    assert_count listeners . 4
    assert_count listeners '^10\.9\.9\.[12]:4200.$' 4
}

test_missing_route_names_the_pair_and_what_was_tried() {
    use_bed lab 1 2 0 1000
    cluster_job -specfile tcp -link-timeout 3 after-go 2>job.err &
    local job=$!
    wait_until test -e ready
    on_both_hosts "nft 'add table inet wall;
        add chain inet wall in { type filter hook input priority 0; };
        add rule inet wall in iif eth0 tcp flags syn / syn,ack reject with tcp reset'"
    touch go
    wait_for_exit $job
    assert_not test "$status" = 0
    assert_matches job.err \
        'no link from rank . to rank . on s1h.: there was no route.*Tried 10\.1\.0\..:[0-9]+ \(Connection refused\)'
}

# break_links VERDICT OPTION...: treats so the links of a running job, which must then fail.
break_links() {
    cluster_job -specfile tcp "${@:2}" until-stop 2>job.err &
    local job=$! ports
    wait_until test -e running
    ports=$(on_both_hosts ss -Hltnp | awk '/"traffic"/ { sub(/.*:/, "", $4); print $4 }' | paste -sd,)
    firewall s1h2 "chain wall { type filter hook input priority 0;
        iif eth0 tcp dport { $ports } $1; iif eth0 tcp sport { $ports } $1; }"
    wait_for_exit $job
    assert_not test "$status" = 0
}

test_reset_inside_a_site_ends_the_job_and_says_so() {
    use_bed lab 1 2 0 1000
    break_links 'reject with tcp reset'
    assert_matches job.err 'no link from rank . to rank . on s1h.: the connection broke'
}

test_silence_inside_a_site_ends_the_job_and_says_so() {
    use_bed lab 1 2 0 1000
    break_links drop -link-timeout 3
    assert_matches job.err 'no link from rank . to rank . on s1h.: it was out of reach.*fell silent'
}

test_ranks_get_past_a_switch_that_drops_large_packets() {
    use_bed lab 1 2 0 1000
    drop_large_packets s1h2 1500 s1h1
    drop_large_packets s1h1 1500 s1h2
    assert_succeeds cluster_job -vv -specfile tcp -link-timeout 20 once
    assert_contains stdout 'traffic ok'
    assert_matches stderr 'drops TCP segments of 89.. bytes; trying 1440'
}

test_path_that_begins_to_drop_large_packets_is_named() {
    long_only
    use_bed lab 1 2 0 1000
    on_both_hosts ip link set eth0 gso_max_segs 1
    cluster_job -specfile tcp -link-timeout 3 until-stop 2>job.err &
    wait_until test -e running
    drop_large_packets s1h2 8000
    wait_for_exit $!
    assert_matches job.err "no link from rank .*Check the path's MTU"
}
