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
    local hosts=(-rsh "$LAB/on" -host 's1h1,s1h2' -specfile myrinet)
    mpirun() { on s1h1 mpirun "${@@Q}"; }
    carries_all_paths ucx -v "${hosts[@]}"
    assert_matches stderr 'UCX [0-9.]+ reaches rank . by tcp/'
    holds_at_extreme_tunables "${hosts[@]}"
}

test_myrinet_on_one_host_needs_no_fabric() {
    local name
    mpicc "$TEST_TOP/examples/cpi.c" -lm -o cpi
    for name in myrinet xsite-myrinet-tcp; do
        assert_succeeds mpirun -specfile $name -eagerlen 16384 ./cpi
        assert_contains stdout ' 3.14159'
        assert_empty stderr
    done
}

# The ports that rank 0 listens on, as ADDRESS:PORT, go to the file "ports".
list_ports() {
    on s1h1 mpirun -rsh "$LAB/on" "$@" "$(mpi_program rdma/stream)" 2 \
        "'ss -Hltnp | grep pid=\$PPID, | tr -s \" \" | cut -d\" \" -f4 >ports'"
}

test_its_tcp_listens_only_where_the_job_may() {
    require_module ucx
    use_bed lab 1 2 0 10000
    on s1h1 'ip link add spare type veth && ip address add 172.30.0.1/24 dev spare &&
        ip link set spare up && ip link set veth0 up'
    assert_succeeds list_ports -np 2 -specfile ucx-only
    assert test "$(wc -l <ports)" -ge 2
    assert_not grep -vE '^(127.0.0.1|\[::1\]):' ports
    assert_succeeds list_ports -host s1h1,s1h2 -specfile myrinet -iface 10.1.0.0/16 \
        -port-range 21000:21099
    assert test "$(wc -l <ports)" -ge 2
    assert_not grep -v '^10.1.0.1:210..$' ports
}

# A site's own UCX_TLS may let in TCP, and an adapter's file says nothing of its ports.
test_auto_prefers_our_tcp_to_that_of_ucx() {
    require_module ucx
    use_bed lab 1 2 0 10000
    mpirun() { on s1h1 mpirun "${@@Q}"; }
    cat >with-adapter <<'END'
mount -t tmpfs none /dev && mkdir /dev/infiniband /dev/shm && : >/dev/infiniband/uverbs0 && exec "$@"
END
    job -v -rsh "$LAB/on" -host s1h1,s1h2 -x UCX_TLS=all unshare -m sh with-adapter \
        "$(mpi_program rdma/stream)" 1
    assert_matches stderr 'uses tcp; ucx: .*UCX finds no fabric, only tcp/'
    assert_figure 'device ucx' -eq 0
    assert_figure 'device tcp' -gt 0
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
    require_module ucx
    local ucx version transport
    in_bed netns -- true # skips where there can be no bed
    ucx=$(fetch_software ucx)
    mkdir build
    assert_succeeds env -C build "$TEST_TOP/configure" --disable-libmpi --enable-werror \
        --disable-lto --without-verbs "--with-ucx=$ucx" CFLAGS=-O1
    assert_contains stdout 'verbs  no (--without-verbs)'
    version=$(sed -n 's/^ *ucx *yes, version //p' stdout)
    assert_succeeds make -C build -j2 lib/mpich-vmi/ucx.so
    cp -a "$TEST_PREFIX" tree
    install -D build/lib/mpich-vmi/ucx.so tree/lib/mpich-vmi/ucx.so
    mpirun() { "$TEST_TOP/test/beds/netns" tree/bin/mpirun -x "LD_LIBRARY_PATH=$PWD/tree/lib" "$@"; }
    for transport in sm tcp; do
        local options=(-specfile ucx-only -x "UCX_TLS=$transport")
        carries_all_paths ucx -v -np 3 "${options[@]}"
        assert_contains stderr "UCX $version reaches"
        holds_at_extreme_tunables -np 3 "${options[@]}"
        job -np 2 "${options[@]}" "$(mpi_program rdma/memory)" replace fork
    done
    survives_faults ucx -specfile ucx-only -x UCX_TLS=sm
}
