# shellcheck shell=bash
# Broken links, and the death of sites and of the CRM.
# shellcheck source=test/lib/networks.sh
source "$TEST_TOP/test/lib/networks.sh"

# Two sites exchange checked messages until the file "stop" exists. The CRM is at a third.
start_traffic() {
    local traffic
    traffic=$(mpi_program link/traffic)
    CRM=10.3.0.1 TOTAL=2
    serve s3h1 vmi_crm -state state
    start_subjob s1h1 -np 1 -grid-root "$@" "$traffic" until-stop
    start_subjob s2h1 -np 1 "$@" "$traffic" until-stop
    wait_until test -e running
}

stop_traffic() {
    touch stop
    expect_subjobs 0
    assert_contains s1h1.out 'traffic ok'
}

only_the_crm_joins_the_sites() {
    dial_out_only 1
    dial_out_only 2
}

reopenings() { grep -c 'the channel to site .* broke' s1h1.err || true; }
has_reopened() { (($(reopenings) > $1)); }

# Answers every packet between the sites with a reset, until the control channel has broken.
reset_connections() {
    local before
    before=$(reopenings)
    on s1 nft -f - <<<'table ip fault { chain resets { type filter hook forward priority -1;
        meta l4proto tcp reject with tcp reset; }; }'
    wait_until has_reopened "$before"
    on s1 nft delete table ip fault
}

# The job is moving when much has crossed since the call.
wait_for_progress() {
    local target=$(($(<"$LAB/bytes") + 3000000))
    wait_until eval "((\$(<$LAB/bytes) > $target))"
}

silence_link() {
    local before
    before=$(reopenings)
    toggle_wan
    wait_until has_reopened "$before"
    toggle_wan
}

# Changes a byte of the sites' TLS records, keeping TCP's checksum right, until the channel breaks.
damage_records() {
    local before
    before=$(reopenings)
    on s1 nft -f - <<<'table ip fault { chain damage { type filter hook forward priority -1;
        meta l4proto tcp @ih,0,24 0x170303 @ih,64,16 set 0x5555; }; }'
    wait_until has_reopened "$before"
    on s1 nft delete table ip fault
}

survive_faults() {
    local round rounds=1
    ! is_long || { rounds=20 && time_limit 600; }
    start_traffic -vv -link-timeout 15 "$@"
    for ((round = 0; round < rounds; round++)); do
        reset_connections
        wait_for_progress
        damage_records
        wait_for_progress
        silence_link
        wait_for_progress
    done
    stop_traffic
}

test_job_relayed_by_the_crm_survives_resets_damage_and_silence() {
    use_bed lab 3 1 2 1000
    only_the_crm_joins_the_sites
    survive_faults
}

test_job_through_its_gateways_survives_resets_damage_and_silence() {
    use_bed lab 3 1 2 1000
    dial_out_only 1
    survive_faults -grid-route gateway
}

test_silence_past_the_link_timeout_ends_every_site() {
    use_bed lab 3 1 2 1000
    CRM=10.3.0.1 TOTAL=2
    serve s3h1 vmi_crm
    start_subjob s1h1 -v -np 1 -link-timeout 2 sleep 600
    start_subjob s2h1 -v -np 1 -link-timeout 2 sleep 600
    wait_for_line s1h1.err 'route to'
    wait_for_line s2h1.err 'route to'
    toggle_wan
    expect_subjobs 1
    assert_contains s1h1.err 'lost site "s2h1": nothing was heard from it within -link-timeout'
    assert_contains s2h1.err 'lost site "s1h1"'
}

test_relayed_rank_may_compute_for_longer_than_the_link_timeout() {
    use_bed netns
    assert_succeeds grid_job 1,1 -grid-route gateway -link-timeout 1 \
        "$(mpi_program link/traffic)" with-pause 5
    assert_contains stdout 'traffic ok'
}

test_killed_subjob_behind_the_relay_is_named_long_before_the_link_timeout() {
    use_bed lab 3 1 2 1000
    only_the_crm_joins_the_sites
    start_traffic -link-timeout 600
    kill -KILL "${SUBJOB[s2h1]}"
    expect_subjobs 1 s1h1
    assert_contains s1h1.err 'lost site "s2h1": its mpirun has gone'
}

test_job_finishes_and_resumes_without_the_crm() {
    use_bed lab 3 1 2 1000
    start_traffic -vv -grid-route gateway
    kill -KILL "$SERVICE_PID"
    reset_connections
    wait_for_progress
    stop_traffic
}

test_job_aborts_everywhere_without_the_crm() {
    use_bed lab 3 1 2 1000
    start_traffic
    kill -KILL "$SERVICE_PID"
    kill -SEGV "$(processes_named traffic | head -n 1)"
    expect_subjobs 139
    assert_matches s1h1.err 'rank [01]'
    assert_matches s2h1.err 'rank [01]'
}

test_job_outlives_a_restart_of_the_crm_that_relays_it() {
    use_bed lab 3 1 2 1000
    only_the_crm_joins_the_sites
    start_traffic
    kill -KILL "$SERVICE_PID"
    wait_for_exit "$SERVICE_PID"
    serve s3h1 vmi_crm -state state
    wait_for_progress
    stop_traffic
    assert_succeeds on s3h1 vmi_crm_query -grid-crm localhost -jobs
    assert_count stdout '^job .* finished ' 1
    assert_contains stdout 'the CRM was restarted'
}

test_sites_end_when_the_crm_that_relays_them_stays_away() {
    long_only
    use_bed lab 3 1 2 1000
    only_the_crm_joins_the_sites
    start_traffic -link-timeout 4
    kill -KILL "$SERVICE_PID"
    expect_subjobs 1
    assert_matches s1h1.err 'The CRM was the relay between them|no trunk to host'
}

test_host_that_stops_is_named_at_every_site() {
    use_bed lab 2 2 2 1000
    local traffic pid
    traffic=$(mpi_program link/traffic)
    CRM=10.1.0.1 TOTAL=2
    serve s1h1 vmi_crm
    start_subjob s1h1 -link-timeout 4 -np 1 "$traffic" after-go
    start_subjob s2h1 -link-timeout 4 -host s2h2 "$traffic" after-go
    wait_until test -e ready
    for pid in $(processes_named vmieyes traffic); do
        [[ $(nsenter -t "$pid" --uts hostname) != s2h2 ]] || kill -STOP "$pid"
    done
    expect_subjobs 1
    assert_matches s1h1.err 'site "s2h1".*s2h2.*silent'
    assert_matches s2h1.err 's2h2.*silent'
}
