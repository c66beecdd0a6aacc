# shellcheck shell=bash
# The libfabric device on the verbs provider, in the Soft-RoCE guest.
# shellcheck source=test/lib/ofi.sh
source "$TEST_TOP/test/lib/ofi.sh"

suite_sample=(pt2pt/{sendrecv2,eagerdt,bottom,mprobe} coll/{allred2,alltoallv}
    rma/{test1,test4,transpose2,large_small_acc})

test_it_conforms_and_passes_a_sample_of_mpichs_suite() {
    long_only
    require_module ofi
    [[ -x $TEST_BUILD/test/unit/device/conformance_test ]] || skip "it needs make unit-programs"
    time_limit 1900
    # The guest would be slow to compile these.
    mpi_program netmod/traffic >/dev/null
    mpi_program rdma/memory >/dev/null
    assert_succeeds "$TEST_TOP/test/mpich/run" -prefix "$TEST_PREFIX" -over shm "${suite_sample[@]}"
    SUITE=$("$TEST_TOP/test/mpich/prepare" "$TEST_PREFIX")
    export SUITE
    VM_TIMEOUT=1800 in_bed rdma-vm -- in_guest
}

in_guest() {
    export MPIEXEC_TIMEOUT=600 VMI_LINK_TIMEOUT=300 VMI_DISABLE_PROFILING=1
    export HWLOC_PLUGINS_PATH='' HWLOC_COMPONENTS=-x86 FI_PROVIDER=verbs
    carries_all_paths ofi -v -np 2 -specfile ofi-only
    grep 'ofi uses' stderr >provider
    assert_matches provider 'ofi uses the provider verbs;ofi_rxm .* on rxe'
    # Several times, so that some job gets a packet while it closes, which can crash ofi_rxm.
    for _ in {1..12}; do
        never_sends_stale_pages -np 2 -specfile ofi-only
    done
    # shellcheck source=test/mpich/case.sh
    source "$TEST_TOP/test/mpich/case.sh"
    local name
    for name in "${suite_sample[@]}"; do
        SUITE_OPTIONS='-specfile ofi-only' run_suite_test shm "$SUITE/$name" 2
    done
    assert_succeeds "$TEST_BUILD/test/unit/device/conformance_test" ofi
}
