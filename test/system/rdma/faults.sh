# shellcheck shell=bash
# The protocols, over devices that refuse, delay and fail. See test/unit/device/faults.h.
# shellcheck source=test/lib/rdma.sh
source "$TEST_TOP/test/lib/rdma.sh"

test_messages_survive_faults_in_shared_memory() { survives_faults shm; }

test_messages_survive_faults_in_ucx() {
    require_module ucx
    use_bed netns
    survives_faults ucx -specfile ucx-only -x UCX_TLS=sm
}
