# shellcheck shell=bash
# Derived datatypes move the bytes that their type maps name.

corner_holds() {
    assert_succeeds mpirun -np 1 "$(mpi_program datatype/corners)" "$1"
    assert_count stdout '^ok$' 1
}

# random_types_hold SEED LAUNCHER...
random_types_hold() {
    local rounds=1500
    if is_long; then
        rounds=30000
        time_limit 900
    fi
    assert_succeeds "${@:2}" "$(mpi_program datatype/random_types)" "$1" "$rounds"
    assert_count stdout '^ok$' 1
}

test_random_types_follow_their_maps_within_a_rank() { random_types_hold 1 mpirun -np 1; }
test_random_types_follow_their_maps_on_one_host() { random_types_hold 2 mpirun -np 2; }
test_random_types_follow_their_maps_between_sites() { random_types_hold 3 grid_job 1,1; }

test_a_block_cyclic_array_has_the_right_cells() { corner_holds block_cyclic; }
test_only_members_with_natural_bounds_pad_a_struct() { corner_holds padding; }
test_overlapping_blocks_are_all_sent() { corner_holds sliding_windows; }
test_types_nest_a_hundred_deep() { corner_holds deep_nesting; }
test_an_empty_member_moves_no_data() { corner_holds empty_member; }
test_packing_takes_absolute_addresses() { corner_holds absolute_addresses; }
test_external32_has_the_standards_numbers() { corner_holds external_numbers; }
test_short_buffers_and_impossible_arrays_are_refused() { corner_holds bad_arguments; }
test_sizes_and_element_counts_pass_int_max() { corner_holds large_counts; }
test_a_stride_may_pass_int_max() { corner_holds long_stride; }

test_a_block_may_have_over_int_max_elements() {
    long_only
    time_limit 300
    corner_holds long_block
}
