# shellcheck shell=bash
# shellcheck disable=SC2016 # the ranks' shells expand these
# mpirun's part in a job of several sites.

test_two_sites_run_one_job_in_any_order_of_ranks() {
    local allocator
    for allocator in default random; do
        assert_succeeds grid_job 3,4 -specfile xsite-myrinet-tcp -allocator-uri "$allocator" \
            "$(mpi_program launch/where)"
        assert_count site1.out '^rank [0-6] of 7 on .* with 3,' 3
        assert_count site2.out '^rank [0-6] of 7 on .* with 4,' 4
        assert_equal '0 1 2 3 4 5 6' "$(cut -d' ' -f2 stdout | sort | paste -sd' ')"
    done
}

test_rank_0_reads_the_input_of_its_own_site() {
    assert_succeeds grid_job 1,2 sh -c 'echo "$PMI_RANK read $(wc -c)"' <<<data
    assert_equal '0 read 5' "$(<site1.out)"
    assert_count site2.out '^[12] read 0$' 2
}

# assert_both_sites_fail SIZES HOW STATUS MESSAGE
assert_both_sites_fail() {
    run grid_job "$1" "$(mpi_program launch/misbehave)" 2 "$2"
    assert_status "$3"
    assert_matches site1.err "rank 2 on host .* $4"
    assert_matches site2.err "rank 2 on host .* $4"
    assert none_running misbehave vmieyes
}

test_failure_of_a_rank_is_named_at_every_site() {
    assert_both_sites_fail 2,2 crash 139 SIGSEGV
    assert_both_sites_fail 2,2 abort 7 'aborted the job'
    assert_both_sites_fail 2,2 no-finalize 1 'without calling MPI_Finalize'
    assert_both_sites_fail 2,2 no-init 1 'without calling MPI_Init'
    assert_both_sites_fail 2,1 no-init 1 'without calling MPI_Init'
}

test_every_site_ends_within_5_s_of_a_crash() {
    grid_job 2,2 "$(mpi_program launch/misbehave)" 1 pause >stdout 2>stderr &
    wait_until grep -qs 'last words' site1.out site2.out
    kill -SEGV "$(processes_named misbehave | head -n 1)"
    wait_for_exit $! 5
    assert_status 139
}

test_timeout_tells_what_the_ranks_of_every_site_wait_for() {
    local seconds
    for seconds in 3 15; do # a busy machine may need the second to reach the receive
        run grid_job 2,1 -timeout "$seconds" "$(mpi_program launch/misbehave)" 1 pause
        assert_status 124
        (($(grep -c 'tag 42' stderr) < 2)) || break
    done
    assert_matches site1.err '^\[0\] .*42'
    assert_matches site2.err '^\[2\] .*42'
}

# end_one_site SIGNAL
end_one_site() {
    rm -f site1.out
    start_crm
    grid_job 1,1 "$(mpi_program launch/misbehave)" 0 pause >stdout 2>stderr &
    wait_for_line site1.out 'last words'
    kill "-$1" "$(processes_named mpirun | tail -n 1)"
    wait_for_exit $! 10
    wait_until -t 5 none_running misbehave vmieyes
}

test_signal_at_one_site_ends_all() {
    end_one_site TERM
    assert_status 143
}

test_killed_mpirun_ends_the_other_site() {
    end_one_site KILL
    assert test "$status" -ne 0
}
