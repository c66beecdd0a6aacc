# shellcheck shell=bash
# verbs, and UCX's rc, on the real libibverbs in the Soft-RoCE guest. A boot is slow, so each test
# runs several of the functions below it.
# shellcheck source=test/lib/rdma.sh
source "$TEST_TOP/test/lib/rdma.sh"

# in_guest FUNCTION...: the limits are for a machine that gives the guest a tenth of a core.
in_guest() {
    require_module verbs
    require_module ucx
    time_limit 1900
    local name
    for name in netmod/{traffic,burst} rdma/{memory,stream,last_word}; do
        mpi_program "$name" >/dev/null
    done
    VM_TIMEOUT=1800 in_bed rdma-vm -- call_each "$@"
}

# Goes on after a failure, so that one boot shows them all.
call_each() {
    local name began failed=()
    export MPIEXEC_TIMEOUT=600 VMI_LINK_TIMEOUT=300 VMI_DISABLE_PROFILING=1
    export HWLOC_PLUGINS_PATH='' HWLOC_COMPONENTS=-x86
    # Hosts that differ only in name. Soft-RoCE serves no network namespace but the first.
    # shellcheck disable=SC2016 # for that script
    printf '#!/bin/sh\nhost=$1; shift; exec unshare -u sh -c "hostname $host; $*"\n' >rsh
    chmod +x rsh
    for name; do
        began=$SECONDS
        "$name" & # not in a condition, which would turn set -e off
        wait $! || failed+=("$name")
        echo "$name: $((SECONDS - began)) s"
    done
    ((${#failed[@]} == 0)) || fail "${failed[*]}"
}

one_host=(-np 2 -specfile verbs-only)
two_hosts=(-rsh ./rsh -host 'a,b')
ucx_rc=(-specfile myrinet -x UCX_TLS=rc -x UCX_NET_DEVICES=rxe0:1)

suite_sample=(pt2pt/{sendrecv2,eagerdt,bottom,mprobe} rma/{test1,test4,transpose2,large_small_acc})

test_devices_conform_and_pass_a_sample_of_mpichs_suite() {
    long_only
    [[ -x $TEST_BUILD/test/unit/device/conformance_test ]] || skip "it needs make unit-programs"
    time_limit 1900
    # Compiles the sample, which the guest would be slow to do.
    assert_succeeds "$TEST_TOP/test/mpich/run" -prefix "$TEST_PREFIX" -over shm "${suite_sample[@]}"
    SUITE=$("$TEST_TOP/test/mpich/prepare" "$TEST_PREFIX")
    export SUITE
    in_guest devices_conform suite_sample_passes
}

devices_conform() {
    assert_succeeds "$TEST_BUILD/test/unit/device/conformance_test" verbs verbs-2-rails ucx-rc
}

suite_sample_passes() {
    # shellcheck source=test/mpich/case.sh
    source "$TEST_TOP/test/mpich/case.sh"
    local name
    for name in "${suite_sample[@]}"; do
        SUITE_OPTIONS='-specfile verbs-only' run_suite_test shm "$SUITE/$name" 2
    done
}

# See test/unit/device/adapters.h.
test_other_adapters_are_played_and_ucx_is_probed() {
    [[ -x $TEST_BUILD/test/unit/device/verbs_on_adapters ]] || skip "it needs make unit-programs"
    in_guest verbs_is_right_on_played_adapters a_job_spreads_over_infiniband_adapters \
        cap_ipc_lock_lifts_a_low_memlock ucx_is_used_only_where_it_is_answered
}

verbs_is_right_on_played_adapters() {
    assert_succeeds "$TEST_BUILD/test/unit/device/verbs_on_adapters"
}

a_job_spreads_over_infiniband_adapters() {
    job -vvvv -rsh ./rsh -host a:2,b -specfile mst \
        env "LD_PRELOAD=$TEST_BUILD/test/unit/device/adapters.so" "$(mpi_program rdma/stream)" 2
    assert_matches stderr 'rank 0: verbs uses mlx5_1 port 1: InfiniBand, .* P_Key 0x8012'
    assert_contains stderr 'rank 1: verbs uses mlx5_2 port 1'
    assert_figure 'counter chunks_zero_copy' -gt 0
}

cap_ipc_lock_lifts_a_low_memlock() {
    ulimit -l 16
    job -np 2 -specfile verbs-only "$(mpi_program rdma/memory)" reuse 200000
    assert_figure 'counter registration_hits' -ge 14
}

# a and b share rxe0. c has only rxe1, which does not reach it.
ucx_is_used_only_where_it_is_answered() {
    pretend_that_the_fabrics_meet
    write_specfile first.xml '<device type="ucx" transports="rc" adapter="rxe0" gid="1"/><device type="tcp"/>'
    sed s/rxe0/rxe1/g first.xml >second.xml
    local stream
    stream=$(mpi_program rdma/stream)
    job -v -timeout 120 -rsh ./rsh -host a,b,c -np 2 -env VMI_SPECFILE first.xml "$stream" 1 : \
        -np 1 -env VMI_SPECFILE second.xml "$stream" 1
    assert_figure 'device ucx' -gt 0
    assert_matches stderr 'the link to rank 2 uses tcp; ucx: .*gets no answer'
    assert_lacks stderr 'rank 0: the link to rank 1 uses tcp'
}

# With these the queue pairs connect, as on separate InfiniBand fabrics, and only a probe tells.
pretend_that_the_fabrics_meet() {
    ip neighbour replace 10.77.1.1 dev rail0 lladdr 02:00:00:00:00:01
    ip neighbour replace 10.77.0.1 dev rail1 lladdr 02:00:00:00:00:01
}

test_verbs_survives_faults_and_rc_holds_at_extremes() {
    long_only
    in_guest verbs_survives_faults rc_holds_at_extremes
}

rc_holds_at_extremes() { holds_at_extreme_tunables "${two_hosts[@]}" "${ucx_rc[@]}"; }

test_current_ucx_stripes_puts_over_its_rails() {
    long_only
    CURRENT_UCX=$(fetch_software ucx)
    export CURRENT_UCX
    in_guest both_rails_of_ucx_carry_chunks
}

packets_sent_by() { rdma -j statistic show link "$1/1" | jq '.[0].sent_pkts'; }

# The variable keeps UCX from pairing rxe0 with rxe1.
both_rails_of_ucx_carry_chunks() {
    write_specfile two.xml '<device type="ucx" transports="rc"><rail adapter="rxe0" gid="1"/>
        <rail adapter="rxe1" gid="1"/></device>'
    job "${two_hosts[@]}" -specfile two.xml -x UCX_IB_ROCE_LOCAL_SUBNET=y \
        env "LD_LIBRARY_PATH=$CURRENT_UCX/lib" "$(mpi_program rdma/stream)" 10
    assert test "$(packets_sent_by rxe1)" -gt 300
}

test_verbs_carries_mpi() {
    in_guest auto_picks_verbs verbs_holds_at_extremes a_chunk_may_exceed_the_largest_message \
        a_transfer_pins_only_its_pipeline a_late_receiver_loses_nothing verbs_caches_safely \
        low_memlock_gives_copies_or_advice ucx_names_a_low_memlock bad_rails_are_named \
        ucx_names_a_dead_link
}

auto_picks_verbs() {
    carries_all_paths verbs -v "${two_hosts[@]}"
    assert_contains stderr 'links between hosts use verbs'
    assert_contains stderr 'verbs uses rxe0 port 1: RoCE, GID 1, MTU 4096, traffic class 106'
}

verbs_survives_faults() { survives_faults verbs -specfile verbs-only; }

verbs_holds_at_extremes() { holds_at_extreme_tunables "${one_host[@]}"; }

# Soft-RoCE's is 8 MiB.
a_chunk_may_exceed_the_largest_message() {
    job "${one_host[@]}" -rdmachunk 1G -mmapthreshold 0 "$(mpi_program rdma/memory)" once 9000000
    assert_figure 'counter chunks_zero_copy' -eq 1
}

# More messages than the shared receive queue has buffers.
a_late_receiver_loses_nothing() {
    assert_succeeds mpirun "${one_host[@]}" "$(mpi_program netmod/burst)" 1000 100
}

verbs_caches_safely() {
    never_sends_stale_pages "${one_host[@]}"
    keeps_blocks_below_mmapthreshold_registered "${one_host[@]}"
}

# Root may pin any amount unless it gives up this capability.
with_memlock() {
    setpriv --bounding-set -ipc_lock prlimit "--memlock=$(($1 * 1024))" mpirun "${@:2}"
}

# Four chunks fit under the limit, beside the device's buffers; eight would not.
a_transfer_pins_only_its_pipeline() {
    assert_succeeds with_memlock 1024 -stats "${one_host[@]}" -rdmachunk 128k -rdmapipeline 4 \
        -registration-cache 0 "$(mpi_program rdma/memory)" once $((32 * 128 * 1024))
    assert_figure 'counter chunks_zero_copy' -eq 32
    assert_figure 'counter chunks_in_flight_peak' -eq 4
}

low_memlock_gives_copies_or_advice() {
    local stream
    stream=$(mpi_program rdma/stream)
    assert_succeeds with_memlock 256 -vv -stats "${one_host[@]}" "$stream" 3
    assert_contains stderr 'so they are copied instead; raise ulimit -l'
    assert_figure 'counter chunks_zero_copy' -lt "$(figure 'counter chunks')"
    assert_fails with_memlock 16 "${one_host[@]}" "$stream" 1
    assert_contains stderr 'locked memory is limited to 16 KiB. Run "ulimit -l unlimited"'
}

ucx_names_a_low_memlock() {
    local limit
    for limit in 16 1024; do
        assert_fails with_memlock $limit -timeout 120 "${two_hosts[@]}" "${ucx_rc[@]}" \
            "$(mpi_program rdma/stream)" 1
        assert_contains stderr "limited to $limit KiB. Run \"ulimit -l unlimited\""
    done
}

bad_rails_are_named() {
    write_specfile bad.xml '<device type="verbs" adapter="mlx5_9"/>'
    assert_fails mpirun -np 2 -specfile bad.xml "$(mpi_program rdma/stream)" 1
    assert_matches stderr 'no active RDMA port on adapter mlx5_9 \(rxe0 port 1 is active, rxe1'
    write_specfile bad.xml '<device type="verbs" adapter="rxe1" gid="7"/>'
    assert_fails mpirun -np 2 -specfile bad.xml "$(mpi_program rdma/stream)" 1
    assert_contains stderr 'rxe1 port 1 has no GID 7'
}

# Leaves rail0 down.
ucx_names_a_dead_link() {
    assert_fails mpirun -timeout 120 "${two_hosts[@]}" "${ucx_rc[@]}" "$(mpi_program rdma/stream)" 4 \
        'ip link set rail0 down'
    assert_matches stderr 'no link from rank . to rank . on .*: UCX failed on rc_verbs/rxe0:1'
}

test_rails_fail_over_and_sites_mix_devices() {
    long_only
    in_guest each_site_uses_its_own_device ucx_never_sends_stale_pages \
        hosts_with_no_fabric_between_them_use_tcp a_send_that_is_lost_in_finalize_ends_the_job \
        a_job_outlives_a_rail the_last_rail_is_named
}

each_site_uses_its_own_device() {
    start_crm
    local subjob=(mpirun -stats -grid-procs 4 -grid-crm "$CRM" -key mixed -rsh ./rsh) stream
    stream=$(mpi_program rdma/stream)
    "${subjob[@]}" -site west -host c,d -specfile xsite-myrinet-tcp -x UCX_TLS=rc \
        -x UCX_NET_DEVICES=rxe0:1 "$stream" 2 &>west.log &
    assert_succeeds "${subjob[@]}" -site east -grid-root -host a,b -specfile xsite-mst-tcp "$stream" 2
    wait_for_exit $! 300
    assert_status 0
    cat west.log stderr >both
    local device
    for device in verbs ucx tcp; do
        assert_matches both "^stats: device $device messages=[1-9]"
    done
}

ucx_never_sends_stale_pages() {
    write_specfile rc.xml '<device type="ucx" transports="rc" adapter="rxe0" gid="1"/>'
    never_sends_stale_pages -v "${two_hosts[@]}" -specfile rc.xml
    assert_contains stderr 'by rc_verbs/rxe0:1'
}

# a and b share rxe0. c has only rxe1, which does not reach it, and d has no adapter.
hosts_with_no_fabric_between_them_use_tcp() {
    pretend_that_the_fabrics_meet
    # shellcheck disable=SC2016 # for the rank's shell
    job -v -rsh ./rsh -host a,b,c,d unshare -m sh -c 'case $(hostname) in
        c) mount --bind /dev/null /dev/infiniband/uverbs0 ;;
        d) mount -t tmpfs none /dev/infiniband ;;
        esac; exec "$0" 1' "$(mpi_program rdma/stream)"
    assert_figure 'device verbs' -gt 0
    assert_figure 'device tcp' -gt 0
    assert_matches stderr 'the link to rank 2 uses tcp; verbs: .*gets no answer'
    assert_contains stderr 'the link to rank 3 uses tcp; d does not use verbs'
}

# After the neighbours above. The only message is accepted, and then never arrives.
a_send_that_is_lost_in_finalize_ends_the_job() {
    write_specfile a.xml '<device type="verbs" adapter="rxe0"/>'
    write_specfile b.xml '<device type="verbs" adapter="rxe1"/>'
    local program
    program=$(mpi_program rdma/last_word)
    VMI_LINK_TIMEOUT=5 assert_fails mpirun -timeout 120 \
        -np 1 -env VMI_SPECFILE a.xml "$program" : -np 1 -env VMI_SPECFILE b.xml "$program"
    assert_matches stderr 'no link from rank 0 to rank 1 .*: RDMA failed'
}

a_job_outlives_a_rail() {
    # With TCP to fall back on, both rails are probed first.
    write_specfile two.xml '<device type="verbs"><rail adapter="rxe0"/>
        <rail mtu="1024"/></device><device type="tcp"/>'
    local count='rdma -j statistic show link rxe1/1 | jq ".[0].sent_pkts"'
    sh -c "$count" >before
    job -np 3 -specfile two.xml -rdmachunk 32k "$(mpi_program rdma/stream)" 6 \
        "$count >after; ip link set rail0 down"
    assert_figure 'device tcp' -eq 0
    assert test "$(<after)" -gt $(($(<before) + 1000))
    assert_matches stderr 'lost a rail to rank . on .*, and goes on with 1: .* adapter rxe0 port 1'
}

# rail0 is still down.
the_last_rail_is_named() {
    assert_fails mpirun "${one_host[@]}" "$(mpi_program rdma/stream)" 4 \
        'ip link set rail1 down'
    assert_matches stderr 'no link from rank . to rank . on .*: RDMA failed on adapter rxe1 port 1: [a-zA-Z]'
    assert_contains stderr 'the port is down'
}
