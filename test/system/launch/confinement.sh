# shellcheck shell=bash
# shellcheck disable=SC2016 # the ranks' shells expand these
# Ranks in containers, and under tight limits.

# runs_confined [MPIRUN OPTION...] -- WRAPPER...
runs_confined() {
    local options=() program
    program=$(mpi_program launch/confined)
    while [[ $1 != -- ]]; do
        options+=("$1") && shift
    done
    "${@:2}" true 2>/dev/null || skip "this user may not run ${*:2}"
    head -c 65536 /dev/zero | tr '\0' x >precious
    cp precious before
    assert_succeeds mpirun -np 4 -v "${options[@]}" "${@:2}" "$program"
    assert_count stdout '^ok$' 1
    assert cmp precious before
}

test_ranks_in_their_own_pid_namespaces_share_memory() {
    runs_confined -- unshare --pid --fork --mount-proc --kill-child
    assert_matches stderr 'inside a host use shm'
    runs_confined -- unshare --pid --fork --kill-child
    runs_confined -specfile tcp-only -- unshare --pid --fork --mount-proc --kill-child
}

test_ranks_in_their_own_user_namespaces_share_memory() {
    runs_confined -- unshare --map-current-user
    assert_matches stderr 'inside a host use shm'
    runs_confined -- unshare --map-current-user --pid --fork --mount-proc --kill-child
}

test_only_some_ranks_may_be_in_a_container() {
    unshare --pid --fork true || skip "this user may not make PID namespaces"
    runs_confined -- sh -c '[ $((${PMI_RANK:-0} % 2)) = 0 ] || exec unshare -pf "$0"; exec "$0"'
}

test_64_ranks_in_their_own_namespaces_share_memory() {
    long_only
    time_limit 300
    runs_confined -np 64 -- unshare --map-current-user --pid --fork --mount-proc --kill-child
}

test_ranks_in_apptainer_share_memory() {
    long_only
    local apptainer folder binds=$PWD,$TEST_RUN,$TEST_PREFIX
    apptainer=$(fetch_software apptainer)/bin/apptainer
    # An image that is this host's own system.
    mkdir -p image/{dev,proc,sys,tmp,var/tmp}
    for folder in /bin /etc /lib /lib64 /usr; do
        mkdir "image$folder"
        binds+=,$folder
    done
    mkdir -p "image$PWD" "image$TEST_RUN" "image$TEST_PREFIX"
    runs_confined -- "$apptainer" -s exec --userns --pid --ipc --no-home --bind "$binds" image
    assert_matches stderr 'inside a host use shm'
}

test_a_small_limit_on_files_is_named() {
    assert_fails mpirun -np 2 sh -c 'ulimit -f 100; exec "$0"' "$(mpi_program launch/where)"
    assert_contains stderr 'Raise "ulimit -f"'
}

test_init_leaves_malloc_alone() {
    assert_succeeds mpirun -np 1 "$(mpi_program launch/heap -D_GNU_SOURCE)"
    assert_count stdout '^ok$' 1
}

test_a_user_with_no_home_and_no_name_can_run_a_job() {
    ((EUID == 0)) || skip "it needs root, to become such a user"
    local stranger=(env -u HOME -u USER setpriv --reuid 54321 --regid 54321 --clear-groups)
    cp -R "$TEST_PREFIX"/{bin,lib} "$(mpi_program launch/where)" .
    chmod -R a+rX .
    "${stranger[@]}" test -x "$PWD/where" || skip "other users cannot reach $PWD"
    assert_succeeds "${stranger[@]}" env LD_LIBRARY_PATH="$PWD/lib" bin/mpirun -np 2 ./where
    assert_count stdout '^rank [01] of 2 ' 2
}

test_few_open_files_are_enough_or_are_named() {
    local limit program
    program=$(mpi_program launch/where)
    for limit in 40 50 67 68 80; do
        run prlimit "--nofile=$limit" mpirun -np 12 -timeout 20 "$program"
        if ((limit < 68)); then
            assert_status 1
            assert_contains stderr 'Raise "ulimit -n"'
        else
            assert_status 0
        fi
    done
}

test_mpi_changes_nothing_else_in_the_process() {
    local program
    program=$(mpi_program launch/undisturbed)
    ulimit -Sn 1024
    assert_succeeds mpirun -np 3 "$program"
    mv stdout changes
    assert_succeeds grid_job 2,2 -specfile tcp-only "$program"
    cat stdout >>changes
    assert_count changes '^ok$' 2
    # These two would make a program that the rank starts take itself for the rank.
    assert_equal '' "$(grep -Ev '^(ok$|lost variable (PMIX_NAMESPACE|PMI_FD)=)' changes | sort -u)"
}

test_many_connections_leave_the_application_its_open_files() {
    ulimit -Sn 32
    assert_succeeds mpirun -np 24 -specfile tcp-only "$(mpi_program link/traffic)" once
    assert_contains stdout 'traffic ok'
}

test_a_rank_that_cannot_attach_to_its_peer_says_why() {
    long_only
    assert_fails mpirun -np 2 "$(mpi_program launch/out_of_files)"
    assert_contains stderr 'no link from rank 1 to rank 0'
    assert_contains stderr 'Raise "ulimit -n"'
    assert_lacks stderr corrupt
    assert_fails mpirun -np 2 -specfile tcp-only -timeout 20 "$(mpi_program launch/out_of_files)"
    assert_contains stderr 'Raise "ulimit -n"'
}
