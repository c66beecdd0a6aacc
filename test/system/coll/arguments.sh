# shellcheck shell=bash
# Collectives, operations and topologies take all that MPI allows, and refuse the rest by name.

# is_right PROGRAM LAUNCHER...
is_right() {
    time_limit 180
    assert_succeeds "${@:2}" "$(mpi_program "coll/$1")"
    assert_matches stdout '^ok$'
}

test_a_users_operation_gets_its_whole_vector_on_one_host() {
    is_right whole_vector mpirun -np 2
    is_right whole_vector mpirun -np 4
}

test_a_users_operation_gets_its_whole_vector_between_sites() {
    is_right whole_vector grid_job 2,1,2
}

test_a_users_operation_gets_its_whole_vector_from_mpichs_algorithms() {
    is_right whole_vector mpirun -np 3 -coll flat
}

test_a_users_operation_gets_a_whole_vector_of_many_megabytes() {
    long_only
    time_limit 600
    assert_succeeds mpirun -np 4 "$(mpi_program coll/whole_vector)" 4000000
    assert_succeeds grid_job 2,1,1 "$(mpi_program coll/whole_vector)" 4000000
}

test_predefined_operations_give_the_right_value_or_an_error() {
    is_right operations mpirun -np 3
}

test_predefined_arithmetic_uses_vector_instructions() {
    grep -qw avx2 /proc/cpuinfo || skip "this processor has no AVX2"
    require_command addr2line
    assert_succeeds mpirun -np 2 "$(mpi_program coll/arithmetic)"
    local library offset
    while read -r library offset; do
        addr2line -f -e "$library" "$offset"
    done <stdout >functions
    assert_count functions '^(avx2|avx512|wide)_' 20
}

test_empty_shared_and_wrong_buffers_are_understood() {
    is_right corners mpirun -np 4
    is_right corners grid_job 2,2
    assert_succeeds mpirun -np 4 -coll flat "$(mpi_program coll/corners)" flat
}

test_repeated_neighbours_get_the_right_blocks() {
    local ranks
    for ranks in 1 2 4; do
        is_right neighbours mpirun -np $ranks
    done
    is_right neighbours grid_job 1,2
}

test_topologies_may_be_empty_or_huge_but_not_wrong() {
    is_right topologies mpirun -np 4
}

test_each_of_30000_communicators_runs_collectives() {
    time_limit 300
    assert_succeeds mpirun -np 2 "$(mpi_program coll/many_communicators)" 30000
}

test_reductions_may_have_more_than_int_max_elements() {
    long_only
    time_limit 600
    assert_succeeds mpirun -np 2 "$(mpi_program coll/large_counts)" operation
    assert_succeeds mpirun -np 2 -coll flat "$(mpi_program coll/large_counts)" scatter
}

test_a_communicator_outlasts_its_tags() {
    long_only
    time_limit 900
    assert_succeeds mpirun -np 2 "$(mpi_program coll/tags_come_round)"
}
