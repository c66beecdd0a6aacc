# shellcheck shell=bash
# What each tunable of the three paths does, as -stats shows it.

# burst COUNT SIZE [MPIRUN_OPTION...]
burst() {
    rm -f sent received
    assert_succeeds mpirun -np 2 -stats "${@:3}" "$(mpi_program netmod/burst)" "$1" "$2" \
        ${MANNER:+"$MANNER"}
}

assert_paths() {
    assert_matches stderr "^stats: application short messages=$1 "
    assert_matches stderr "^stats: application eager messages=$2 "
    assert_matches stderr "^stats: application rendezvous messages=$3 "
}

assert_counter() { assert_matches stderr "^stats: counter $1=$2\$"; }

test_eagerlen_is_the_largest_message_without_a_handshake() {
    burst 5 16384
    assert_paths 5 0 0
    burst 5 16385
    assert_paths 0 0 5
    burst 5 1000 -eagerlen 1000 -specfile tcp-only
    assert_paths 0 5 0
    burst 5 1001 -eagerlen 1000 -specfile tcp-only
    assert_paths 0 0 5
    burst 5 1 -eagerlen 0
    assert_paths 0 0 5
    burst 2 1048576 -eagerlen 1M
    assert_paths 0 2 0
}

test_tcp_has_its_own_eagerlen_which_is_larger_for_a_lone_message() {
    MANNER=untested burst 5 65535 -specfile tcp-only
    assert_paths 0 5 0
    MANNER=untested burst 5 65537 -specfile tcp-only -eagerlen auto
    assert_paths 0 1 4
    burst 2 524288 -specfile tcp-only
    assert_paths 0 2 0
    burst 1 524289 -specfile tcp-only
    assert_paths 0 0 1
}

test_short_messages_stop_at_the_credits() {
    burst 50 8
    assert_paths 32 18 0
    burst 50 8 -short-rdma-credits 1
    assert_paths 1 49 0
    burst 50 8 -short-rdma-credits 45
    assert_paths 45 5 0
}

test_disable_short_rdma_leaves_only_the_eager_path() {
    burst 50 8 -disable-short-rdma
    assert_paths 0 50 0
}

# 200 messages of 8 KiB are about twice what the receiver's memory takes.
test_eagerisendcopy_lets_a_send_complete_when_there_is_no_room() {
    burst 200 8192 -eagerisendcopy 8192
    assert_contains stdout '200 completed at once'
    assert_counter isend_copied 104
    assert_counter isend_held 0
    burst 200 8192 -eagerisendcopy 8191
    assert_contains stdout '96 completed at once'
    assert_counter isend_copied 0
    assert_counter isend_held 104
}

test_eagerunexcount_limits_the_pooled_buffers() {
    for specfile in auto tcp-only; do
        burst 50 100 -eagerunexcount 20 -specfile "$specfile"
        assert_counter unexpected_pooled 20
        assert_counter unexpected_copied_out 30
    done
}

test_rdmachunk_and_rdmapipeline_shape_a_transfer() {
    for specfile in auto tcp-only; do
        burst 1 4194304 -specfile "$specfile"
        assert_counter chunks 16
        burst 1 4194304 -specfile "$specfile" -rdmachunk 64k -rdmapipeline 7
        assert_counter chunks 64
        assert_counter chunks_in_flight_peak 7
        burst 1 4194304 -specfile "$specfile" -rdmachunk 4k -rdmapipeline 1
        assert_counter chunks 1024
        assert_counter chunks_in_flight_peak 1
    done
}

test_single_copy_falls_back_by_itself() {
    MANNER=confined burst 3 1048576
    assert_counter chunks 12
    assert_counter chunks_zero_copy 0
    burst 3 1048576 -disable-single-copy
    assert_counter chunks_zero_copy 0
    burst 3 1048576 -vv
    ! grep -q 'single-copy transfer failed' stderr || skip "this machine forbids single copies"
    assert_counter chunks_zero_copy 12
}

test_tunables_and_counters_are_mpi_t_variables() {
    assert_succeeds mpirun -np 2 -specfile tcp -rdmachunk 64k "$(mpi_program netmod/tool_variables)"
    assert_contains stdout 'rank 0: specfile tcp, rdmachunk 65536, rendezvous bytes 300000'
    assert_contains stdout 'rank 1: specfile tcp, rdmachunk 65536, rendezvous bytes 0'
}
