# shellcheck shell=bash
# Every way to read and write a file gives the right data, count and error.

# case_holds RANKS PROGRAM ARGUMENT...: RANKS is a number, or the sizes of sites.
case_holds() {
    local launcher=(mpirun -np "$1")
    [[ $1 != *,* ]] || launcher=(grid_job "$1")
    assert_succeeds "${launcher[@]}" "$(mpi_program "io/$2")" "${@:3}"
    assert_count stdout '^ok$' 1
}

# random_views_hold RANKS SEED
random_views_hold() {
    local rounds=150
    if is_long; then
        rounds=3000
        time_limit 900
    fi
    case_holds "$1" random_views "$2" "$rounds"
}

# large_case_holds RANKS CASE: takes 2 GiB of memory, and 4 GiB of disk.
large_case_holds() {
    long_only
    time_limit 900
    case_holds "$1" large "$2"
}

test_random_views_give_the_right_file_with_one_rank() { random_views_hold 1 1; }
test_random_views_give_the_right_file_on_one_host() { random_views_hold 3 2; }
test_random_views_give_the_right_file_between_sites() { random_views_hold 2,2 3; }

test_a_session_uses_files_without_mpi_init() { case_holds 2,1 session; }
test_a_view_may_join_subarrays_by_index() { case_holds 4 views indexed_subarrays; }
test_every_call_converts_to_external32() { case_holds 3 views external32; }
test_every_call_takes_absolute_addresses() { case_holds 2 views absolute_addresses; }
test_every_call_takes_an_empty_view() { case_holds 2 views empty_views; }
test_nonblocking_collectives_end_in_any_order() { case_holds 2,1 views many_collectives_at_once; }
test_the_collective_buffer_can_change_size() { case_holds 2 views buffer_size_changes; }
test_a_write_with_holes_keeps_what_others_put_there() { case_holds 2 views writes_into_a_hole; }

test_odd_file_names_work_on_one_host() { case_holds 2 errors odd_names; }
test_odd_file_names_work_between_sites() { case_holds 1,1 errors odd_names; }
test_a_full_disk_fails_every_write() { case_holds 3 errors full_disk; }
test_an_unreadable_file_fails_every_read() { case_holds 3 errors unreadable_file; }
test_every_call_respects_the_access_mode() { case_holds 2 errors wrong_mode; }
test_a_refused_view_leaves_the_old_one() { case_holds 2 errors refused_view; }
test_a_bad_argument_calls_the_handler_once() { case_holds 2 errors bad_arguments; }
test_a_shared_pointer_that_cannot_be_kept_is_an_error() { case_holds 3 errors no_shared_pointer; }

test_every_write_counts_past_4_gib() { case_holds 1 large counts_of_writes; }
test_every_call_moves_over_2_gib() { large_case_holds 1 every_way; }
test_a_view_moves_over_2_gib() { large_case_holds 1 through_views; }
test_an_aggregator_moves_over_4_gib() { large_case_holds 2 through_an_aggregator; }
test_a_view_of_very_many_blocks_takes_little_memory() { large_case_holds 1 through_single_bytes; }
