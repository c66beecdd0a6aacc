# shellcheck shell=bash
# The libfabric device on providers that are only played, by test/unit/device/ofi_rules.c.
# shellcheck source=test/lib/ofi.sh
source "$TEST_TOP/test/lib/ofi.sh"

only_ofi=(-np 2 -specfile ofi-only)

test_each_providers_modes_and_registration_rules_are_honoured() {
    on_one_host
    local rules
    for rules in 'cxi endpoint allocated short-keys' \
        'efa local allocated virtual greedy blind unordered' 'opx context2 old-names blind' \
        'opx context2 old-names virtual' \
        'psm2 context2 prefix local endpoint raw virtual busy unordered'; do
        # shellcheck disable=SC2086 # a list of words
        playing $rules
        carries_all_paths ofi -v -np 3 -specfile ofi-only "${played[@]}"
        assert_contains stderr "ofi uses the provider ${rules%% *} "
    done
}

test_providers_are_told_the_job_and_of_a_kernel_whose_fork_needs_care() {
    on_one_host
    playing opx talkative
    job "${only_ofi[@]}" "${played[@]}" "$(mpi_program rdma/stream)" 1
    assert_count stderr '^FI_OPX_UUID=[0-9a-f]{32}$' 2
    assert_count stderr '^FI_PSM2_UUID=[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$' 2
    mv stderr first
    job "${only_ofi[@]}" "${played[@]}" setarch --uname-2.6 "$(mpi_program rdma/stream)" 1
    assert_count stderr '^FI_EFA_FORK_SAFE=1$' 2
    assert_equal 2 "$(grep -h '^FI_OPX_UUID' first stderr | sort -u | wc -l)"
}

test_the_device_conforms_under_all_rules_at_once() {
    on_one_host
    playing cxi context2 prefix local endpoint allocated raw virtual busy unordered
    assert_succeeds env "${played[1]}" "${played[3]}" "${played[5]}" \
        "$TEST_BUILD/test/unit/device/conformance_test" ofi
}

test_a_provider_with_small_messages_and_no_injection_carries_all_sizes() {
    on_one_host
    playing efa small prefix local unordered busy
    job "${only_ofi[@]}" "${played[@]}" "$(mpi_program netmod/traffic)" 1 3 300000
    assert_figure 'application rendezvous' -gt 0
    assert_figure 'device ofi' -gt 0
}

test_registrations_are_cached_and_follow_the_applications_memory() {
    on_one_host
    playing efa local allocated virtual
    keeps_blocks_below_mmapthreshold_registered "${only_ofi[@]}" "${played[@]}"
    never_sends_stale_pages "${only_ofi[@]}" "${played[@]}"
}

test_few_buffers_serve_many_peers() {
    on_one_host
    playing efa local allocated virtual
    ulimit -l 256
    job -np 6 -specfile ofi-only "${played[@]}" "$(mpi_program netmod/traffic)" 1 2 100000
}

test_a_packet_without_the_receivers_secret_is_not_heard() {
    on_one_host
    playing cxi stranger
    carries_all_paths ofi "${only_ofi[@]}" "${played[@]}"
}

test_a_fabric_that_fails_or_stays_silent_ends_the_job() {
    on_one_host
    playing cxi failing
    mpirun "${only_ofi[@]}" "${played[@]}" "$(mpi_program rdma/stream)" 100 2>failing &
    local other=$!
    playing cxi deaf
    assert_fails mpirun "${only_ofi[@]}" "${played[@]}" -link-timeout 3 "$(mpi_program rdma/stream)" 1
    assert_contains stderr 'provider cxi failed on cxi'
    assert_contains stderr 'no answer in 3 s'
    assert_not wait $other
    assert_matches failing 'no link from rank . to rank .*provider cxi failed on cxi.: No route to host'
}

test_a_provider_that_refuses_for_ever_or_loses_a_write_ends_the_job() {
    long_only
    on_one_host
    local stream case others=() other
    stream=$(mpi_program rdma/stream)
    for case in 'tcp severed' 'cxi severed' 'cxi no-receives' 'tcp forgetful'; do
        # shellcheck disable=SC2086 # a list of words
        playing $case
        mpirun "${only_ofi[@]}" "${played[@]}" -link-timeout 3 "$stream" 100 2>"$case" &
        others+=($!)
    done
    for other in "${others[@]}"; do
        assert_not wait "$other"
    done
    assert_matches 'tcp severed' 'provider tcp failed on tcp.: it has taken no packet for 3 s'
    assert_matches 'cxi severed' 'provider cxi failed on cxi.: it has taken no packet for 3 s'
    assert_matches 'cxi no-receives' 'provider cxi (takes no receive buffer|failed .* no answer in 3 s)'
    assert_contains 'tcp forgetful' 'it has lost a write'
}

