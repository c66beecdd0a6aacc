# shellcheck shell=bash
# Where the time went, for programs that are built to lose it in one way each.
# shellcheck source=test/lib/networks.sh
source "$TEST_TOP/test/lib/networks.sh"

# assert_profile JQ_CONDITION: of the last job.
assert_profile() {
    vmicollect -j last -format json >profile.json
    jq -e "$1" profile.json >/dev/null || fail "not $1 in: $(jq -c 'del(.traffic, .sites, .ranks)' profile.json)"
}

# assert_verdict CAUSE LEAST MOST: with a gain between these parts of the run. Leaves the text in stdout.
assert_verdict() {
    assert_profile "([.ranks[].seconds] | max) as \$run | .findings[0] |
        .cause == \"$1\" and .gain_seconds >= $2 * \$run and .gain_seconds <= $3 * \$run"
    assert_succeeds vmicollect -j last -format text
}

# in_lab RANKS_AT_EACH MPIRUN_ARGUMENT...
in_lab() {
    require_command jq
    CRM=s1h1 TOTAL=$(($1 * 2))
    [[ ${SERVICE_PID:-} ]] || serve s1h1 vmi_crm
    start_subjob s1h1 -np "$1" -grid-root "${@:2}"
    start_subjob s2h1 -np "$1" "${@:2}"
    expect_subjobs 0
}

test_waits_are_charged_to_their_call_and_site() {
    require_command jq
    assert_succeeds grid_job 2,1 "$(mpi_program profile/calls)"
    vmicollect -j last -format json | jq -r '.sites as $sites | .waits[] |
        select(.rank == 0 and .seconds > 0.03 or .rank == 0 and .call == "MPI_Test") |
        "\(.call) \(if .site then $sites[.site].name else "any" end)"' >waits
    local call
    for call in Wait Waitall Waitany Waitsome Test Ssend Win_unlock; do
        assert_matches waits "^MPI_$call site2$"
    done
    assert_matches waits '^MPI_Recv site1$'
    assert_matches waits '^MPI_Probe any$'
    assert_lacks waits '^an MPI call'
    # Up to a few milliseconds have not been looked at yet.
    assert_profile '(.ranks[0].counters.wait_nanoseconds / 1e9 -
        ([.waits[] | select(.rank == 0) | .seconds] | add)) | . > -1e-6 and . < 0.01'
}

test_site_four_times_slower_is_named_with_the_ranks_for_each() {
    require_command jq
    assert_succeeds grid_job 4,4 "$(mpi_program profile/causes)" slow-site 4
    assert_verdict slow-site 0.4 0.62
    assert_matches stdout '^verdict: +Site "site2" is slow'
    assert_matches stdout '(3\.[0-9]|4\.0) times as long as those of "site1"'
    assert_matches stdout '7 ranks at "site1" \(now 4\)'
    assert_matches stdout '1 rank at "site2" \(now 4\)'
    assert_succeeds vmicollect -j last -o report.html
    assert_matches report.html 'Verdict:</span> Site &#34;site2&#34; is slow'
}

test_site_whose_ranks_take_turns_is_named_too() {
    require_command jq
    assert_succeeds grid_job 4,4 "$(mpi_program profile/causes)" crowded-site 4
    assert_verdict slow-site 0.3 0.62
    assert_matches stdout '^verdict: +Site "site2" is slow'
    assert_contains stdout 'they may share cores'
    assert_matches stdout '[67] ranks at "site1"'
}

test_slow_rank_is_not_taken_for_a_slow_site() {
    require_command jq
    assert_succeeds grid_job 4,4 "$(mpi_program profile/causes)" slow-rank 3
    assert_verdict slow-rank 0.45 0.67
    assert_matches stdout '^verdict: +Rank 6 is slow'
    assert_lacks stdout 'Site .* is slow'
}

test_latency_is_named_with_its_round_trips_and_calls() {
    use_bed lab 2 1 20 1000
    in_lab 4 "$(mpi_program profile/causes)" latency 80
    assert_verdict latency 0.5 1
    assert_matches stdout 'about [3-9][0-9] round trips of 4[0-9.]+ ms: 100% in MPI_Allreduce'
    assert_profile '.links | length == 2 and all(.round_trip_seconds >= 0.04 and .resumes == 0)'
}

test_bandwidth_is_named_with_the_rate() {
    use_bed lab 2 1 2 80
    in_lab 4 "$(mpi_program profile/causes)" bandwidth 10
    assert_verdict bandwidth 0.5 1
    assert_matches stdout 'why: +20\.[0-9] MiB went from'
    assert_profile '.links | all(.bytes_per_second | . > 5e6 and . < 12e6)'
}

test_placement_is_named_and_its_remedy_works() {
    use_bed lab 2 1 20 1000
    local program
    program=$(mpi_program profile/causes)
    in_lab 4 "$program" placement 60
    assert_verdict placement 0.5 1
    assert_matches stdout 'change: .* -allocator-uri mincut\.$'
    in_lab 4 -allocator-uri mincut "$program" placement 60
    # shellcheck disable=SC2016 # jq's own variable
    assert_profile '.ranks as $ranks | all(.findings[]; .cause != "placement") and
        all(.traffic[]; $ranks[.sender].site == $ranks[.receiver].site or .origin == "collective")'
}

test_turns_are_not_blamed_on_the_links() {
    use_bed lab 2 1 2 1000
    in_lab 3 "$(mpi_program profile/causes)" each-other 1
    assert_verdict each-other 0.5 0.85
    assert_matches stdout '100% in MPI_Barrier'
}

test_program_without_a_cause_is_mostly_computing() {
    use_bed lab 2 1 20 1000
    in_lab 4 "$(mpi_program profile/causes)" computing 2
    assert_verdict computing 0 0.2
    assert_lacks stdout '^also:'
}

test_verdicts_hold_at_64_ranks_a_site() {
    long_only
    use_bed lab 2 1 100 20
    time_limit 300
    local program cause
    program=$(mpi_program profile/causes)
    for cause in slow-site:20 slow-rank:20 latency:40 bandwidth:8 placement:40 computing:8; do
        in_lab 64 "$program" "${cause%:*}" "${cause#*:}"
        assert_verdict "${cause%:*}" 0 1
    done
}
