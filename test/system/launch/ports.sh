# shellcheck shell=bash
# MPI_Comm_connect and MPI_Comm_accept, between jobs that were started apart.
# shellcheck disable=SC2016 # a port's name holds dollar signs

# start_server CALLERS LAUNCHER...: it accepts once the file "open" exists.
start_server() {
    ports=$(mpi_program launch/ports)
    "${@:2}" "$ports" serve "$1" >served 2>server.err &
    server=$!
    wait_until test -e port
}

assert_server_succeeds() {
    wait_for_exit "$server"
    assert_empty server.err
    assert_status 0
}

test_one_port_serves_jobs_in_turn() {
    use_bed netns
    touch open
    start_server 3 mpirun -np 2
    assert_succeeds mpirun -np 3 -eagerlen 0 "$ports" call leave
    assert_count stdout '^called 5$' 3
    assert_succeeds "$ports" call leave
    assert_equal 'called 3' "$(<stdout)"
    assert_succeeds grid_job 1,1 "$ports" call stay
    assert_count stdout '^called 4$' 2
    assert_server_succeeds
    assert_count served '^served [345]$' 6
}

test_jobs_on_different_hosts_meet() {
    use_bed lab 1 3 0 1000
    touch open
    start_server 1 on s1h1 mpirun -rsh "$LAB/on" -host s1h1,s1h2
    assert_succeeds on s1h3 mpirun -np 2 "$ports" call leave
    assert_count stdout '^called 4$' 2
    assert_server_succeeds
}

test_caller_that_gave_up_is_passed_over_and_a_dead_port_is_an_error() {
    use_bed netns
    start_server 1 mpirun -np 1
    assert_succeeds mpirun -np 2 "$ports" call leave 1
    assert_count stdout '^no connection: MPI_ERR_PORT$' 2
    touch open
    assert_succeeds mpirun -np 1 "$ports" call leave
    assert_equal 'called 2' "$(<stdout)"
    assert_server_succeeds
    assert_succeeds mpirun -np 1 "$ports" call leave 1
    assert_equal 'no connection: MPI_ERR_PORT' "$(<stdout)"
    echo 'tag#0$connentry#0102$' >port
    assert_succeeds mpirun -np 1 "$ports" call leave
    assert_equal 'no connection: MPI_ERR_PORT' "$(<stdout)"
}

test_name_of_a_closed_port_admits_nobody() {
    use_bed netns
    touch open
    ports=$(mpi_program launch/ports)
    mpirun -np 1 -vvvv "$ports" serve 1 again >served 2>server.err &
    wait_until test -e port
    mv port still-open
    cp closed port
    assert_succeeds mpirun -np 1 "$ports" call leave 2
    assert_equal 'no connection: MPI_ERR_PORT' "$(<stdout)"
    assert_lacks server.err 'connected to peer'
    mv still-open port
    assert_succeeds mpirun -np 1 "$ports" call leave
    assert_equal 'called 2' "$(<stdout)"
    assert_contains server.err 'connected to peer'
}

says_that_it_is_connecting() {
    kill -QUIT "$1"
    grep -q 'meeting the processes of another job' caller.err
}

test_caller_that_is_killed_while_it_waits_does_not_end_the_server() {
    use_bed netns
    start_server 1 mpirun -np 1 -vvv -link-timeout 5
    mpirun -np 1 -v "$ports" call leave 2>caller.err &
    wait_for_line caller.err 'running .*vmieyes' # by then it handles signals
    wait_until says_that_it_is_connecting $!
    kill -KILL $!
    touch open
    assert_succeeds mpirun -np 1 "$ports" call leave
    assert_equal 'called 2' "$(<stdout)"
    wait_for_exit "$server"
    assert_status 0
    assert_lacks server.err 'no link'
}

test_death_of_another_job_ends_this_one_only_while_they_are_connected() {
    use_bed netns
    touch open
    start_server 2 mpirun -np 1 -vvv
    mpirun -np 1 "$ports" call crash-later &
    wait_for_line served disconnected
    touch crash
    wait_for_exit $!
    assert_status 137
    assert_lacks server.err 'no link'
    run mpirun -np 1 "$ports" call crash
    assert_equal 'called 2' "$(<stdout)"
    wait_for_exit "$server"
    assert_status 1
    assert_contains server.err 'no link to a process of another job'
}
