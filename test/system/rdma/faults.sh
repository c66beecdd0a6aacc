# shellcheck shell=bash
# The protocols, over devices that refuse, delay and fail. See test/unit/device/faults.h.
# shellcheck source=test/lib/rdma.sh
source "$TEST_TOP/test/lib/rdma.sh"

# survives_faults DEVICE OPTION...
survives_faults() {
    local faults=$TEST_BUILD/test/unit/device/faults.so seed last=4
    local settings=('-eagerlen 16k' '-rdmachunk 8k -rdmapipeline 3' '-eagerlen 0 -rdmachunk 64k'
        '-eagerlen 1M -short-rdma-credits 2')
    [[ -f $faults ]] || skip "make unit-programs builds $faults"
    if is_long; then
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

test_messages_survive_faults_in_shared_memory() { survives_faults shm; }

test_messages_survive_faults_in_ucx() {
    require_module ucx
    use_bed netns
    survives_faults ucx -specfile ucx-only -x UCX_TLS=sm
}
