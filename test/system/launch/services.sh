# shellcheck shell=bash
# MPI_Comm_spawn and the name service, which mpirun provides.

test_spawned_children_meet_their_parents() {
    use_bed netns
    local dynamic
    dynamic=$(mpi_program launch/dynamic)
    mkdir inner
    assert_succeeds mpirun -np 2 "$dynamic" spawn "$dynamic" wdir inner
    assert_count stdout '^parent counts 4$' 2
    assert_count stdout '^child with "two words" on .*/inner counts 4$' 2
    assert_succeeds mpirun -np 1 "$dynamic" spawn dynamic path "${dynamic%/*}"
    assert_count stdout 'counts 3$' 3
}

test_children_can_be_spawned_on_a_new_host() {
    use_bed lab 1 2 0 1000
    local dynamic
    dynamic=$(mpi_program launch/dynamic)
    assert_succeeds on s1h1 mpirun -np 1 -rsh "$LAB/on" "$dynamic" spawn "$dynamic" host s1h2
    assert_count stdout '^child .* on s1h2 .* counts 3$' 2
}

test_failed_spawn_is_an_error_that_the_parent_survives() {
    use_bed netns
    assert_succeeds mpirun -np 2 "$(mpi_program launch/dynamic)" spawn ./absent
    assert_count stdout 'parent could not spawn' 2
    assert_contains stderr 'cannot run ./absent'
}

test_child_that_is_no_mpi_program_does_not_hang_its_parent() {
    use_bed netns
    run mpirun -np 1 "$(mpi_program launch/dynamic)" spawn true
    assert_status 1
    assert_matches stderr 'of spawned job 1 .* exited without calling MPI_Init'
}

test_program_without_mpirun_can_spawn() {
    use_bed netns
    local dynamic
    dynamic=$(mpi_program launch/dynamic)
    mkdir inner
    assert_succeeds "$dynamic" spawn "$dynamic" wdir inner
    assert_count stdout '^parent counts 3$' 1
    assert_count stdout '^child with "two words" on .*/inner counts 3$' 2
    assert_empty stderr
    assert_succeeds "$dynamic" spawn dynamic path "${dynamic%/*}"
    assert_count stdout 'counts 3$' 3
    assert_succeeds "$dynamic" spawn ./absent
    assert_equal 'parent could not spawn' "$(<stdout)"
    assert_contains stderr 'cannot run ./absent'
}

test_program_without_mpirun_ends_if_its_children_cannot_reach_it() {
    use_bed netns
    local dynamic
    dynamic=$(mpi_program launch/dynamic)
    nft add table inet wall
    nft 'add chain inet wall in { type filter hook input priority 0; }'
    # The last port is for the children's PMIx server.
    nft add rule inet wall in tcp dport 5000-5008 reject with tcp reset
    export VMI_PORT_RANGE=5000:5009 MPIR_CVAR_CH4_COMM_CONNECT_TIMEOUT=2
    assert_fails "$dynamic" spawn "$dynamic"
    assert_contains stderr 'a job that this process spawned has failed'
}

test_ranks_of_two_sites_spawn_together() {
    use_bed netns
    local dynamic
    dynamic=$(mpi_program launch/dynamic)
    assert_succeeds grid_job 1,2 "$dynamic" spawn "$dynamic"
    assert_count stdout 'counts 5$' 5
}

assert_names_work() {
    assert_succeeds "$@" "$(mpi_program launch/dynamic)" names
    assert_equal "$(printf '%s\n' 'publish: yes' 'publish again: no' 'found: port 1' \
        'unpublish: yes' 'unpublish again: no' 'look up again: no' | sort)" "$(sort stdout)"
}

test_names_are_published_found_and_withdrawn() {
    assert_names_work mpirun -np 2
    assert_names_work env
    assert_names_work grid_job 1,1
}

test_sessions_can_follow_one_another() {
    assert_succeeds grid_job 1,2 "$(mpi_program launch/sessions)"
    assert_count stdout '^session [0-2] counts 3$' 9
    assert_empty stderr
}
