# shellcheck shell=bash
# Every kind of request in every Wait and Test call.
# shellcheck source=test/lib/cases.sh
source "$TEST_TOP/test/lib/cases.sh"

test_persistent_and_partitioned_requests_complete_in_every_call() {
    passes_everywhere 2 requests/persistent
}

test_persistent_collectives_of_mpich_complete_in_every_call() {
    passes_quietly mpirun -np 2 -coll flat "$(mpi_program requests/persistent)" collectives
}

test_ordinary_and_generalized_requests_complete_in_every_call() {
    passes_everywhere 2 requests/completion
}

test_requests_complete_with_threads() {
    local program
    for program in completion persistent buffered; do
        passes_quietly mpirun -np 2 "$(mpi_program requests/$program)" threads
    done
}

test_delete_functions_may_use_mpi_while_requests_hold_their_objects() {
    passes_quietly mpirun -np 2 "$(mpi_program requests/destructors)"
    passes_quietly grid_job 2,2 "$(mpi_program requests/destructors)" threads
}
