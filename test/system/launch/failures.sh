# shellcheck shell=bash
# shellcheck disable=SC2016 # the ranks' shells expand these
# How a job ends when a rank fails, time runs out, or a signal comes.

# assert_failure HOW STATUS MESSAGE
assert_failure() {
    run mpirun -np 3 "$(mpi_program launch/misbehave)" 1 "$1"
    assert_status "$2"
    assert_matches stderr "^mpirun: rank 1 on host $(uname -n) $3"
    assert_count stderr '^mpirun: ' 1
    assert none_running misbehave vmieyes
}

test_crash_names_the_rank_host_and_signal_and_keeps_its_last_output() {
    assert_failure crash 139 'was killed by signal 11, SIGSEGV'
    assert_contains stdout 'last words'
}

test_abort_gives_its_code() {
    assert_failure abort 7 'aborted the job with code 7'
    assert_failure abort-self 1 'aborted the job with code 256'
}

test_early_exits_end_the_job() {
    assert_failure exit 5 'exited with code 5'
    assert_failure no-finalize 1 'exited without calling MPI_Finalize'
    assert_failure no-init 1 'exited without calling MPI_Init'
}

test_crash_inside_a_script_that_goes_on_ends_the_job() {
    run mpirun -np 2 sh -c '"$0" 1 crash; sleep 60' "$(mpi_program launch/misbehave)"
    assert_status 1
    assert_matches stderr 'rank 1 on host .* ended without calling MPI_Finalize'
}

test_failure_after_finalize_lets_the_others_finish() {
    mpirun -np 2 "$(mpi_program launch/misbehave)" 1 fail-late >stdout 2>stderr &
    wait_for_line stderr 'rank 1 .* exited with code 6'
    touch go
    wait_for_exit $!
    assert_status 6
    assert_contains stdout 'rank 0 finished'
}

test_ranks_that_ignore_sigterm_are_killed() {
    run mpirun sh -c 'trap "" TERM; touch ready; sleep 60' : \
        sh -c 'until [ -e ready ]; do sleep 0.02; done; exit 3'
    assert_status 3
    assert none_running sleep
}

test_rank_that_never_starts_mpi_is_named_after_the_sync_timeout() {
    run mpirun -np 2 -job-sync-timeout 3 "$(mpi_program launch/misbehave)" 1 late-init
    assert_status 1
    assert_matches stderr 'waited 3 s in MPI_Init for others: 1\.'
}

test_timeout_comes_from_the_environment_unless_a_flag_gives_one() {
    run env MPIEXEC_TIMEOUT=1 mpirun -np 1 sleep 60
    assert_status 124
    assert_contains stderr 'timed out after 1 s'
    assert_succeeds env MPIEXEC_TIMEOUT=1 mpirun -np 1 -timeout 0 sleep 1.3
}

start_stuck_job() {
    mpirun -np 3 "$@" "$(mpi_program launch/misbehave)" 1 pause >stdout 2>stderr &
    launcher=$!
    wait_for_line stdout 'last words'
}

test_timeout_tells_what_each_rank_waits_for() {
    local seconds
    for seconds in 2 15; do # a busy machine may need the second to reach the receive
        run mpirun -np 3 -timeout "$seconds" "$(mpi_program launch/misbehave)" 1 pause
        assert_status 124
        ! grep -qE '^\[0,2\] .*42' stderr || break
    done
    assert_matches stderr '^\[0,2\] .*42'
    assert_matches stderr '^\[1\] '
}

asks_and_hears_of_the_receive() {
    kill -QUIT "$launcher"
    grep -qE '^\[0,2\] .*42' stderr
}

test_sigquit_tells_what_each_rank_waits_for_and_the_job_goes_on() {
    start_stuck_job
    wait_until asks_and_hears_of_the_receive
    touch go
    wait_for_exit "$launcher"
    assert_status 0
}

# start_trapping_job TRAP [OPTION...]
start_trapping_job() {
    mpirun -np 2 "${@:2}" sh -c "$1"'; touch "ready$PMI_RANK"; while :; do sleep 0.05; done' \
        >stdout 2>stderr &
    launcher=$!
    wait_until test -e ready0 -a -e ready1
}

