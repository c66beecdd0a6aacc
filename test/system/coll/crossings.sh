# shellcheck shell=bash
# What collectives cost between sites, as the lab's link sees it.
# shellcheck source=test/lib/networks.sh
source "$TEST_TOP/test/lib/networks.sh"

# run_at_sites SITES MPIRUN_ARGUMENT...: with three ranks on two hosts at each site.
run_at_sites() {
    local site
    CRM=s1h1 TOTAL=$(($1 * 3))
    [[ ${SERVICE_PID:-} ]] || serve s1h1 vmi_crm
    for ((site = 1; site <= $1; site++)); do
        start_subjob "s${site}h1" -np 3 -host "s${site}h1:2,s${site}h2" -x LAB "${@:2}"
    done
    expect_subjobs 0
    cat s?h1.out >counts
}

test_a_byte_enters_a_site_once_unless_collectives_are_flat() {
    use_bed lab 2 2 0 2000
    time_limit 120
    run_at_sites 2 "$(mpi_program coll/crossings)" 3 copies
    assert_equal 'bcast 1,reduce 1,allreduce 2,allgather 6,ok' "$(paste -sd, counts)"
    run_at_sites 2 -coll flat "$(mpi_program coll/crossings)" 3 copies
    assert test "$(awk '{ sum += $2 } END { print sum }' counts)" -ge 15
}

test_small_calls_pay_one_latency_among_three_sites() {
    use_bed lab 3 2 200 1000
    time_limit 120
    run_at_sites 3 "$(mpi_program coll/crossings)" 3 200
    assert_equal 'allreduce 1,allgather 1,barrier 1,dup 1,split 2,ok' "$(paste -sd, counts)"
}

test_random_calls_are_right_over_hosts_and_sites() {
    use_bed lab 2 2 0 10000
    time_limit 120
    run_at_sites 2 "$(mpi_program coll/sweep)" 12 100
    assert_succeeds on s1h1 mpirun -rsh "$LAB/on" -np 5 -host s1h1:3,s1h2:2 \
        "$(mpi_program coll/sweep)" 13 100
}