test_a_provider_may_stay_full_while_a_peer_takes_nothing() {
    long_only
    on_one_host
    playing cxi stalling
    job "${only_ofi[@]}" "${played[@]}" -link-timeout 2 "$(mpi_program rdma/stream)" 100
}

test_chunks_are_streamed_if_the_provider_keeps_refusing_to_write() {
    on_one_host
    playing cxi no-writes
    job "${only_ofi[@]}" "${played[@]}" "$(mpi_program rdma/stream)" 20
    assert_figure 'counter chunks' -gt 0
    assert_figure 'counter chunks_zero_copy' -eq 0
}

test_a_job_goes_on_when_one_of_two_rails_fails() {
    on_one_host
    playing cxi endpoint failing
    write_specfile rails.xml '<device type="ofi"><rail/><rail/></device>'
    job -np 2 -specfile rails.xml "${played[@]}" "$(mpi_program rdma/stream)" 100
    assert_matches stderr 'lost a rail to rank .*goes on with 1: .*No route to host'
}

test_a_packet_that_is_lost_in_silence_ends_the_job() {
    long_only
    on_one_host
    time_limit 120
    playing cxi lossy
    assert_fails mpirun "${only_ofi[@]}" "${played[@]}" "$(mpi_program rdma/stream)" 100
    assert_contains stderr 'it has lost packets'
}

test_the_ranks_of_a_host_take_turns_at_its_adapters() {
    on_one_host
    playing cxi
    job -vvvv -np 4 -specfile ofi-only "${played[@]}" "$(mpi_program rdma/stream)" 1
    assert_count stderr 'rank [02]: ofi uses the provider cxi .* on cxi0' 2
    assert_count stderr 'rank [13]: ofi uses the provider cxi .* on cxi1' 2
    write_specfile named.xml '<device type="ofi" adapter="cxi1"/>'
    job -vvvv -np 2 -specfile named.xml "${played[@]}" "$(mpi_program rdma/stream)" 1
    assert_count stderr 'ofi uses the provider cxi .* on cxi1' 2
}

test_our_own_provider_is_taken_only_by_name() {
    on_one_host
    playing vmi
    assert_fails mpirun "${only_ofi[@]}" "${played[@]}" "$(mpi_program rdma/stream)" 1
    assert_contains stderr 'has no provider that works here'
    write_specfile named.xml '<device type="ofi" provider="vmi"/>'
    carries_all_paths ofi -np 2 -specfile named.xml "${played[@]}"
}

# with_slingshot OPTION...: a job under auto, whose ranks see that adapter's file.
with_slingshot() {
    echo 'mount -t tmpfs none /dev && mkdir /dev/shm && : >/dev/cxi0 && exec "$@"' >with-adapter
    job -v "$@" unshare -m sh with-adapter "$(mpi_program rdma/stream)" 1
}

test_auto_takes_it_only_for_a_fabric_that_answers() {
    on_two_hosts
    playing cxi endpoint allocated
    with_slingshot "${played[@]}"
    assert_figure 'device ofi' -gt 0
    assert_figure 'device tcp' -eq 0
    playing cxi deaf
    with_slingshot "${played[@]}"
    assert_matches stderr 'uses tcp; ofi: .*no answer through'
    assert_figure 'device ofi' -eq 0
    playing cxi unreachable
    with_slingshot "${played[@]}"
    assert_matches stderr 'uses tcp; ofi: .*No route to host'
    with_slingshot -x FI_PROVIDER=tcp
    assert_matches stderr 'use tcp.*ofi: .*no provider that works here between hosts among cxi,efa'
}

test_auto_without_such_an_adapter_loads_nothing() {
    on_two_hosts
    [[ ! $(compgen -G '/dev/cxi*' || compgen -G '/dev/hfi1*') && ! -e /dev/infiniband ]] ||
        skip "this machine has an adapter"
    # shellcheck disable=SC2016 # for the rank's shell
    assert_succeeds mpirun -v "$(mpi_program rdma/stream)" 2 'cat /proc/$PPID/maps >maps'
    assert_matches stderr 'use tcp.*ofi: this host has no EFA, Slingshot or Omni-Path adapter'
    assert_contains maps libmpi
    assert_lacks maps 'mpich-vmi/ofi|libfabric'
}
