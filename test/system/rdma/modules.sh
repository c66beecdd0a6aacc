# shellcheck shell=bash
# When the verbs and UCX modules are loaded, and from where.
# shellcheck source=test/lib/rdma.sh
source "$TEST_TOP/test/lib/rdma.sh"

require_no_adapter() { [[ ! -e /dev/infiniband ]] || skip "this machine has an RDMA adapter"; }

two_hosts() {
    on s1h1 mpirun -rsh "$LAB/on" -host s1h1,s1h2 "${@@Q}" "$(mpi_program rdma/stream)" 2 \
        "'cat /proc/\$PPID/maps >maps'"
}

test_auto_without_an_adapter_loads_nothing_and_says_why() {
    require_no_adapter
    use_bed lab 1 2 0 10000
    assert_succeeds two_hosts -v
    assert_matches stderr 'use tcp.*verbs: this host has no RDMA adapter'
    assert_contains maps libmpi
    assert_lacks maps 'mpich-vmi/(verbs|ucx)|libibverbs|libucp'
}

test_mst_without_an_adapter_says_so() {
    require_module verbs
    require_no_adapter
    use_bed lab 1 2 0 10000
    assert_fails two_hosts -specfile mst
    assert_matches stderr 'there is no active RDMA port.*Choose another -specfile'
}

test_a_moved_tree_uses_its_own_modules_and_names_one_that_is_missing() {
    require_module ucx
    use_bed netns
    cp -a "$TEST_PREFIX" 'moved tree'
    # shellcheck disable=SC2016 # for the rank's shell
    local command=('moved tree/bin/mpirun' -np 2 -specfile ucx-only
        -x "LD_LIBRARY_PATH=$PWD/moved tree/lib" "$(mpi_program rdma/stream)" 2
        'cat /proc/$PPID/maps >maps')
    assert_succeeds "${command[@]}"
    assert_contains maps 'moved tree/lib/mpich-vmi/ucx.so'
    assert_lacks maps 'mpich-vmi/verbs'
    rm 'moved tree/lib/mpich-vmi/ucx.so'
    assert_fails "${command[@]}"
    assert_contains stderr 'configure --with-ucx'
}
