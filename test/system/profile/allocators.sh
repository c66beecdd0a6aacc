# shellcheck shell=bash

ranks_of() { cut -d' ' -f1 "site$1.out" | sort -n | paste -sd' '; }

build_module() { cc -shared -fPIC -Wall -Wextra -Werror -I"$TEST_PREFIX/include" "$1" -o "$2"; }

test_second_run_with_mincut_sends_less_and_gives_the_same_answer() {
    local round bytes=()
    mpicc -O1 -Wall -Wextra -Werror "$TEST_TOP/examples/jacobi.c" -o jacobi -lm
    assert_succeeds mpirun -np 1 ./jacobi 256 8 8 10
    mv stdout alone
    for round in 0 1; do
        assert_succeeds grid_job 4,4 -stats -allocator-uri mincut ./jacobi 256 8 8 10
        bytes[round]=$(sed -n 's/^stats: link wan .*bytes=//p' site1.err)
        assert_equal 2 "$(paste alone stdout | awk '$1 != "seconds" && $2 > 0 &&
            (($2 - $4) / $2) ^ 2 < 1e-24' | wc -l)"
    done
    assert test $((5 * bytes[1])) -le "${bytes[0]}"
}

test_mincut_takes_a_profile_from_a_server() {
    local server program
    program=$(mpi_program profile/skip_ring)
    vmiprofile -listen 127.0.0.1:0 -db server.db >server.log 2>&1 &
    wait_for_line server.log 'on port'
    server=127.0.0.1:$(listening_ports $!)
    start_crm -secret another-users -secret "$HOME/.vmi"
    assert_succeeds mpirun -np 8 -profile-server "$server" "$program"
    assert_succeeds grid_job 4,4 -allocator-uri "mincut:host=$server?jobid=last" "$program"
    assert_equal '1 3 5 7' "$(ranks_of 2)"
    rm -rf "$HOME/.local"
    export VMI_PROFILE_SERVER=$server
    assert_succeeds grid_job 4,4 -allocator-uri mincut "$program"
    assert_equal '1 3 5 7' "$(ranks_of 2)"
    assert_succeeds mincut -j last
    assert_succeeds vmicollect -j last
    assert_fails grid_job 4,4 -allocator-uri "mincut:host=$server?jobid=256" "$program"
    assert_contains site2.err 'found no job 256'
}

test_mincut_takes_a_profile_from_a_server_under_grid() {
    local server program
    program=$(mpi_program profile/skip_ring)
    vmiprofile -listen 127.0.0.1:0 -db server.db >server.log 2>&1 &
    wait_for_line server.log 'on port'
    server=127.0.0.1:$(listening_ports $!)
    assert_succeeds mpirun -np 8 -profile-server "$server" "$program"
    printf -- '-site %s -np 4\n' east west >sites
    local job=(-grid sites -allocator-uri "mincut:host=$server?jobid=last" "$program")
    assert_succeeds mpirun "${job[@]}"
    assert_contains stderr ': 0 bytes between sites'
    mv "$HOME/.vmi/secret" elsewhere
    assert_fails mpirun "${job[@]}"
    assert_contains stderr 'there is no secret file'
    assert_succeeds mpirun -grid-secret elsewhere "${job[@]}"
}

test_mincut_places_ranks_on_the_hosts_of_a_site() {
    use_bed lab 1 2 0 1000
    local job
    job=(on s1h1 mpirun -rsh "$LAB/on" -host 's1h1:2,s1h2:2' -grid-procs 4 -grid-crm s1h1 -key job
        -allocator-uri mincut "$(mpi_program profile/skip_ring)")
    on s1h1 vmi_crm >crm.log 2>&1 &
    assert_succeeds "${job[@]}"
    assert_contains stdout '2 s1h2'
    assert_succeeds "${job[@]}"
    assert_equal '0 s1h1,1 s1h2,2 s1h1,3 s1h2' "$(sort stdout | paste -sd,)"
}

test_modules_load_from_a_file_and_bad_ones_cost_one_job() {
    local program
    program=$(mpi_program profile/skip_ring)
    mkdir modules
    build_module "$TEST_TOP/examples/round_robin_allocator.c" modules/deal.so
    build_module "$TEST_TOP/test/programs/profile/bad_allocator.c" modules/bad.so
    printf '# Ours\r\ndeal:deal.so:hand=2\r\n\r\nBAD\t: %s # it fails' "$PWD/modules/bad.so" >modules/list
    start_crm -allocators modules/list
    assert_succeeds vmi_crm_query -grid-crm "$CRM"
    assert_matches stdout 'deal.*round robin, version 1'
    assert_count stdout 'default|random|mincut' 3

    assert_fails grid_job 1,1 -allocator-uri bad "$program"
    assert_contains site1.err 'not a permutation'
    assert_fails grid_job 1,1 -allocator-uri bad:crash "$program"
    assert_contains site2.err 'allocator "BAD" failed: it died of signal 11'
    assert_fails grid_job 1,1 -allocator-uri absent "$program"
    assert_contains site1.err 'no allocator "absent"'

    assert_succeeds grid_job 3,5 -allocator-uri deal "$program"
    assert_equal '0 1 4' "$(ranks_of 1)"
    assert_succeeds grid_job 3,5 -allocator-uri deal:hand=1 "$program"
    assert_equal '0 2 4' "$(ranks_of 1)"
    assert_succeeds grid_job 3,5 -allocator-uri random "$program"
    assert_matches site1.out '^0 '
}
