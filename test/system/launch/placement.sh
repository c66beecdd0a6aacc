# shellcheck shell=bash
# shellcheck disable=SC2016 # the ranks' shells expand these
# -map-by, -bind-to, -rank-by and rank files, on hosts whose processors hwloc makes up.

# Two sockets of two NUMA nodes, each with an L3 cache and two cores of two threads. The host
# "small" has one socket of two cores. All hosts are this one.
use_made_up_hosts() {
    export HWLOC_SYNTHETIC='pack:2 l3:2 [numa] core:2 pu:2'
    cat >shell <<'END'
#!/bin/sh
[ "$1" != small ] || export HWLOC_SYNTHETIC='pack:1 core:2 pu:2'
exec sh -c "$2"
END
    chmod +x shell
}

# Reads -report-bindings, and prints "HOST:PROCESSORS" for each rank in order; - is unbound.
read_report() {
    sed -nE 's/^mpirun: rank ([0-9]+) on host ([^ ]+) is /\1 \2:/p' "$@" | sort -n |
        sed -E 's/^[0-9]+ //; s/not bound/-/; s/bound to .*\(processors (.*)\)/\1/' | paste -sd' '
}

# assert_placed EXPECTED OPTION...: a rank on this host is expected without the host's name.
assert_placed() {
    assert_succeeds mpirun -rsh ./shell --report-bindings "${@:2}" true
    assert_equal "$1" "$(read_report stderr | sed "s/\b$(uname -n)://g")"
}

assert_refused() {
    run mpirun -rsh ./shell "${@:2}" touch started
    assert_status 2
    assert_contains stderr "$1"
    assert_count stderr '^mpirun: ' 1
    assert test ! -e started
}

test_ranks_are_bound_to_each_kind_of_object() {
    use_made_up_hosts
    assert_placed '0-7 8-15' -np 2
    assert_placed '0 1 2' -np 3 -bind-to hwthread
    assert_placed '0-1 2-3 4-5' -np 3 -bind-to core
    assert_placed '0-3 4-7 8-11' -np 3 --bind-to L3cache
    assert_placed '0-3 4-7 8-11 12-15 0-3' -np 5 --bind-to=numa
    assert_placed '0-7 8-15 0-7' -np 3 -bind-to socket
    assert_contains stderr 'is bound to package 1, core 4-7 (processors 8-15)'
    assert_placed '0-7 8-15' -np 2 -bind-to package
    assert_placed '- -' -np 2 -bind-to none -map-by slot
    assert_placed '0-3 4-7 8-11' -np 3 -bind-to core:2
    assert_placed '0,2 4-7 0,2' -np 3 -bind-to user:0+2,4-7
}

test_mapping_chooses_the_object_within_which_a_rank_is_bound() {
    use_made_up_hosts
    assert_placed '0-7 8-15 0-7' -np 3 -map-by socket
    assert_placed '0-1 8-9 2-3 10-11' -np 4 -map-by socket -bind-to core
    assert_placed '0-1 4-5 8-9 12-13 2-3' -np 5 -map-by numa -bind-to core
    assert_placed '0 2 4' -np 3 -map-by core -bind-to hwthread
    assert_placed '0-7 0-7 0-7 0-7 8-15' -np 5 -map-by core -bind-to socket
    assert_placed '0-1 4-5 8-9' -np 3 -map-by core:2 -bind-to core
    assert_placed '0-1 8-9' -np 2 -bysocket -bind-to-core
    assert_placed '0-1 8-9' -np 2 --mca rmaps_base_mapping_policy socket -bind-to core
}

test_hybrid_jobs_get_several_cores_for_each_rank() {
    use_made_up_hosts
    assert_placed '0-3 4-7 8-11 12-15' --map-by ppr:2:socket:PE=2
    assert_placed '0-3 8-11 4-7 12-15' --map-by socket:pe=2
    assert_placed '0-5 8-13' --map-by socket:PE=3 --bind-to core
    assert_placed '0-5 6-11' --map-by slot:PE=3
    assert_placed '0-7 8-15' --map-by ppr:2:node --cpus-per-proc 4
    assert_placed '0-2 3-5' -np 2 --use-hwthread-cpus --map-by node:PE=3
    assert_placed "$(seq -s' ' 0 15)" --use-hwthread-cpus
    assert_placed 'a:0-7 a:8-15 b:0-7 b:8-15' -host a:8,b:8 --map-by slot:PE=4
}

