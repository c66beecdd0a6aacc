# shellcheck shell=bash
# Sessions beside MPI_Init and MPI_Finalize.

holds_on_one_host_and_at_two_sites() {
    local program
    program=$(mpi_program netmod/session_model -pthread)
    assert_succeeds mpirun -np 2 "$program" "$1"
    assert_count stdout '^ok$' 1
    assert_empty stderr
    assert_succeeds grid_job 1,2 "$program" "$1"
    assert_count stdout '^ok$' 1
    assert_empty stderr
}

test_a_session_gets_the_threads_that_it_asks_for() { holds_on_one_host_and_at_two_sites threads; }
test_a_session_s_errors_reach_its_handler() { holds_on_one_host_and_at_two_sites errors; }
test_a_session_outlives_finalize() { holds_on_one_host_and_at_two_sites inside; }

test_a_script_can_run_one_program_after_another() {
    # shellcheck disable=SC2016 # the ranks' shells expand it
    assert_succeeds mpirun -np 4 sh -c 'for turn in 1 2 3 4 5; do "$0" || exit; done' \
        "$(mpi_program launch/where)"
    assert_count stdout '^rank [0-3] of 4 ' 20
}

test_a_session_can_start_after_finalize() { holds_on_one_host_and_at_two_sites after; }
