# shellcheck shell=bash
# A job that does not end well leaves its profile so far.

# assert_partial RANKS [VMICOLLECT_OPTION...]: with all that those ranks sent.
assert_partial() {
    require_command jq
    assert_succeeds vmicollect -j last -format json "${@:2}"
    assert_equal "true $1 $(($1 * 10000))" "$(jq -r '"\(.job.partial) \(.job.recorded) \(
        [.traffic[] | select(.origin == "application") | .bytes] | add)"' stdout)"
}

test_killed_rank_is_in_the_profile() {
    assert_fails mpirun -np 4 -stats "$(mpi_program profile/endings)" kill
    assert_contains stderr 'stats: partial recorded=4'
    assert_partial 4
    assert_equal '137 0' "$(jq -r '"\(.job.exit_code) \(.job.reported)"' stdout)"
    assert_succeeds vmicollect -list
    assert_matches stdout 'endings kill +# partial$'
    assert_succeeds vmicollect -format csv
    assert_matches stdout '"kill",1$'
    assert_succeeds vmicollect -format html
    assert_contains stdout '<b>Partial.</b>'
}

test_job_that_times_out_says_where_it_waited() {
    assert_fails mpirun -np 4 -timeout 3 "$(mpi_program profile/endings)" hang
    assert_partial 4
    assert_succeeds vmicollect -format text
    assert_matches stdout '^partial: '
    assert_matches stdout 'why: .* waited: [0-9]+% in MPI_Recv'
}

test_cancelled_job_is_partial_even_if_it_ends_in_order() {
    mpirun -np 4 "$(mpi_program profile/endings)" obey >out &
    wait_for_line out ready
    kill $!
    wait_for_exit $!
    assert_partial 4
    assert_equal 4 "$(jq .job.reported stdout)"
}

# site NAME MPIRUN_ARGUMENT...: half of a job of 4, with a store of its own.
site() {
    VMI_PROFILE_DB=$1.db exec mpirun -np 2 -site "$1" -grid-procs 4 -grid-crm "$CRM" -key "$KEY" \
        "${@:2}" >"$1.out" 2>"$1.err"
}

# start_sites ENDING [OPTION_OF_EAST...]
start_sites() {
    local program
    program=$(mpi_program profile/endings)
    [[ ${CRM:-} ]] || start_crm
    KEY=$1
    site west "$program" "$1" &
    WEST=$!
    site east -grid-root "${@:2}" "$program" "$1" &
    EAST=$!
}

expect_whole_job_at_both() {
    wait_for_exit "$EAST"
    assert_status "$1"
    wait_for_exit "$WEST"
    assert_status "$1"
    assert_partial 4 -db east.db
    assert_partial 4 -db west.db
    assert_equal 2 "$(jq '.links | length' stdout)"
}

test_each_site_stores_the_whole_of_a_grid_job_that_fails() {
    start_sites abort
    expect_whole_job_at_both 3
    start_sites kill
    expect_whole_job_at_both 137
}

test_each_site_stores_the_whole_of_a_grid_job_that_is_ended() {
    start_sites hang
    wait_for_line east.out ready
    kill "$WEST"
    expect_whole_job_at_both 143
    rm east.db west.db
    start_sites wait -timeout 4
    expect_whole_job_at_both 124
}

test_front_stores_the_whole_of_a_job_that_fails() {
    use_bed netns
    printf '%s\n' '-site a -np 2' '-site b -np 2' >sites
    assert_fails mpirun -grid sites "$(mpi_program profile/endings)" kill
    assert_partial 4
}

test_site_that_loses_another_stores_its_own_part() {
    start_sites hang
    wait_for_line east.out ready
    kill -KILL "$WEST"
    wait_for_exit "$EAST"
    assert_partial 2 -db east.db
    assert_succeeds vmicollect -db east.db -format text
    assert_contains stdout 'It lacks 2 of the 4 ranks'
}

test_mincut_uses_a_partial_profile_only_by_its_id() {
    require_command jq
    local program id
    program=$(mpi_program profile/endings)
    assert_fails mpirun -np 4 "$program" kill
    id=$(vmicollect -format json | jq .job.id)
    assert_fails mincut -j last
    assert_contains stderr 'partial profile is used only if -j gives its id'
    assert_succeeds mincut -j "$id"
    assert_contains stderr 'warning: the profile is partial'
    assert_contains stdout 'site 0: 0 2'

    # The same command, so that only its being partial keeps the allocator from it.
    assert_fails grid_job 2,2 -allocator-uri mincut "$program" kill
    assert_equal site1,site1,site2,site2 "$(sites_of_ranks)"
    assert_fails grid_job 2,2 -allocator-uri mincut:jobid=last "$program" finish
    assert_succeeds grid_job 2,2 -allocator-uri "mincut:jobid=$id" "$program" finish
    assert_equal site1,site2,site1,site2 "$(sites_of_ranks)"
}

sites_of_ranks() { vmicollect -j last -format json | jq -r '[.sites[.ranks[].site].name] | join(",")'; }
