# shellcheck shell=bash
# Ranks that wait: they leave the core alone, and can say what they wait for.

test_a_waiting_rank_leaves_its_core_on_shared_memory() {
    assert_succeeds mpirun -np 13 "$(mpi_program netmod/idle)"
    assert_count stdout ': idle ' 12
}

test_a_waiting_threaded_rank_leaves_its_core_on_tcp() {
    assert_succeeds mpirun -np 13 -specfile tcp-only "$(mpi_program netmod/idle)" threaded
    assert_count stdout ': idle ' 12
}

test_a_timeout_says_what_each_rank_waits_for() {
    assert_fails mpirun -np 3 -timeout 3 "$(mpi_program netmod/deadlock)"
    assert_contains stderr 'in MPI_Ssend'
    assert_contains stderr 'waits to send 4 bytes to world rank 1, with tag 7, on MPI_COMM_WORLD'
    assert_contains stderr 'waits to receive from rank 0, with tag 8, on MPI_COMM_WORLD'
    assert_contains stderr 'has not asked for 4 bytes that came from world rank 0, with tag 7'
    assert_contains stderr 'in MPI_Barrier'
}
