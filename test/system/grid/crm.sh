# shellcheck shell=bash
# vmi_crm, vmi_crm_query and mpirun's grid options, on one host.

subjob() { mpirun -np 1 -grid-procs 2 -grid-crm "$CRM" -key job "$@"; }
query() { vmi_crm_query -grid-crm "$CRM" "$@"; }
jobs_match() { query -jobs | grep -E "$1" >/dev/null; }

test_mpirun_waits_for_a_crm_that_is_still_starting() {
    use_bed netns
    local traffic first
    traffic=$(mpi_program link/traffic)
    CRM=localhost
    subjob -specfile xsite-myrinet-tcp "$traffic" once >first.out &
    first=$!
    vmi_crm 2>crm.log &
    assert_succeeds subjob -specfile xsite-myrinet-tcp "$traffic" once
    wait "$first"
    assert grep -q 'traffic ok' stdout first.out
    assert_contains crm.log 'Copy it to each site'
    assert_equal 600 "$(stat -c %a ~/.vmi/secret)"
}

test_absent_and_unknown_crm_each_give_one_message() {
    use_bed lab 1 1 0 1000
    start_crm
    CRM=localhost:9 assert_fails subjob true
    assert_count stderr . 1
    assert_matches stderr 'cannot reach the CRM at localhost:9 .*refused.*Is vmi_crm running'
    CRM=nosuchhost assert_fails subjob true
    assert_count stderr . 1
    assert_contains stderr 'cannot look up host "nosuchhost"'
}

test_subjob_that_may_wait_for_ever_waits_for_a_late_crm() {
    use_bed netns
    start_crm
    CRM=localhost:7777 subjob -job-sync-timeout 0 true 2>late.err &
    wait_for_line late.err 'cannot reach the CRM yet'
    vmi_crm 2>late.log &
    wait_for_line late.err 'waiting: job'
}

test_gateway_is_not_taken_for_a_crm() {
    use_bed netns
    assert_fails vmi_gateway
    assert_contains stderr 'there is no secret file'
    start_crm
    vmi_gateway 2>gateway.log &
    wait_for_line gateway.log listening
    CRM=localhost:7779 assert_fails subjob true
    assert_contains stderr 'the other end is "vmi_gateway", and not "vmi_crm"'
}

test_wrong_secret_gives_one_message() {
    use_bed netns
    start_crm
    (umask 077 && echo 0123456789abcdef0123 >wrong)
    assert_fails subjob -grid-secret wrong true
    assert_count stderr . 1
    assert_contains stderr 'does not accept our secret'
    assert_fails query -grid-secret wrong -jobs
    assert_contains stderr 'does not accept our secret'
}

test_secret_that_others_can_read_is_refused() {
    use_bed netns
    start_crm
    chmod 644 ~/.vmi/secret
    assert_fails subjob true
    assert_contains stderr "chmod 600 $HOME/.vmi/secret"
    assert_fails vmi_crm -listen 127.0.0.1:0
    assert_contains stderr 'chmod 600'
}

test_waiting_subjob_shows_who_has_joined_and_then_gives_up() {
    use_bed netns
    start_crm
    assert_fails subjob -site ncsa -job-sync-timeout 4 true
    assert_matches stderr 'waiting: job "job" has 1 of 2 ranks, with 1 missing; only site "ncsa"'
    assert_contains stderr 'raise -job-sync-timeout'
}

test_site_that_cannot_start_ends_those_that_wait_and_says_why() {
    use_bed lab 1 1 0 1000
    start_crm
    subjob -site east -job-sync-timeout 0 true 2>east.err &
    wait_until jobs_match waiting
    run subjob -site west ./absent
    assert_status 127
    assert_count stderr . 1
    wait_for_exit $!
    assert_status 1
    assert_matches east.err 'at site "west", host .*: cannot run ./absent: No such file'

    subjob -site west -rsh false -host far true 2>west.err &
    wait_for_line west.err 'cannot start'
    assert_fails subjob -site east -job-sync-timeout 0 true
    assert_contains stderr 'at site "west", cannot start vmieyes on host far'
}

test_site_that_comes_after_a_failure_is_told_and_the_job_can_still_form() {
    use_bed netns
    start_crm
    assert_fails subjob -site west ./absent
    subjob -site east true 2>east.err &
    wait_for_line east.err 'waiting: .*Earlier, at site "west", .*cannot run ./absent'
    assert_succeeds subjob -site west true
    wait $!
}