test_signals_reach_every_rank() {
    start_trapping_job 'trap "touch got$PMI_RANK" USR1; trap "echo saved; exit" TERM'
    kill -USR1 "$launcher"
    wait_until test -e got0 -a -e got1
    kill -TERM "$launcher"
    wait_for_exit "$launcher"
    assert_count stdout '^saved$' 2
}

test_interrupt_ends_the_job_with_one_message() {
    start_stuck_job
    kill -INT "$launcher"
    wait_for_exit "$launcher"
    assert_status 130
    assert_equal 'mpirun: the job was ended by SIGINT' "$(<stderr)"
}

test_ranks_that_ignore_a_signal_are_killed_after_their_grace() {
    start_trapping_job 'trap "" TERM' -grace 0
    kill -TERM "$launcher"
    wait_for_exit "$launcher"
    assert_status 143
    assert none_running sh vmieyes
}

count_stopped() {
    local process
    for process in $(processes_named mpirun misbehave); do
        cat "/proc/$process/status"
    done | grep -c '^State:.T'
}

has_stopped() { [[ $(count_stopped) == "$1" ]]; }

test_job_can_be_suspended_and_continued() {
    start_stuck_job
    kill -TSTP "$launcher"
    wait_until has_stopped 4
    kill -CONT "$launcher"
    touch go
    wait_for_exit "$launcher"
    assert_status 0
}

test_nothing_is_left_after_mpirun_is_killed() {
    use_bed netns
    mpirun -np 3 sh -c 'setsid sleep 60 & "$0" 1 pause; sleep 60' \
        "$(mpi_program launch/misbehave)" >stdout &
    wait_for_line stdout 'last words'
    kill -KILL $!
    wait_until -t 5 none_running misbehave vmieyes sleep sh
    assert_equal '' "$(find /dev/shm "$TMPDIR" -mindepth 1)"
}

test_ranks_end_when_their_daemon_is_killed() {
    mpirun -np 2 sh -c '"$0" 1 pause; true' "$(mpi_program launch/misbehave)" >stdout 2>stderr &
    wait_for_line stdout 'last words'
    kill -KILL "$(processes_named vmieyes)"
    wait_for_exit $!
    assert_status 1
    assert_matches stderr 'lost host .*SIGKILL'
    wait_until -t 5 none_running misbehave
}

test_one_host_job_listens_on_loopback_alone_and_shrugs_off_strangers() {
    use_bed lab 1 1 0 1000
    on s1h1 mpirun -np 2 "$(mpi_program launch/misbehave)" 1 pause >stdout 2>stderr &
    local launcher=$! port
    wait_for_line stdout 'last words'
    on s1h1 ss -Hltun | awk '{ print $5 }' >listeners
    assert_equal '' "$(grep -vE '^(127\.0\.0\.1|\[::1\]):' listeners || true)"
    port=$(sed -n 's/^127.*://p' listeners | head -n 1)
    cat >stranger <<'END'
head -c 5000 /dev/zero | tr '\0' '\377' >"/dev/tcp/127.0.0.1/$1"
exec 7<>"/dev/tcp/127.0.0.1/$1" 8<>"/dev/tcp/127.0.0.1/$1" && printf x >&8 && touch go
sleep 60
END
    on s1h1 bash stranger "$port" 2>/dev/null &
    wait_for_exit "$launcher"
    assert_status 0
    assert_count stdout finished 2
}

# gdb stops the daemon just after the rank's last barrier, for longer than PMIx_Finalize waits.
test_rank_does_not_exit_before_a_slow_daemon_knows_that_it_finalized() {
    require_command gdb
    time_limit 180
    printf '%s\n' 'set breakpoint pending on' 'break MPIR_pmi_finalize' run \
        'shell kill -STOP $DAEMON; (sleep 4; touch resumed; kill -CONT $DAEMON) &' continue \
        'shell ls resumed' >commands
    assert_succeeds mpirun -np 1 sh -c 'DAEMON=$PPID exec gdb -q -batch -x commands "$0"' \
        "$(mpi_program launch/where)"
    assert_matches stdout '^resumed$'
}

test_abort_does_not_wait_for_threads_that_read() {
    run mpirun -np 2 "$(mpi_program launch/misbehave)" 0 abort-reading < <(sleep 60)
    assert_status 7
    assert test "$SECONDS" -lt 50
    assert_equal kept "$(<results)"
}
