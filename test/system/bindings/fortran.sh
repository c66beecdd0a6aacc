# shellcheck shell=bash
# What mpif.h, the mpi module and mpi_f08 make of a program's arguments.

passes() {
    assert_succeeds "$@"
    assert_count stdout '^ok$' 1
}

passes_in_each_binding() {
    local binding
    time_limit 180
    for binding in mpif mpi mpi_f08; do
        passes mpirun -np "$2" "$(fortran_program "bindings/$1" $binding)"
    done
}

test_requests_count_from_one_and_undefined_stays_undefined() { passes_in_each_binding indices 1; }
test_strings_are_padded_and_never_overrun() { passes_in_each_binding strings 2; }
test_special_constants_and_arrays_reach_mpi_intact() { passes_in_each_binding arguments 3; }
test_callbacks_get_fortran_handles_and_values() { passes_in_each_binding callbacks 2; }
test_each_kind_of_number_has_its_datatype() { passes_in_each_binding kinds 2; }

test_every_kind_of_call_moves_the_cells_of_an_array_section() {
    local sections
    time_limit 180
    sections=$(fortran_program bindings/sections mpi_f08)
    passes mpirun -np 1 "$sections"
    passes mpirun -np 3 "$sections"
    passes mpirun -np 2 -coll flat "$sections"
    passes grid_job 2,1 "$sections" '' 10
}

test_array_sections_hold_over_many_shapes_and_ranks() {
    long_only
    time_limit 900
    passes mpirun -np 2 "$(fortran_program bindings/sections mpi_f08)" '' 2000
    passes mpirun -np 64 "$(fortran_program bindings/sections mpi_f08)" '' 8
}

test_array_sections_of_any_element_arrive_however_the_request_ends() {
    passes mpirun -np 2 "$(fortran_program bindings/section_corners mpi_f08)"
    passes grid_job 1,2 "$(fortran_program bindings/section_corners mpi_f08)"
}

test_count_beyond_an_array_section_ends_the_job_with_the_reason() {
    assert_fails mpirun -np 1 "$(fortran_program bindings/section_corners mpi_f08)" refused fatal
    assert_contains stderr 'array section with gaps, and the count and datatype reach outside it'
}