test_rank_by_changes_the_numbers_and_not_the_places() {
    use_made_up_hosts
    local pairs=(--map-by ppr:2:socket --bind-to core)
    assert_placed '0-1 2-3 8-9 10-11' "${pairs[@]}"
    assert_placed '0-1 8-9 2-3 10-11' "${pairs[@]}" --rank-by socket
    assert_placed '0-1 2-3 8-9 10-11' -np 4 --map-by socket --bind-to core --rank-by fill
    assert_placed '0-3 8-11 4-7 12-15' -np 4 --rank-by socket
    assert_placed 'a:0-1 a:8-9 small:0-1 a:2-3 a:10-11 small:2-3' -host a,small "${pairs[@]}" \
        --rank-by span
    assert_placed 'a:- b:- a:- b:-' -host a,b -N 2 --rank-by node --bind-to none
    assert_placed 'a:- a:- b:-' -np 3 -host a:4,b:4 --map-by node --rank-by slot --bind-to none
}

test_each_host_gets_ranks_by_its_own_processors() {
    use_made_up_hosts
    assert_placed 'small:0-3 a:0-7 a:8-15' -host small,a --map-by ppr:1:socket
    assert_placed 'a:0-7 a:8-15' -np 2 -host a,small --npersocket 1
    assert_placed 'a:0-7 a:8-15 small:0-3 a:0-7' -np 4 -host a:4,small:2 --map-by socket:SPAN
    assert_placed 'a:- b:- a:- a:-' -host a:3,b --map-by node --bind-to none
    assert_placed 'a:0-15 b:0-15' -host a:3,b:3 -pernode
    assert_placed 'b:0-15' -host localhost,b -nolocal
}

test_too_many_ranks_stay_unbound_unless_overload_is_allowed() {
    use_made_up_hosts
    local small=(-host small -np 3 --allow-run-as-root)
    assert_placed 'small:- small:- small:-' "${small[@]}" --map-by core:OVERSUBSCRIBE
    assert_placed 'small:0-1 small:2-3 small:0-1' "${small[@]}" --bind-to core:overload-allowed
    assert_placed 'small:- small:- small:-' "${small[@]}" --map-by slot:PE=2 --oversubscribe
    assert_placed 'small:- small:- small:-' "${small[@]}" --bind-to l3cache:if-supported
}

test_placement_that_cannot_be_met_is_refused_before_any_rank_starts() {
    use_made_up_hosts
    assert_refused 'the nearest is socket' -map-by sokcet
    assert_refused 'the nearest is oversubscribe' -map-by node:oversubscibe
    assert_refused 'write ppr:N:OBJECT' -map-by ppr:2
    assert_refused 'room for 2 ranks, not 3' -np 3 -map-by ppr:1:socket
    assert_refused 'room for 8 ranks, not 9' -np 9 -nooversubscribe
    assert_refused 'with PE=4 there are too few cores for 3 ranks' -np 3 -map-by slot:PE=4
    assert_refused 'no package has 5 cores' -map-by socket:PE=5
    assert_refused 'leave out -bind-to' -map-by slot:PE=2 -bind-to socket
    assert_refused 'host small: hwloc finds no L3 cache' -host a,small -bind-to l3cache
    assert_refused 'no processor 99' -bind-to user:99
    assert_refused 'holds for the whole job' -bind-to core true : -bind-to none
    assert_fails mpirun -rsh false -host a -map-by ppr:1:socket true
    assert_contains stderr 'cannot start vmieyes on host a'
}

