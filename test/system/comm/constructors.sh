# shellcheck shell=bash
# Communicators and groups, made in every way.
# shellcheck source=test/lib/cases.sh
source "$TEST_TOP/test/lib/cases.sh"

test_constructors_take_intercommunicators_and_empty_groups() {
    passes_everywhere 4 comm/constructors
}

test_constructors_work_with_threads() {
    passes_quietly mpirun -np 4 "$(mpi_program comm/constructors)" threads
}

test_groups_that_share_no_host_have_no_shared_communicator() {
    use_bed lab 1 2 0 1000
    passes_quietly on s1h1 mpirun -rsh "$LAB/on" -np 4 -host s1h1:2,s1h2:2 \
        "$(mpi_program comm/constructors)" intercommunicators_are_split_by_host \
        every_type_of_split_ends
}

test_a_session_makes_a_communicator_of_any_group_first() {
    local group
    for group in empty self half; do
        passes_everywhere 4 comm/without_world $group
    done
}

test_communicators_span_a_job_and_its_children() {
    use_bed netns
    passes_quietly mpirun -np 2 "$(mpi_program comm/spawned)"
}

test_bad_ports_sockets_and_programs_are_errors() {
    use_bed netns
    assert_succeeds mpirun -np 2 "$(mpi_program comm/ports)"
    assert_count stdout '^ok$' 1
}

test_groups_may_lie_anywhere_among_the_sites() {
    time_limit 300
    local program
    program=$(mpi_program comm/between_sites)
    passes_everywhere 4 comm/between_sites
    passes_quietly grid_job 3,1,2 -eagerlen 0 -wan-eagerlen 0 "$program" threads
}

test_groups_may_lie_anywhere_among_64_ranks_a_site() {
    long_only
    time_limit 900
    passes_quietly grid_job 64,64 "$(mpi_program comm/between_sites)"
}
