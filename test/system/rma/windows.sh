# shellcheck shell=bash
# The corners of one-sided communication.
# shellcheck source=test/lib/cases.sh
source "$TEST_TOP/test/lib/cases.sh"

test_windows_and_epochs_hold_or_fail_with_an_error() {
    passes_everywhere 4 rma/epochs
}

test_operations_are_right_on_every_flavour_of_window() {
    passes_everywhere 2 rma/operations
}

test_operations_are_right_on_tcp() {
    passes_quietly mpirun -np 2 -specfile tcp-only "$(mpi_program rma/operations)"
    passes_quietly mpirun -np 4 -specfile tcp-only "$(mpi_program rma/epochs)"
}

test_mixtures_of_operations_follow_a_model() {
    passes_everywhere 2 rma/mixtures
    passes_quietly mpirun -np 2 -specfile tcp-only "$(mpi_program rma/mixtures)"
}

test_mixtures_of_operations_follow_a_model_at_any_setting() {
    long_only
    time_limit 900
    local flags program
    program=$(mpi_program rma/mixtures)
    while read -ra flags; do
        passes_quietly mpirun "${flags[@]}" "$program" </dev/null
    done <<'SETTINGS'
-np 4 -eagerlen 0 -rdmachunk 4K
-np 4 -disable-single-copy
-np 4 -progress thread
-np 4 -specfile tcp-only
-np 4 -specfile tcp-only -progress thread
-np 4 -specfile tcp-only -tls all
-np 64
-np 64 -specfile tcp-only
SETTINGS
    passes_quietly grid_job 2,2 "$program" threads
    passes_quietly grid_job 2,2 -coll flat "$program"
}

test_an_access_beyond_a_window_at_another_host_ends_the_job() {
    local access
    for access in put get add swap before detached; do
        assert_fails mpirun -np 2 -specfile tcp-only "$(mpi_program rma/beyond)" "$access"
        assert_contains stderr 'rank 0 of a window reached outside the memory of rank 1'
    done
}

test_fences_and_locks_keep_their_promises_on_tcp() {
    passes_quietly mpirun -np 4 -specfile tcp-only "$(mpi_program rma/synchronisation)" threads
}

test_fences_and_locks_keep_their_promises() {
    time_limit 400
    passes_everywhere 4 rma/synchronisation
    passes_quietly grid_job 1,3,2 "$(mpi_program rma/synchronisation)" threads
}

test_fences_and_locks_keep_their_promises_at_64_ranks_on_one_host() {
    long_only
    time_limit 900
    local specfile
    for specfile in auto tcp-only; do
        passes_quietly mpirun -np 64 -specfile $specfile "$(mpi_program rma/synchronisation)"
    done
}

test_fences_and_locks_keep_their_promises_with_a_progress_thread() {
    long_only
    time_limit 400
    passes_quietly mpirun -np 4 -progress thread "$(mpi_program rma/synchronisation)" threads
    passes_quietly grid_job 2,2 -progress thread "$(mpi_program rma/synchronisation)"
}

test_fences_and_locks_keep_their_promises_at_64_ranks_a_site() {
    long_only
    time_limit 900
    passes_quietly grid_job 64,64 "$(mpi_program rma/synchronisation)"
}
