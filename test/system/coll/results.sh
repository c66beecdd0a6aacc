# shellcheck shell=bash
# Collectives give the right results, wherever the ranks are.

# sweep SEED LAUNCHER...
sweep() {
    local batches=120
    if is_long; then batches=2000; fi
    time_limit $((batches * 2))
    assert_succeeds "${@:2}" "$(mpi_program coll/sweep)" "$1" $batches
    assert_matches stdout '^ok$'
}

test_random_calls_are_right_on_one_host() {
    local ranks
    for ranks in 1 2 3 5; do
        sweep $ranks mpirun -np $ranks
    done
}

test_many_small_calls_are_right_on_one_host() {
    time_limit 180
    assert_succeeds mpirun -np 2 "$(mpi_program coll/sweep)" 14 3000 4096
    assert_succeeds mpirun -np 11 "$(mpi_program coll/sweep)" 6 400 1024
}

test_datatypes_with_gaps_are_not_copied_whole() {
    assert_succeeds mpirun -np 4 -specfile tcp-only "$(mpi_program coll/gaps)"
    assert_succeeds mpirun -np 2 "$(mpi_program coll/gaps)"
}

test_random_calls_are_right_over_tcp() {
    sweep 7 mpirun -np 4 -specfile tcp-only
}

test_random_calls_are_right_at_two_sites() {
    sweep 8 grid_job 2,3
}

test_random_calls_are_right_at_three_unequal_sites() {
    sweep 9 grid_job 3,1,2
}

test_random_calls_are_right_with_mpichs_algorithms() {
    time_limit 300
    local program
    program=$(mpi_program coll/sweep)
    assert_succeeds mpirun -np 4 -coll flat "$program" 12 500 65536
    assert_succeeds grid_job 3,2 -coll flat "$program" 13 400 32768
    assert_succeeds mpirun -np 8 -coll flat "$program" 15 200 4096
}

test_random_calls_are_right_on_64_ranks() {
    long_only
    time_limit 900
    assert_succeeds grid_job 40,24 "$(mpi_program coll/sweep)" 16 100 1024
    assert_succeeds mpirun -np 64 -coll flat "$(mpi_program coll/sweep)" 17 100 1024
    assert_succeeds mpirun -np 64 "$(mpi_program coll/whole_vector)" 4000
    assert_succeeds mpirun -np 64 "$(mpi_program coll/neighbours)"
}

test_random_calls_are_right_with_a_progress_thread() {
    sweep 10 mpirun -np 3 -progress thread
    sweep 11 grid_job 2,2 -progress thread
}

test_segments_may_end_inside_a_record() {
    assert_succeeds grid_job 2,1 "$(mpi_program coll/records)"
}

test_lengths_that_disagree_are_reported() {
    assert_succeeds mpirun -np 4 "$(mpi_program coll/mismatch)"
    assert_count stdout 'failed at a rank that passed its data on' 1
    assert_contains stdout "rank 0 sent 12 bytes where this rank's arguments call for 8"
    assert_contains stdout 'another rank passed 12 bytes'
    assert_succeeds grid_job 2,2 "$(mpi_program coll/mismatch)"
}

test_threads_run_collectives_at_once() {
    assert_succeeds mpirun -np 3 "$(mpi_program coll/threads)"
    assert_succeeds grid_job 2,1 "$(mpi_program coll/threads)"
}

sums_agree() {
    assert_succeeds "$@" "$(mpi_program coll/same_bits)"
    assert_count stdout '^[0-9]+: [0-9a-f]{16}$' 4
    mv stdout first
    assert_succeeds "$@" "$(mpi_program coll/same_bits)"
    assert_equal "$(<first)" "$(<stdout)"
}

test_sums_have_the_same_bits_on_every_rank_and_run() {
    time_limit 180
    sums_agree mpirun -np 5
    # Either of the last two sites may join first, and the layout is the same.
    sums_agree grid_job 1,2,2
}

test_totals_over_2_gib_need_little_memory() {
    long_only
    time_limit 300
    assert_succeeds grid_job 1,2 "$(mpi_program coll/huge)" gather
    assert_succeeds mpirun -np 2 "$(mpi_program coll/huge)" reduce bcast
}

test_reductions_over_2_gib_need_little_memory_at_any_site() {
    long_only
    time_limit 600
    assert_succeeds grid_job 1,2 "$(mpi_program coll/huge)" reduce bcast allreduce
    assert_succeeds mpirun -np 2 "$(mpi_program coll/huge)" gather allreduce
}

test_ranks_learn_their_site() {
    assert_succeeds grid_job 2,3 "$(mpi_program coll/sites)"
    assert_count stdout ' is ' 4
    assert_contains stdout '0 is 1 of 2 at site1'
    assert_contains stdout '1 is 0 of 2 at site1'
    assert_contains stdout '2 is 1 of 2 at site2'
    assert_contains stdout '3 is 0 of 2 at site2'
    assert_succeeds mpirun -np 3 -site here "$(mpi_program coll/sites)"
    assert_contains stdout '0 is 1 of 2 at here'
}
