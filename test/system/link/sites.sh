# shellcheck shell=bash
# Links between sites that are cut, reset and walled off while the sites' mpiruns stay in touch.

# start_sites OPTION... -- MODE...: runs the traffic program with two ranks at each of two sites.
start_sites() {
    local options=() program site
    while [[ $1 != -- ]]; do
        options+=("$1")
        shift
    done
    shift
    program=$(mpi_program link/traffic)
    on s1h1 'exec vmi_crm' &>crm.log &
    wait_until crm_listens
    SITE_PIDS=()
    for site in 1 2; do
        on "s${site}h1" "cd '$PWD' && exec mpirun -np 2 -site site$site -grid-procs 4" \
            "-grid-crm s1h1 -key links ${options[*]} $program $*" &>"site$site.log" &
        SITE_PIDS+=($!)
    done
}

crm_listens() { [[ $(on s1h1 ss -Hltn sport = 7777) ]]; }

# end_sites 0|failure: waits for both, and leaves their output in the file "log".
end_sites() {
    local pid statuses=()
    for pid in "${SITE_PIDS[@]}"; do
        wait_for_exit "$pid" 50
        statuses+=("$status")
    done
    cat site?.log | tee log
    if [[ $1 == 0 ]]; then
        assert_equal '0 0' "${statuses[*]}"
        assert_contains log 'traffic ok'
    else
        assert test "${statuses[0]}" != 0 -a "${statuses[1]}" != 0
    fi
}

# wall SITE VERDICT [MATCH]: has that site's router treat so the traffic of its ranks' listeners.
wall() {
    local ports
    ports=$(on "s$1h1" ss -Hltnp | awk '/"traffic"/ { sub(/.*:/, "", $4); print $4 }' | paste -sd,)
    on "s$1" "nft 'add table ip wall; add chain ip wall pass { type filter hook forward priority 0; };
        add rule ip wall pass ip daddr 10.$1.0.1 tcp dport { $ports } ${3:-} $2;
        add rule ip wall pass ip saddr 10.$1.0.1 tcp sport { $ports } ${3:-} $2'"
}

wall_both() {
    wall 1 "$@"
    wall 2 "$@"
}

remove_walls() {
    on s1 nft flush ruleset
    on s2 nft flush ruleset
}

has_logged() { (($(cat site?.log | grep -c "$1") >= $2)); }

test_links_resume_after_silence_and_after_resets() {
    use_bed lab 2 1 2 1000
    start_sites -vvvv -link-timeout 8 -grid-route direct -- until-stop
    wait_until test -e running
    wall_both drop
    wait_until has_logged 'lost a connection.*fell silent' 4
    remove_walls
    wait_until has_logged 'resumed the link' 8
    wall_both 'reject with tcp reset'
    wait_until has_logged 'lost a connection.*reset' 4
    remove_walls
    touch stop
    end_sites 0
}

test_relayed_links_resume_after_resets() {
    use_bed lab 2 1 2 1000
    start_sites -vvvv -grid-route gateway -- until-stop
    wait_until test -e running
    local ports
    ports=$(on s2h1 ss -Hltnp | awk '/"traffic"/ { sub(/.*:/, "", $4); print $4 }' | paste -sd,)
    ports+=,$(on s1h1 ss -Hltnp | awk '/"traffic"/ { sub(/.*:/, "", $4); print $4 }' | paste -sd,)
    local host
    for host in s1h1 s2h1; do
        on $host "nft 'add table ip wall; add chain ip wall in { type filter hook input priority 0; };
            add rule ip wall in tcp dport { $ports } reject with tcp reset'"
    done
    wait_until has_logged 'lost a connection' 8
    on s1h1 nft flush ruleset
    on s2h1 nft flush ruleset
    touch stop
    end_sites 0
    assert_matches log 'resumed the link'
    assert_lacks log 'connected to peer .*(accepted|10\.)'
}

test_link_that_stays_cut_ends_every_site_and_is_named() {
    use_bed lab 2 1 2 1000
    start_sites -link-timeout 4 -grid-route direct -- until-stop
    wait_until test -e running
    wall_both drop
    end_sites failure
    assert_matches log 'no link from rank . to rank . on s.h1 at site site.: it was out of reach for 4 s'
}

test_rank_that_computes_past_the_timeout_is_not_declared_dead() {
    use_bed lab 2 1 2 1000
    start_sites -link-timeout 3 -- with-pause 8
    end_sites 0
}

test_walled_ranks_reach_each_other_through_the_gateways() {
    use_bed lab 2 1 2 1000
    start_sites -vvvv -- after-go
    wait_until test -e ready
    wall_both drop
    touch go
    end_sites 0
    assert_matches log 'connected to peer .*through the gateways, TLS'
}

test_direct_route_is_preferred() {
    use_bed lab 2 1 2 1000
    start_sites -vvvv -- once
    end_sites 0
    assert_matches log 'connected to peer .*, 10\..*, TLS'
}
