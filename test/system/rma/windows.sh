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

test_fences_and_locks_keep_their_promises() {
    time_limit 400
    passes_everywhere 4 rma/synchronisation
    passes_quietly grid_job 1,3,2 "$(mpi_program rma/synchronisation)" threads
}

test_fences_and_locks_keep_their_promises_with_a_progress_thread() {
    long_only
    time_limit 400
    passes_quietly grid_job 2,2 -progress thread "$(mpi_program rma/synchronisation)"
}

test_fences_and_locks_keep_their_promises_at_64_ranks_a_site() {
    long_only
    time_limit 900
    passes_quietly grid_job 64,64 "$(mpi_program rma/synchronisation)"
}
