# shellcheck shell=bash
# Collectives that wait, and collectives that advance while the application computes.

test_a_waiting_rank_idles_and_takes_messages_on_one_host() {
    assert_succeeds mpirun -np 9 "$(mpi_program coll/waiting)"
    assert_count stdout ': idle ' 8
}

test_a_waiting_rank_idles_and_takes_messages_across_sites() {
    assert_succeeds grid_job 1,8 "$(mpi_program coll/waiting)"
    assert_count stdout ': idle ' 8
}

test_the_progress_thread_idles_too() {
    assert_succeeds grid_job 5,4 -progress thread "$(mpi_program coll/waiting)"
    assert_count stdout ': idle ' 8
}

test_the_progress_thread_works_for_an_absent_rank() {
    assert_succeeds mpirun -np 3 -progress thread "$(mpi_program coll/background)"
    rm done-*
    assert_succeeds grid_job 2,2 -progress thread "$(mpi_program coll/background)"
}

test_the_progress_thread_exists_only_on_request() {
    assert_succeeds mpirun -np 2 "$(mpi_program coll/threads)"
    assert_lacks stdout '^thread vmi progress$'
    assert_succeeds mpirun -np 2 -progress thread "$(mpi_program coll/threads)"
    assert_count stdout '^thread vmi progress$' 2
}
