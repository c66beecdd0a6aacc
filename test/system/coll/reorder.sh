# shellcheck shell=bash
# -reorder, as the bytes of a halo exchange show it.

KINDS=(cart graph adjacent general)

# halos_over CLASS: of the last job's -stats, in whole halos of 64 KiB.
halos_over() { awk -F'bytes=' "/^stats: link $1 / { print int(\$2 / 65536); exit }" stderr; }

test_a_grid_of_2_by_4_sends_half_as_much_between_two_sites() {
    time_limit 120
    local kind program
    program=$(mpi_program coll/reorder)
    for kind in "${KINDS[@]}"; do
        assert_succeeds grid_job 4,4 -stats "$program" "$kind" 2 4 1
        assert_contains stdout 'moved 0'
        assert_equal 8 "$(halos_over wan)"
        assert_succeeds grid_job 4,4 -stats -reorder "$program" "$kind" 2 4 1
        assert_equal 4 "$(halos_over wan)"
    done
}

test_ranks_stay_if_the_call_forbids_a_move_or_none_would_gain() {
    time_limit 120
    local kind program
    program=$(mpi_program coll/reorder)
    for kind in "${KINDS[@]}"; do
        assert_succeeds grid_job 3,3 -reorder "$program" "$kind" 2 3 0
        assert_contains stdout 'moved 0'
        assert_succeeds grid_job 4,4 -reorder "$program" "$kind" 4 2 1
        assert_contains stdout 'moved 0'
    done
}

test_a_topology_may_leave_ranks_out_and_use_flat_collectives() {
    time_limit 120
    local kind
    for kind in "${KINDS[@]}"; do
        assert_succeeds grid_job 4,2,3 -reorder -coll flat "$(mpi_program coll/reorder)" "$kind" 2 4 1
        assert_matches stdout '^moved [1-9]'
    done
}

test_hosts_are_cut_apart_inside_a_site() {
    use_bed lab 1 2 0 1000
    assert_succeeds on s1h1 mpirun -rsh "$LAB/on" -np 8 -host s1h1:4,s1h2:4 -stats -reorder \
        "$(mpi_program coll/reorder)" cart 2 4 1
    assert_equal 4 "$(halos_over site)"
}

# disagree FIRST_SITE SECOND_SITE KIND: each site's value of -reorder.
disagree() {
    local site=(mpirun -np 4 -grid-procs 8 -grid-crm "$CRM" -key "$1$3") program
    program=$(mpi_program coll/reorder)
    VMI_REORDER=$2 "${site[@]}" -site second -vv "$program" "$3" 2 4 1 2>second.err &
    VMI_REORDER=$1 assert_succeeds "${site[@]}" -site first -grid-root "$program" "$3" 2 4 1
    wait $!
}

test_sites_that_disagree_do_as_rank_0_does() {
    time_limit 120
    start_crm
    local kind
    for kind in cart adjacent; do
        disagree on off $kind
        assert_matches stdout '^moved [1-9]'
        assert_contains second.err 'running with -reorder, as rank 0 does'
        disagree off on $kind
        assert_contains stdout 'moved 0'
    done
}

test_64_ranks_a_site_find_the_shortest_border() {
    long_only
    time_limit 900
    local kind
    for kind in "${KINDS[@]}"; do
        assert_succeeds grid_job 64,64 -stats -reorder "$(mpi_program coll/reorder)" "$kind" 4 32 1
        assert_equal 8 "$(halos_over wan)"
    done
}
