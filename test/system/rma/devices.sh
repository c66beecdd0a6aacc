# shellcheck shell=bash
# One-sided calls on the devices that write a peer's memory.
# shellcheck source=test/lib/rdma.sh
source "$TEST_TOP/test/lib/rdma.sh"

# writes_large_data DEVICE OPTION...
writes_large_data() {
    require_module "$1"
    use_bed netns
    write_specfile sm.xml '<device type="ucx" transports="sm"/>'
    job -np 2 "${@:2}" "$(mpi_program netmod/windows)"
    assert_figure "device $1" -gt 0
    assert_figure 'application rendezvous' -gt 200
    assert_figure 'counter chunks_zero_copy' -gt 200
    ! is_long || job -np 4 "${@:2}" "$(mpi_program rma/mixtures)"
}

test_ucx_writes_the_data_of_large_puts_and_gets() { writes_large_data ucx -specfile sm.xml; }
test_libfabric_writes_the_data_of_large_puts_and_gets() { writes_large_data ofi -specfile ofi-only; }
