# shellcheck shell=bash
# Links between the ranks of one host.

test_sent_messages_leave_while_their_sender_computes() {
    local specfile
    for specfile in auto tcp-only; do
        rm -f got-*
        assert_succeeds mpirun -np 2 -specfile $specfile "$(mpi_program link/traffic)" overlap
        assert_contains stdout 'traffic ok'
    done
}

# Lists in the file "listeners" the addresses on which the ranks of a job listen.
list_listeners() {
    rm -f ready go
    mpirun -np 2 "$@" "$(mpi_program link/traffic)" after-go >job.out &
    local job=$!
    wait_until test -e ready
    ss -Hltnp | awk '/"traffic"/ { print $4 }' >listeners
    ss -Hltnp | awk '/"vmieyes"/ { print $4 }' >daemon-listeners
    touch go
    wait_for_exit $job
    assert_contains job.out 'traffic ok'
}

test_one_host_job_listens_only_for_tcp_and_only_on_loopback() {
    use_bed netns
    list_listeners
    assert_empty listeners
    # The second job finds the first one's connections still closing.
    for _ in 1 2; do
        list_listeners -specfile tcp-only -port-range 41000:41002
        assert_equal '127.0.0.1:41000 127.0.0.1:41001' "$(sort listeners | paste -sd' ')"
        assert_equal 127.0.0.1:41002 "$(<daemon-listeners)"
    done
}

test_jobs_that_start_together_share_a_port_range() {
    use_bed netns
    local jobs=() job
    for _ in {1..8}; do
        mpirun -np 1 -port-range 41000:41007 sh -c 'touch "up.$$"; until test -e go; do sleep 0.05; done' &
        jobs+=($!)
    done
    all_are_up() { (($(compgen -G 'up.*' | wc -l) == 8)); }
    wait_until all_are_up
    assert_fails mpirun -np 1 -port-range 41000:41007 true
    assert_contains stderr 'every port of -port-range 41000:41007 is in use'
    touch go
    for job in "${jobs[@]}"; do
        wait_for_exit "$job"
        assert_status 0
    done
}

test_too_narrow_port_range_is_named() {
    use_bed netns
    assert_fails mpirun -np 3 -specfile tcp-only -port-range 41000:41002 \
        "$(mpi_program link/traffic)" once
    assert_matches stderr '41000.*41002'
}

test_low_descriptor_limit_is_raised() {
    local program
    program=$(mpi_program link/traffic)
    assert_succeeds mpirun -np 16 -specfile tcp-only \
        bash -c "ulimit -Sn 28 && exec $program once"
    assert_contains stdout 'traffic ok'
}

test_fabric_specfiles_run_on_one_host() {
    assert_succeeds mpirun -np 2 -specfile mst "$(mpi_program link/traffic)" once
    assert_succeeds mpirun -v -np 2 -specfile myrinet "$(mpi_program link/traffic)" once
    assert_count stderr 'links inside a host use shm' 1
    assert_contains stderr 'no longer exist'
}

test_launcher_and_not_the_link_names_a_dead_peer() {
    mpirun -np 3 -specfile tcp-only "$(mpi_program link/traffic)" until-stop 2>job.err &
    local job=$!
    wait_until test -e running
    kill -KILL "$(processes_named traffic | tail -1)"
    wait_for_exit $job
    assert_status 137
    assert_lacks job.err 'no link'
}