test_rank_file_gives_each_rank_its_host_and_cores() {
    use_made_up_hosts
    printf '%s\n' 'rank 1=small slot=1' 'rank 0=a slot=1:0-1' 'rank 2=+n1 slot=0:0;1:*' >ranks
    assert_placed 'a:8-11 small:2-3 b:0-1,8-15' -host a,b --rankfile ranks
    printf '\xef\xbb\xbf# mine\r\nRANK 0 = A\tSlot = 0,7 # ends\r\n\r\nrank 1=a slot=1' >ranks
    assert_placed 'a:0-1,14-15 a:2-3' --map-by rankfile:file=ranks
    assert_placed 'a:0,7' -np 1 -rf ranks --use-hwthread-cpus
    assert_refused 'ranks has no line for rank 2' -np 3 -rf ranks
    local line
    for line in 'rank 0=b slot=1' 'rank 1=b' 'rank 1=b slot=2-' 'rank 1=+n1 slot=0' \
        'rank 1=-oops slot=0'; do
        printf 'rank 0=a slot=0\n%s\n' "$line" >ranks
        assert_refused 'mpirun: ranks:2: ' -rf ranks
    done
    echo 'rank 0=a slot=1:4' >ranks
    assert_refused 'host a: slot=1:4: there is no core 4' -rf ranks
}

test_the_kernel_holds_each_rank_to_its_binding() {
    taskset -c 0 taskset -c 1 true || skip "needs processors 0 and 1"
    export HWLOC_SYNTHETIC='pack:2 core:1 pu:1'
    assert_succeeds mpirun -l -map-by ppr:2:socket -bind-to socket \
        awk '/^Cpus_allowed_list/ { print $2 }' /proc/self/status
    assert_equal '0 0 1 1' "$(sort stdout | cut -d' ' -f2 | paste -sd' ')"
}

test_64_ranks_at_two_sites_are_placed_by_their_sockets() {
    use_made_up_hosts
    export HWLOC_SYNTHETIC='pack:2 core:16 pu:2'
    assert_succeeds grid_job 32,32 -rsh ./shell -host a,b --map-by ppr:8:socket:PE=2 \
        --report-bindings "$(mpi_program launch/where)"
    assert_count stdout '^rank [0-9]+ of 64 on .* with 16,' 64
    local site
    site=$(for host in a b; do for first in {0..60..4}; do
        echo "$host:$first-$((first + 3))"
    done; done | paste -sd' ')
    assert_equal "$site $site" "$(read_report stderr)"
}

test_surveyed_host_that_gets_no_rank_holds_nothing_up() {
    use_made_up_hosts
    local job=(-rsh ./shell -host 'a,idle' --map-by ppr:1:socket)
    assert_succeeds grid_job 2,2 "${job[@]}" "$(mpi_program launch/where)"
    assert_count stdout '^rank [0-3] of 4 .* with 2,' 4
    assert_empty stderr
    run mpirun -np 2 -timeout 1 "${job[@]}" "$(mpi_program launch/misbehave)" 1 pause
    assert_status 124
    assert_lacks stderr 'idle|vmieyes'
    assert none_running vmieyes
}

test_site_that_cannot_place_its_ranks_ends_the_grid_job() {
    use_made_up_hosts
    assert_fails grid_job 2,3 --map-by ppr:1:socket true
    assert_contains site1.err 'room for 2 ranks, not 3'
    assert_contains site2.err 'room for 2 ranks, not 3'
}

test_each_site_of_a_grid_job_keeps_the_order_that_it_asks_for() {
    use_made_up_hosts
    assert_succeeds grid_job 4,3 -rsh ./shell -host a:2,b:2 --map-by node --bind-to none \
        --report-bindings true
    assert_equal 'a:- b:- a:- b:- a:- b:- a:-' "$(read_report stderr)"
}

test_no_option_of_placement_silently_undoes_another() {
    use_made_up_hosts
    assert_placed '0-7 8-15' -npersocket 1 -map-by :oversubscribe
    assert_placed 'a:- b:-' -host a:2,b:2 -pernode -map-by node -bind-to none
    assert_refused 'would undo -npersocket' -npersocket 1 -map-by core
    assert_placed '0-1' -np 1 -bind-to-core -mca hwloc_base_binding_policy none
}
