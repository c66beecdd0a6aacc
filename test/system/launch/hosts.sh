# shellcheck shell=bash
# shellcheck disable=SC2016 # the ranks' shells expand these
# Jobs on several hosts, through a remote shell.

# Prints the host of each rank, in order, on one line.
hosts_of_ranks() {
    on s1h1 mpirun -rsh "$LAB/on" -l "$@" uname -n | sort -V | cut -d' ' -f2 | paste -sd' '
}

test_ranks_fill_the_hosts_in_order() {
    use_bed lab 1 3 0 1000
    assert_equal 's1h2 s1h2 s1h1' "$(hosts_of_ranks -host s1h2:2,localhost)"
    assert_equal 's1h1 s1h2 s1h2 s1h1 s1h2' "$(hosts_of_ranks -np 5 -hosts s1h1,s1h2:2)"
    assert_equal 's1h2 s1h2 s1h3 s1h3' "$(hosts_of_ranks -ppn 2 -host s1h2,s1h3:5,s1h2)"
    printf '\xef\xbb\xbf# mine\r\nS1H3\tslots=2 # big\r\n\r\ns1h2\r\ns1h3' >machines
    assert_equal 's1h3 s1h3 s1h2 s1h3' "$(hosts_of_ranks -machinefile machines)"
    assert_equal 's1h3 s1h2 s1h2' "$(hosts_of_ranks -host s1h3 uname -n : -host s1h2:2)"
}

test_mpi_job_runs_across_hosts_by_ssh() {
    use_bed ssh-box
    assert_succeeds mpirun -np 8 -host h1:4,h2:4 -specfile tcp "$(mpi_program launch/where)"
    assert_count stdout '^rank [0-3] of 8 on h1 with 4,' 4
    assert_count stdout '^rank [4-7] of 8 on h2 with 4,' 4
    assert_empty stderr
}

test_arguments_variables_and_directory_cross_ssh_unchanged() {
    use_bed ssh-box
    local words=('two  words' "it's" '"quoted"' '$HOME' '`id`;*' '' $'new\nline' 'back\slash!')
    mkdir "odd \$dir's"
    cd "odd \$dir's" || return
    export AWKWARD="${words[*]}"
    local show='printf "<%s>" "$AWKWARD" "$(pwd)" "$@"; cat'
    assert_equal "$(echo in | sh -c "$show" sh "${words[@]}")" \
        "$(echo in | mpirun -host h2 sh -c "$show" sh "${words[@]}")"
}

test_remote_shell_may_have_options_and_a_talkative_login() {
    use_bed lab 1 2 0 1000
    printf '#!/bin/sh\necho "$1"; echo "$1" >&2; shift\nexec on "$@"\n' >chatty
    chmod +x chatty
    assert_succeeds mpirun -rsh "./chatty 'Welcome, user'" -host s1h2 uname -n
    assert_equal s1h2 "$(<stdout)"
    assert_empty stderr
}

test_tree_can_be_moved_to_a_path_with_spaces() {
    use_bed ssh-box
    mkdir -p "it's here/bin"
    cp "$TEST_PREFIX"/bin/{mpirun,vmieyes} "it's here/bin"
    assert_succeeds "it's here/bin/mpirun" -host h1 sh -c 'readlink "/proc/$PPID/exe"'
    assert_contains stdout "it's here/bin/vmieyes"
}

assert_start_fails() {
    run mpirun "${@:2}" touch started
    assert_status 1
    assert_count stderr '^mpirun: ' 1
    assert_matches stderr "$1"
    assert test ! -e started
    wait_until -t 5 none_running vmieyes
}

test_unknown_host_and_refused_login_give_one_message() {
    use_bed ssh-box
    assert_start_fails 'Could not resolve hostname nowhere' -host h1,nowhere
    assert_start_fails 'Permission denied' -host h1,stranger@h2
    assert_contains stderr 'cannot start vmieyes on host stranger@h2: ssh exited with code 255'
    assert_start_fails 'cannot run absent-shell' -rsh absent-shell -host h1
}

test_login_that_hangs_ends_after_the_sync_timeout() {
    printf '#!/bin/sh\nexec sleep 60\n' >hanging
    chmod +x hanging
    assert_start_fails 'host far has not answered' -rsh ./hanging -host far -job-sync-timeout 1
    assert none_running sleep
}

test_login_that_hangs_is_named_and_ends_after_the_link_timeout() {
    long_only
    printf '#!/bin/sh\nexec sleep 60\n' >hanging
    chmod +x hanging
    assert_fails mpirun -rsh ./hanging -host far -job-sync-timeout 0 -link-timeout 11 true
    assert_contains stderr 'still waiting for ./hanging to reach host far'
    assert_contains stderr 'cannot start vmieyes on host far: ./hanging has not answered in 11 s'
    assert none_running sleep
}

test_crash_on_a_remote_host_is_named() {
    use_bed ssh-box
    run mpirun -host h1,h2 "$(mpi_program launch/misbehave)" 1 crash
    assert_status 139
    assert_contains stderr 'mpirun: rank 1 on host h2 was killed by signal 11'
    assert none_running misbehave
}

test_remote_ranks_end_when_mpirun_is_killed() {
    use_bed ssh-box
    mpirun -host h1,h2 "$(mpi_program launch/misbehave)" 1 pause >stdout &
    wait_for_line stdout 'last words'
    kill -KILL $!
    wait_until -t 5 none_running misbehave vmieyes ssh
}

test_stopped_daemon_still_ends_its_ranks() {
    use_bed ssh-box
    local ending
    for ending in TERM KILL silence; do
        : >stdout
        mpirun -host h1 -link-timeout 3 sh -c 'setsid sleep 60 & echo up; sleep 60' >stdout &
        wait_for_line stdout up
        kill -STOP "$(processes_named vmieyes)"
        [[ $ending == silence ]] || kill "-$ending" $!
        wait_for_exit $!
        wait_until -t 5 none_running vmieyes sleep
    done
}

test_host_that_falls_silent_ends_the_job() {
    use_bed ssh-box
    mpirun -host h1,h2 -link-timeout 3 sh -c 'echo up; sleep 60' >stdout 2>stderr &
    wait_until awk 'END { exit NR != 2 }' stdout
    ip link set v2 down
    wait_for_exit $!
    assert_status 1
    assert_contains stderr 'lost host h2: it has been silent for 3 s'
}

# All the logins go to one sshd, which by default drops some when more than 10 are unfinished.
test_many_hosts_start_within_the_limits_of_sshd() {
    use_bed ssh-box
    local count=20
    ! is_long || { count=64 && time_limit 180; }
    seq -f 'node%g' "$count" >machines
    assert_succeeds mpirun -rsh 'ssh -o HostName=10.88.1.2' -f machines "$(mpi_program launch/where)"
    assert_count stdout "^rank [0-9]+ of $count on h1 with 1," "$count"
}

test_64_hosts_with_an_sshd_each_run_one_job() {
    long_only
    time_limit 300
    BOX_HOSTS=64 use_bed ssh-box
    assert_succeeds mpirun -host "$(seq -s, -f 'h%g' 64)" "$(mpi_program launch/where)"
    assert_equal 64 "$(cut -d' ' -f6 stdout | sort -u | wc -l)"
}
