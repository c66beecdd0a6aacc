# shellcheck shell=bash
# A file that only rank 0's site has behaves as one that all sites share.
# shellcheck source=test/lib/sites_apart.sh
source "$TEST_TOP/test/lib/sites_apart.sh"

# holds SIZES PROGRAM ARGUMENT...
holds() {
    assert_succeeds grid_job_apart "$1" "$(mpi_program "io/$2")" "${@:3}"
    assert_count stdout '^ok$' 1
    assert_equal '' "$(find site*/ -name '.?*')"
    assert_equal '' "$(find site2 -type f)"
}

# holds_at_scale SIZES PROGRAM CASE
holds_at_scale() {
    long_only
    time_limit 900
    holds "$@"
}

test_random_views_give_the_right_file() {
    local rounds=100
    if is_long; then
        rounds=3000
        time_limit 900
    fi
    holds 2,2,1 random_views 4 "$rounds"
}

test_a_session_forwards_without_mpi_init() { holds 2,1 session; }
test_a_view_may_join_subarrays_by_index() { holds 2,2 views indexed_subarrays; }
test_every_call_converts_to_external32() { holds 1,2 views external32; }
test_every_call_takes_absolute_addresses() { holds 1,1 views absolute_addresses; }
test_every_call_takes_an_empty_view() { holds 1,2 views empty_views; }
test_nonblocking_collectives_end_in_any_order() { holds 1,2 views many_collectives_at_once; }

test_odd_file_names_work() { holds 1,1 errors odd_names; }
test_a_full_disk_fails_every_write() { holds 2,2 errors full_disk; }
test_an_unreadable_file_fails_every_read() { holds 1,2 errors unreadable_file; }
test_every_call_respects_the_access_mode() { holds 1,1 errors wrong_mode; }
test_a_bad_argument_calls_the_handler_once() { holds 1,1 errors bad_arguments; }

test_requests_are_served_while_the_other_ranks_compute() { holds 2,1 forwarded while_others_compute; }
test_nonblocking_writes_go_on_while_all_ranks_compute() { holds 1,1 forwarded in_the_background; }
test_atomic_mode_never_mixes_writes() { holds 2,3 forwarded atomic_mode; }
test_a_file_may_be_used_inside_finalize() { holds 1,2 forwarded inside_finalize; }
test_sieving_writes_keep_each_others_data() { holds 2,3 forwarded interleaved_writes; }
test_collective_writes_are_joined_before_they_cross() { holds 1,3 forwarding_costs gathers_first; }
test_what_a_site_reads_together_crosses_once() { holds 1,3 forwarding_costs reads_once; }
test_collective_access_spans_many_stripes() { holds 2,3 forwarded many_stripes; }
test_the_shared_pointer_gives_each_place_once() { holds 2,2,1 forwarded shared_pointer; }
test_sizes_and_far_offsets_agree_at_all_sites() { holds 1,2 forwarded sizes; }
test_only_a_forwarded_file_starts_threads() { holds 1,2 forwarding_costs threads_and_descriptors; }
test_each_rank_may_serve_a_file_at_once() { holds 2,2 forwarded every_rank_serves; }
test_romios_hints_do_no_harm() { holds 2,2 forwarded hints; }

test_it_works_with_a_progress_thread_at_every_rank() {
    VMI_PROGRESS=thread holds 2,2 forwarded while_others_compute
}

test_a_spawned_job_forwards_to_its_parent() {
    use_bed netns
    mkdir site2
    assert_succeeds mpirun -np 2 "$(mpi_program io/forwarded)" with_another_job
    assert_count stdout '^ok$' 2
    assert_equal '' "$(find site2 -type f)"
}

test_a_name_means_the_file_of_rank_0() {
    holds 2,1 forwarded names
    assert_count stderr 'rank 0 opens data.0, and rank 2 a file of another name' 1
}

test_64_ranks_a_site_write_atomically() { holds_at_scale 64,64 forwarded atomic_mode; }
test_64_ranks_a_site_interleave_their_writes() { holds_at_scale 64,64 forwarded interleaved_writes; }
test_64_ranks_a_site_span_many_stripes() { holds_at_scale 64,64 forwarded many_stripes; }
test_64_ranks_a_site_share_a_pointer() { holds_at_scale 64,64 forwarded shared_pointer; }
test_64_ranks_cannot_flood_the_servers_memory() { holds_at_scale 1,64 forwarding_costs flood; }

test_a_write_with_holes_keeps_what_others_put_there() {
    long_only
    time_limit 900
    holds 1,1 views writes_into_a_hole
}

# Takes 2 GiB of memory, and as much of disk.
test_one_call_forwards_over_2_gib() {
    long_only
    time_limit 900
    holds 1,2 forwarded huge
}

test_parallel_hdf5_writes_and_reads_one_file() {
    local conda
    conda=$(fetch_software solvers)
    assert_succeeds grid_job_apart 2,2 -preload "$conda/bin/python" \
        "$TEST_TOP/test/programs/compatibility/hdf5_file.py" 2000
    assert_equal '4 datasets on 4 ranks' "$(<stdout)"
    assert_equal '' "$(find site2 -type f)"
}