test_query_shows_waiting_running_and_finished_jobs_across_a_restart() {
    use_bed netns
    require_command jq
    local first second program=(sh -c 'until test -e go; do sleep 0.05; done' $'"\t\xff')
    start_crm -state state/of/crm
    subjob -site one "${program[@]}" &
    first=$!
    wait_until jobs_match '^job [0-9]+  job  waiting  ranks 1 of 2'
    kill -KILL "$CRM_PID"
    wait_for_exit "$CRM_PID"
    start_crm -state state/of/crm -listen "$CRM"
    wait_until jobs_match ' waiting '
    subjob -site two "${program[@]}" &
    second=$!
    wait_until jobs_match ' running  ranks 2 of 2  sites 2'
    touch go
    wait "$first"
    wait "$second"
    assert_succeeds query -jobs -json
    assert_equal '1 finished 0' "$(jq -r '"\(length) \(.[0].state) \(.[0].exit_code)"' stdout)"
    assert_equal 1 "$(jq -r '.[0].events[].text' stdout | grep -c 'rank 0 at site "one"')"
}

test_query_lists_the_allocators() {
    use_bed netns
    require_command jq
    start_crm
    assert_succeeds query -json
    assert_equal 'default random mincut' "$(jq -r 'map(.name) | join(" ")' stdout)"
    assert_succeeds query -jobs -json
    assert_equal 0 "$(jq length stdout)"
}

test_directory_of_secrets_keeps_users_apart() {
    use_bed netns
    (umask 077 && mkdir users && echo ann-0123456789abcdef >users/ann &&
        echo bob-0123456789abcdef >users/bob)
    start_crm -secret users
    assert_succeeds grid_job 1,1 -grid-secret users/ann true
    assert_succeeds query -grid-secret users/ann -jobs
    assert_count stdout '^job ' 1
    assert_succeeds query -grid-secret users/bob -jobs
    assert_count stdout '^job ' 0
}

test_state_of_another_version_or_kind_is_refused() {
    use_bed netns
    require_command sqlite3
    mkdir newer other
    sqlite3 newer/crm.db 'PRAGMA user_version = 2'
    assert_fails vmi_crm -state newer
    assert_contains stderr 'newer/crm.db: its schema is not version 1'
    sqlite3 other/crm.db 'CREATE TABLE t(x)'
    assert_fails vmi_crm -state other
    assert_contains stderr 'not the state of a CRM'
}

test_second_crm_on_a_port_says_so_and_sigterm_ends_the_first() {
    use_bed netns
    start_crm
    assert_fails vmi_crm -listen "$CRM"
    assert_contains stderr "cannot listen on $CRM: Address already in use"
    kill "$CRM_PID"
    wait_for_exit "$CRM_PID"
    assert_status 0
}

test_job_past_max_jobs_is_refused() {
    use_bed netns
    start_crm -max-jobs 1
    subjob true &
    wait_until jobs_match ' waiting '
    assert_fails subjob -key another true
    assert_contains stderr 'the CRM has reached its limit'
    run vmi_crm -max-jobs 0
    assert_status 2
}

test_subjobs_that_disagree_on_grid_procs_each_get_one_message() {
    use_bed netns
    start_crm
    subjob true 2>first.err &
    wait_until jobs_match ' waiting '
    assert_fails subjob -grid-procs 3 true
    assert_count stderr . 1
    assert_contains stderr 'disagree on -grid-procs: 2 and 3'
    wait_for_exit $!
    assert_status 1
    assert_contains first.err 'disagree on -grid-procs: 2 and 3'
}

test_systemd_units_start_the_installed_services() {
    use_bed netns
    local name command
    (umask 077 && mkdir secrets && echo 0123456789abcdef >secrets/ann)
    for name in vmi_crm vmi_gateway; do
        command=$(sed -n "s|/etc/vmi/||; s|%S/||; s/^ExecStart=//p" \
            "$TEST_PREFIX/lib/systemd/system/$name.service")
        $command 2>$name.log &
        wait_for_line $name.log listening
    done
    CRM=localhost assert_succeeds grid_job 1,1 -grid-secret secrets/ann -gateway localhost true
    assert test -s vmi_crm/crm.db
}
