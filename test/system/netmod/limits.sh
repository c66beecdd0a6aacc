# shellcheck shell=bash
# Programs that hold much at once: unexpected messages, requests and communicators.

is_ok() {
    assert_succeeds "$@"
    assert_count stdout '^ok$' 1
}

test_ranks_that_send_a_million_messages_before_receiving_finish() {
    is_ok mpirun -np 2 "$(mpi_program netmod/head_on)" send 1000000
}

test_ranks_that_send_first_finish_on_every_path() {
    local program
    program=$(mpi_program netmod/head_on)
    is_ok mpirun -np 2 -specfile tcp-only "$program" wait 100000
    is_ok mpirun -np 3 "$program" send 4000 16384
    is_ok mpirun -np 2 "$program" test 50000
    is_ok mpirun -np 2 -progress thread "$program" send 100000
    is_ok mpirun -np 1 "$program" send 100000
    is_ok grid_job 1,1 "$program" send 100000
    is_ok grid_job 1,1 "$program" send 60 1000000
}

test_large_eager_messages_on_tcp_do_not_raise_a_receivers_budget() {
    is_ok mpirun -np 3 -specfile tcp-only "$(mpi_program netmod/out_of_turn)" 400 524288
    is_ok mpirun -np 3 -specfile tcp-only "$(mpi_program netmod/out_of_turn)" 3000 65536
}

test_64_ranks_a_site_that_send_first_finish() {
    long_only
    time_limit 300
    is_ok grid_job 64,64 "$(mpi_program netmod/head_on)" send 50000
}

test_a_timeout_names_the_limit_on_unexpected_messages() {
    assert_fails mpirun -np 2 -timeout 3 -unexpected-limit 12M \
        "$(mpi_program netmod/head_on)" send 200000
    assert_contains stderr 'in MPI_Send'
    assert_contains stderr 'has used up -unexpected-limit 12M'
}

test_a_rank_holds_two_million_requests() {
    time_limit 120
    is_ok mpirun -np 2 "$(mpi_program netmod/many_requests)" hold 2000000
}

test_a_request_past_the_limit_is_an_error() {
    time_limit 120
    is_ok mpirun -np 1 "$(mpi_program netmod/many_requests)" exhaust
}

test_a_job_holds_30000_communicators_and_past_the_limit_gets_an_error() {
    time_limit 120
    is_ok mpirun -np 2 "$(mpi_program netmod/many_communicators)" 30000 exhaust
}

test_a_grid_job_holds_many_communicators() {
    local count=3000
    ! is_long || count=30000
    time_limit 300
    is_ok grid_job 2,2 "$(mpi_program netmod/many_communicators)" "$count"
}
