# shellcheck shell=bash
# conda-forge's MPICH 5 and Open MPI 5, as they come, over the provider.
# shellcheck source=test/system/provider/common.bash
source "$TEST_TOP/test/system/provider/common.bash"
# shellcheck source=test/lib/provider.sh
source "$TEST_TOP/test/lib/provider.sh"

# use_mpi mpich|openmpi: as use_bed. Nothing can be fetched from inside the bed.
use_mpi() {
    require_provider
    mpi=$1
    prefix=$(fetch_software "$mpi")
    use_bed lab 1 2 0 1000
}

# their_program NAME [FLAG...]: as mpi_program.
their_program() {
    compile_once "$mpi/$1" cc -std=c11 -D_GNU_SOURCE -O1 -pthread -I"$prefix/include" \
        -I"$TEST_TOP/test/programs" "$TEST_TOP/test/programs/$1.c" -L"$prefix/lib" \
        "-Wl,-rpath,$prefix/lib" -lmpi -lm "${@:2}"
}

# start_job HOST:RANKS,... PROGRAM ARGUMENT...
start_job() {
    local mpirun ranks
    ranks=$(($(tr , + <<<"${1//s1h?:/}")))
    over_provider "$mpi" "$prefix" vmi $ranks none "$1"
    on_host s1h1 "${mpirun[@]}" "${@:2}"
}

checked_programs_pass() {
    use_mpi "$1"
    # With any provider, MPICH 5.0.2 refuses to scatter a long message that was sent as bytes.
    local largest=4000000
    [[ $mpi != mpich ]] || largest=8000
    assert_succeeds start_job s1h1:2,s1h2:1 "$(their_program netmod/traffic)" 1 2 $largest
    assert_succeeds start_job s1h1:2,s1h2:1 "$(their_program provider/windows)"
    is_long || return 0
    assert_succeeds start_job s1h1:1,s1h2:1 "$(their_program netmod/threads)"
    assert_succeeds start_job s1h1:2 "$(their_program netmod/threads)"
    VMI_VERBOSE=2 VMI_LINK_TIMEOUT=600 assert_succeeds start_job s1h1:32,s1h2:32 "$(their_program netmod/traffic)" 2 1 8000
}

test_mpich_passes_checked_programs_inside_and_between_hosts() {
    checked_programs_pass mpich
}

test_open_mpi_passes_checked_programs_inside_and_between_hosts() {
    checked_programs_pass openmpi
}

# Ranks listen on ports of this range, so only the provider's connections are reset.
PORTS=(sport '>=' :20000 and sport '<=' :20100)

has_resumed() { (($(grep -c 'resumed the link' job.out) >= $1)); }

resets_cost_nothing() {
    local job round rounds=2 host resets=0
    use_mpi "$1"
    ! is_long || rounds=20
    VMI_PORT_RANGE=20000:20100 VMI_VERBOSE=2 start_job s1h1:2,s1h2:1 \
        "$(their_program link/traffic)" until-stop >job.out 2>&1 &
    job=$!
    wait_until -t 120 test -e running
    for ((round = 0; round < rounds; round++)); do
        for host in s1h1 s1h2; do
            on_host $host ss -HtnK state established "${PORTS[@]}" >killed
            resets=$((resets + $(wc -l <killed)))
            wait_until has_resumed $((2 * resets))
        done
    done
    touch stop
    wait_for_exit $job 120
    ((resets > 0)) || skip "this kernel cannot reset a connection"
    assert_contains job.out 'traffic ok'
    assert_status 0
}

test_resets_cost_mpich_nothing() {
    resets_cost_nothing mpich
}

test_resets_cost_open_mpi_nothing() {
    resets_cost_nothing openmpi
}

# osu_validates HOSTS NAME...
osu_validates() {
    local name
    for name in "${@:2}"; do
        assert_succeeds start_job "$1" env "LD_PRELOAD=$preload" "$osu/$name" \
            --validation -i 3 -x 1 -m "4:$largest"
        assert_matches stdout "^$largest .* Pass"
        assert_lacks stdout Fail
    done
}

# conda-forge has OSU's programs only with MVAPICH, so only for MPICH's ABI.
fetch_osu() { osu=$(fetch_software mvapich)/libexec/osu-micro-benchmarks/mpi; }

# osu_passes_with LIBRARY
osu_passes_with() {
    preload=$1 largest=65536
    local pairs=(pt2pt/osu_bibw) groups=(collective/osu_allreduce)
    if is_long; then
        largest=1048576 pairs+=(pt2pt/osu_{latency,bw,mbw_mr})
        groups+=(collective/osu_{allgather,alltoall,bcast,gather,reduce,scatter,ialltoallv})
    fi
    osu_validates s1h1:2 "${pairs[@]}"
    osu_validates s1h1:1,s1h2:1 "${pairs[@]}"
    osu_validates s1h1:2,s1h2:2 "${groups[@]}"
}

test_osu_benchmarks_pass_their_validation_under_mpich() {
    fetch_osu
    use_mpi mpich
    osu_passes_with "$prefix/lib/libmpi.so.12"
}

# The translator has the name of MVAPICH's library, which is then never loaded.
test_osu_benchmarks_pass_their_validation_under_open_mpi() {
    long_only
    fetch_osu
    use_mpi openmpi
    osu_passes_with "$(their_program provider/mpich_abi -shared -fPIC -Wl,-soname,libmpi.so.0)"
}
