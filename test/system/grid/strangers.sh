# shellcheck shell=bash
# What the CRM and the gateways do with those that have no key, and what a relay can see.
# shellcheck source=test/lib/networks.sh
source "$TEST_TOP/test/lib/networks.sh"

test_relay_sees_application_bytes_only_with_tls_off() {
    use_bed lab 3 1 2 1000
    local transfer scope
    transfer=$(mpi_program grid/transfer)
    CRM=10.3.0.1 TOTAL=2
    serve s3h1 vmi_crm
    dial_out_only 1
    dial_out_only 2
    count_bytes s3h1 'meta l4proto tcp @th,800,64 0x5a5a5a5a5a5a5a5a'
    for scope in wan off; do
        assert_equal 0 "$(counted_bytes s3h1)"
        start_subjob s1h1 -np 1 -tls $scope "$transfer" 2
        start_subjob s2h1 -np 1 -tls $scope "$transfer" 2
        expect_subjobs 0
    done
    assert test "$(counted_bytes s3h1)" -gt 1000000
}

send_garbage() {
    local opening
    for opening in '' VMIrely1 $'\x16\x03\x01' 'GET / HTTP/1.0'; do
        { printf %s "$opening" && seq 1 9999 | gzip; } >"/dev/tcp/127.0.0.1/$1" || true
    done 2>/dev/null
}

test_garbage_does_not_disturb_a_job() {
    use_bed netns
    local traffic job pid port ports=0
    traffic=$(mpi_program link/traffic)
    start_crm
    grid_job 1,1 -grid-route gateway "$traffic" until-stop >job.out &
    job=$!
    wait_until test -e running
    for pid in $(processes_named vmi_crm mpirun); do
        for port in $(listening_ports "$pid"); do
            send_garbage "$port"
            ((++ports))
        done
    done
    assert_equal 3 $ports
    touch stop
    wait "$job"
    assert_contains job.out 'traffic ok'
    assert_succeeds vmi_crm_query -grid-crm "$CRM"
}

test_a_thousand_idle_and_slow_connections_do_not_keep_a_subjob_out() {
    use_bed netns
    local count descriptor openings=('' V $'\x16\x03')
    ulimit -Sn 2048 || skip "too few descriptors"
    (ulimit -n 256 && exec vmi_crm 2>crm.log) &
    wait_for_line crm.log listening
    for ((count = 0; count < 1000; count++)); do
        exec {descriptor}<>/dev/tcp/127.0.0.1/7777
        printf %s "${openings[count % 3]}" >&"$descriptor"
    done
    CRM=localhost assert_succeeds grid_job 1,1 -job-sync-timeout 8 true
}
