# shellcheck shell=bash
# The UCX device on the transports that need no adapter.
# shellcheck source=test/lib/rdma.sh
source "$TEST_TOP/test/lib/rdma.sh"

test_shared_memory_carries_all_paths_at_any_setting() {
    require_module ucx
    use_bed netns
    write_specfile sm.xml '<device type="ucx" transports="sm"/>'
    carries_all_paths ucx -v -np 3 -specfile sm.xml
    assert_matches stderr 'UCX [0-9.]+ reaches rank . by .*(posix|sysv)'
    holds_at_extreme_tunables -np 3 -specfile sm.xml
}

test_tcp_carries_all_paths_between_hosts_at_any_setting() {
    require_module ucx
    use_bed lab 1 2 0 10000
    mpi_program netmod/traffic >/dev/null
    export UCX_TLS=tcp
    local hosts=(-rsh "$LAB/on" -host 's1h1,s1h2' -specfile myrinet)
    mpirun() { on s1h1 mpirun "${@@Q}"; }
    carries_all_paths ucx -v "${hosts[@]}"
    assert_matches stderr 'UCX [0-9.]+ reaches rank . by tcp/'
    holds_at_extreme_tunables "${hosts[@]}"
}

test_mmapthreshold_decides_what_stays_registered() {
    require_module ucx
    use_bed netns
    keeps_blocks_below_mmapthreshold_registered -np 2 -specfile ucx-only -x UCX_TLS=tcp
}

test_an_unknown_transport_is_named() {
    require_module ucx
    use_bed netns
    write_specfile bad.xml '<device type="ucx" transports="pigeon"/>'
    assert_fails mpirun -np 2 -specfile bad.xml "$(mpi_program rdma/stream)" 1
    assert_contains stderr 'UCX does not start on pigeon'
}

test_a_job_runs_on_current_ucx() {
    time_limit 400
    local ucx
    ucx=$("$TEST_TOP/maint/fetch-software" ucx) || skip "current UCX could not be fetched"
    mkdir build
    assert_succeeds env -C build "$TEST_TOP/configure" --disable-libmpi --enable-werror \
        --disable-lto --without-verbs "--with-ucx=$ucx" CFLAGS=-O1
    assert_contains stdout 'verbs  no (--without-verbs)'
    local version
    version=$(sed -n 's/^ *ucx *yes, version //p' stdout)
    assert_succeeds make -C build lib/mpich-vmi/ucx.so
    cp -a "$TEST_PREFIX" tree
    install -D build/lib/mpich-vmi/ucx.so tree/lib/mpich-vmi/ucx.so
    mpirun() { "$TEST_TOP/test/beds/netns" tree/bin/mpirun -x "LD_LIBRARY_PATH=$PWD/tree/lib" "$@"; }
    local transport
    for transport in sm tcp; do
        carries_all_paths ucx -v -np 3 -specfile ucx-only -x UCX_TLS=$transport
        assert_contains stderr "UCX $version reaches"
    done
}
