# shellcheck shell=bash
# What the tests of the RDMA devices share. Those that take options pass them to mpirun.
# shellcheck disable=SC2154 # run sets $status

# figure 'device verbs' | 'counter chunks' [FILE]: the first number on that line of -stats.
figure() { sed -nE "s/^stats: $1( messages)?=([0-9]+).*/\2/p" "${2:-stderr}" | grep .; }

assert_figure() { assert test "$(figure "$1")" "${@:2}"; }

# job OPTION... PROGRAM ARGUMENT...: the job must succeed, and print nothing but "ok" and -stats.
job() {
    run mpirun -stats "$@"
    ((status == 0)) || sed -i '/^stats:/d' stderr
    assert_status 0
    assert_equal ok "$(<stdout)"
}

# carries_all_paths DEVICE OPTION...
carries_all_paths() {
    job "${@:2}" "$(mpi_program netmod/traffic)" 1 3 300000
    assert_figure "device $1" -gt 0
    assert_figure 'device tcp' -eq 0
    assert_figure 'application short' -gt 0
    assert_figure 'application rendezvous' -gt 0
    assert_figure 'counter chunks_zero_copy' -gt 0
}

holds_at_extreme_tunables() {
    local traffic
    traffic=$(mpi_program netmod/traffic)
    job "$@" -eagerlen 0 -rdmachunk 4k -rdmapipeline 1 "$traffic" 2 2 100000
    assert_figure 'counter chunks_in_flight_peak' -eq 1
    job "$@" -rdmachunk 128k -rdmapipeline 1 -registration-cache 0 "$traffic" 5 3 600000
    assert_figure 'counter chunks_zero_copy' -gt 0
    assert_figure 'counter registration_hits' -eq 0
    job "$@" -eagerlen 1M -short-rdma-credits 1 "$traffic" 3 2 300000
    assert_figure 'application rendezvous' -eq 0
    assert_figure 'application eager' -gt 0
    job "$@" -disable-short-rdma -rdmachunk 4k -rdmapipeline 4096 "$traffic" 4 2
    assert_figure 'application short' -eq 0
}

# Two ranks, which register one chunk each, ten times.
keeps_blocks_below_mmapthreshold_registered() {
    local memory
    memory=$(mpi_program rdma/memory)
    job "$@" "$memory" reuse 200000
    assert_figure 'counter registration_hits' -ge 14
    job "$@" -mmapthreshold 16k "$memory" reuse 200000
    assert_figure 'counter registration_misses' -eq 20
}

never_sends_stale_pages() {
    job "$@" "$(mpi_program rdma/memory)" replace fork
    assert_figure 'counter chunks_zero_copy' -ge 15
    assert_figure 'counter registration_hits' -gt 0
}

# survives_faults DEVICE OPTION...
survives_faults() {
    local faults=$TEST_BUILD/test/unit/device/faults.so seed last=4
    local settings=('-eagerlen 16k' '-rdmachunk 8k -rdmapipeline 3' '-eagerlen 0 -rdmachunk 64k'
        '-eagerlen 1M -short-rdma-credits 2')
    [[ -f $faults ]] || skip "make unit-programs builds $faults"
    if is_long && [[ ${TEST_BED:-} != rdma-vm ]]; then
        last=60
        time_limit 600
    fi
    for ((seed = 1; seed <= last; seed++)); do
        echo "seed $seed"
        # shellcheck disable=SC2086 # a list of words
        job -np 3 -x "LD_PRELOAD=$faults" -x FAULT_SEED=$seed "${@:2}" ${settings[seed % 4]} \
            "$(mpi_program netmod/traffic)" $seed 4 400000
        cat stderr >>all
    done
    assert_matches all "^faults in $1: [1-9][0-9]* refusals, [1-9][0-9]* delays, [1-9][0-9]* failures"
}

# write_specfile FILE DEVICE_XML: that device alone, inside a host and between hosts.
write_specfile() {
    printf '<specfile version="1"><link class="host">%s</link><link class="site">%s</link></specfile>' \
        "$2" "$2" >"$1"
}

require_module() {
    [[ -f $TEST_PREFIX/lib/mpich-vmi/$1.so ]] || skip "this build has no $1 device"
}
