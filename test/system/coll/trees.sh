# shellcheck shell=bash
# Trees in shared memory, by themselves and as stages between hosts and sites.

# on_hosts HOST:RANKS,... MPIRUN_ARGUMENT...: all hosts are this one.
on_hosts() {
    # shellcheck disable=SC2016 # the script's own parameter
    [[ -x shell ]] || { printf '#!/bin/sh\nexec sh -c "$2"\n' >shell && chmod +x shell; }
    mpirun -rsh ./shell -np $(($(tr -cd '0-9,' <<<"$1" | tr , +))) -host "$@"
}

# expect_messages RANKS 'COUNT...' LAUNCHER...: in the order of the program's calls.
expect_messages() {
    assert_succeeds "${@:3}" "$(mpi_program coll/stages)"
    assert_equal "$2" "$(awk '!/failed|ok/ { print $2 }' stdout | paste -sd' ')"
    assert_matches stdout "^bcast-failed $(($1 - 1))\$"
    assert_matches stdout '^reduce-failed [1-9]'
    assert_matches stdout "^allreduce-failed $1\$"
}

test_small_calls_send_messages_only_between_hosts() {
    expect_messages 11 '0 0 0 0 0 0 0 0' mpirun -np 11
    expect_messages 14 '5 2 2 5 4 2 2 4' on_hosts a:10,b:1,c:3
    expect_messages 12 '2 1 1 2 2 1 1 2' grid_job 2,10
}

test_random_calls_are_right_in_stages() {
    time_limit 180
    assert_succeeds on_hosts a:9,b:2,c:1 "$(mpi_program coll/sweep)" 21 300 256
}

test_stages_keep_the_bits_of_sums_and_allow_threads() {
    time_limit 180
    assert_succeeds on_hosts a:9,b:3 "$(mpi_program coll/same_bits)"
    assert_succeeds on_hosts a:3,b:2 -progress thread "$(mpi_program coll/threads)"
}

# Odd and even processors become two packages, and the ranks are dealt out to them.
test_ranks_that_are_dealt_to_two_packages_get_the_same_results() {
    use_bed netns
    time_limit 180
    local processor folder=/sys/devices/system/cpu
    for processor in "$folder"/cpu[0-9]*/topology/core_siblings_list; do
        [[ $processor =~ cpu([0-9]+)/ ]]
        seq -s, $((BASH_REMATCH[1] % 2)) 2 $((BASH_REMATCH[1] + 1024)) >"package${BASH_REMATCH[1]}"
        mount --bind "package${BASH_REMATCH[1]}" "$processor"
    done
    local job=(env HWLOC_SYNTHETIC="core:$(nproc) pu:1" mpirun -np 13 -bind-to core:overload-allowed)
    assert_succeeds mpirun -np 13 "$(mpi_program coll/same_bits)"
    mv stdout unbound
    assert_succeeds "${job[@]}" "$(mpi_program coll/same_bits)"
    assert_equal "$(<unbound)" "$(<stdout)"
    assert_succeeds "${job[@]}" "$(mpi_program coll/sweep)" 22 200 256
}

test_random_calls_are_right_on_64_ranks_in_trees_and_stages() {
    long_only
    time_limit 900
    local program
    program=$(mpi_program coll/sweep)
    assert_succeeds mpirun -np 64 "$program" 23 300 128
    assert_succeeds on_hosts a:33,b:20,c:10,d:1 "$program" 24 300 64
    assert_succeeds grid_job 30,22,12 "$program" 25 300 64
    expect_messages 64 '8 3 3 8 6 3 3 6' on_hosts a:16,b:16,c:16,d:16
}
