# shellcheck shell=bash
# Processes of other jobs come, go and fail.

calls=(recv any probe send issend sendrecv ibarrier allreduce dup merge split create intercomm)

# outlive_clients RANKS SERVER_LAUNCHER CLIENT_LAUNCHER: a launcher's words are split at spaces.
# shellcheck disable=SC2086
outlive_clients() {
    local program server
    program=$(mpi_program launch/lost_clients)
    $2 -np "$1" "$program" serve "${calls[@]}" >served 2>server.err &
    server=$!
    for _ in "${calls[@]}"; do
        run $3 -np "$1" "$program" call dies
        assert_status 137
    done
    assert_succeeds $3 -np "$1" "$program" call lives
    wait_for_exit "$server"
    assert_empty server.err
    assert_status 0
    assert_count served ': aborted$' $((${#calls[@]} * $1))
    assert_count served "^served $1\$" "$1"
    rm port
}

test_server_gets_an_error_for_a_killed_client_and_serves_the_next() {
    time_limit 180
    use_bed netns
    outlive_clients 1 mpirun mpirun
    outlive_clients 5 mpirun mpirun
    outlive_clients 3 'mpirun -specfile tcp-only' mpirun
}

test_server_outlives_clients_on_another_host() {
    use_bed lab 1 2 0 1000
    calls=(any send allreduce)
    outlive_clients 2 'on s1h1 mpirun -link-timeout 2' 'on s1h2 mpirun'
}

test_server_of_64_ranks_outlives_its_clients() {
    long_only
    time_limit 900
    use_bed netns
    outlive_clients 64 mpirun mpirun
}

test_spawned_child_on_the_same_host_gets_shared_memory() {
    use_bed netns
    local dynamic
    dynamic=$(mpi_program launch/dynamic)
    assert_succeeds mpirun -v -np 1 "$dynamic" spawn "$dynamic"
    assert_contains stderr 'shm to a process of another job, blocking sends: eager up to 16384 bytes'
    assert_lacks stderr 'tcp to'
}

test_children_may_leave_and_come_back_at_any_time() {
    long_only
    use_bed netns
    local program how specfile
    program=$(mpi_program launch/early_guests)
    for specfile in auto tcp-only; do
        assert_succeeds mpirun -specfile $specfile -np 1 "$program" polls
        for how in backlog reconnects idup; do
            assert_succeeds mpirun -specfile $specfile -link-timeout 1 -np 2 "$program" $how
            assert_equal ok "$(<stdout)"
        done
    done
    assert_succeeds mpirun -timeout 60 -np 2 "$program" merge
    assert_succeeds grid_job 1,1 -timeout 60 "$program" merge
    assert_equal ok "$(<stdout)"
}

test_spawns_in_a_row_leave_the_parent_and_the_launcher_flat() {
    use_bed netns
    time_limit 900
    local count=600 most_bytes=2048 name bytes descriptors
    ! is_long || count=2000 most_bytes=512
    assert_succeeds mpirun -np 1 "$(mpi_program launch/many_spawns)" $count
    assert_count stdout . 3
    while read -r name bytes descriptors; do
        # One daemon may have taken over from another.
        ((bytes < most_bytes && descriptors <= 2)) ||
            fail "$name grew by $bytes bytes a spawn, and by $descriptors descriptors"
    done <stdout
}
