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
    assert_equal 'allreduce 1,allgather 1,barrier 1,dup 1,split 1,ok' "$(paste -sd, counts)"
}

test_random_calls_are_right_over_hosts_and_sites() {
    use_bed lab 2 2 0 10000
    time_limit 120
    run_at_sites 2 "$(mpi_program coll/sweep)" 12 100
    assert_succeeds on s1h1 mpirun -rsh "$LAB/on" -np 5 -host s1h1:3,s1h2:2 \
        "$(mpi_program coll/sweep)" 13 100
}

# Each case of bench/programs/crossings.c that is named must take its number of latencies, and less
# than one more. A busy machine only adds time, so a case that took longer gets further tries.
expect_latencies() {
    local delay=$1 sites=$2 try
    printf '%s\n' "${@:3}" >wanted
    mpicc -O1 -D_GNU_SOURCE "$TEST_TOP/bench/programs/crossings.c" -o crossings
    for try in 1 2 3 4; do
        # shellcheck disable=SC2046 # a list of words
        run_at_sites "$sites" ./crossings 1 $(cut -d= -f1 wanted)
        awk -v delay="$delay" '{ print $2 "=" int($3 / delay) }' counts >taken
        grep -vxFf taken wanted >left || return 0
        mv left wanted
    done
    fail "after $try tries, wanted $(paste -sd' ' wanted), but saw $(paste -sd' ' taken)"
}

test_constructors_and_epochs_take_few_latencies() {
    use_bed lab 2 2 50 1000
    time_limit 240
    expect_latencies 50 2 idup=1 create-group=1 dup/crowded=1 split-shared=1 cart-create=1 \
        dist-graph-create=2 merge=2 merge/halves=1 inter-allreduce=1 win-allocate=2 fence=1 put-fence=2 \
        lock-put-unlock=2 fetch-flush=2
}

test_constructors_take_one_latency_among_three_interleaved_sites() {
    long_only
    use_bed lab 3 2 100 1000
    time_limit 240
    expect_latencies 100 3 idup/dealt=1 create-group/dealt=1 idup/crowded=1 merge/dealt=2 \
        inter-allreduce/dealt=1
}
