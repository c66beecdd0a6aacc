# shellcheck shell=bash
# Order, content and matching, on each device and at the extremes of the tunables.

# passes_on SPECFILE RANKS PROGRAM [ARGUMENT...]
passes_on() {
    assert_succeeds mpirun -np "$2" -specfile "$1" "$(mpi_program "netmod/$3")" "${@:4}"
    assert_count stdout '^ok$' 1
}

traffic_holds_at_the_extremes() {
    local flags seed=1 rounds=4
    ! is_long || rounds=100
    while read -ra flags; do
        assert_succeeds mpirun -np 3 -specfile "$1" "${flags[@]}" \
            "$(mpi_program netmod/traffic)" $((seed++)) "$rounds" </dev/null
        assert_count stdout '^ok$' 1
    done <<'SETTINGS'
-eagerlen 16384
-eagerlen 0
-eagerlen 1M -eagerisendcopy 1M
-eagerlen 1M -eagerisendcopy 0 -eagerunexcount 0
-short-rdma-credits 1
-disable-short-rdma
-eagerlen 0 -rdmachunk 4K -rdmapipeline 1 -short-rdma-credits 1
-rdmachunk 4K -rdmapipeline 4096
-rdmachunk 5001 -disable-single-copy
SETTINGS
}

test_order_and_content_hold_at_the_extremes_on_shared_memory() {
    ! is_long || time_limit 600
    traffic_holds_at_the_extremes auto
}

test_order_and_content_hold_at_the_extremes_on_tcp() {
    ! is_long || time_limit 600
    traffic_holds_at_the_extremes tcp-only
}

test_order_and_content_hold_with_more_peers_than_rings() {
    passes_on auto 36 traffic 20 7 2000
}

test_sites_with_different_tunables_understand_each_other() {
    local program first
    program=$(mpi_program netmod/traffic)
    start_crm
    local grid=(-np 2 -grid-procs 4 -grid-crm "$CRM" -key mixed)
    mpirun "${grid[@]}" -eagerlen 0 -wan-eagerlen 0 -rdmachunk 4K -rdmapipeline 2 \
        "$program" 21 4 >first.out &
    first=$!
    assert_succeeds mpirun "${grid[@]}" -eagerlen 1M -rdmachunk 1M "$program" 21 4
    wait_for_exit "$first"
    assert_status 0
    assert_equal ok "$(cat stdout first.out)"
}

test_data_that_came_too_early_is_sent_again() {
    passes_on auto 2 late_receives 1 300
    passes_on tcp-only 2 late_receives 2 300
    VMI_TLS=all passes_on tcp-only 2 late_receives 3 300
}

test_matching_follows_the_rules_on_shared_memory() { passes_on auto 2 matching; }
test_matching_follows_the_rules_on_tcp() { passes_on tcp-only 2 matching; }
test_repeated_calls_follow_the_rules_too() { passes_on auto 2 shortcuts; }
test_threads_exchange_messages_on_shared_memory() { passes_on auto 2 threads; }
test_threads_exchange_messages_on_tcp() { passes_on tcp-only 2 threads; }
test_a_flood_grows_its_receiver_little_on_shared_memory() { passes_on auto 2 flood; }
test_a_flood_grows_its_receiver_little_on_tcp() { passes_on tcp-only 2 flood; }
test_windows_work_on_tcp() { passes_on tcp-only 2 windows; }
test_puts_and_gets_on_one_host_need_no_target() { passes_on auto 2 windows absent; }

test_a_message_may_exceed_4_gib() {
    long_only
    time_limit 180
    [[ $(awk '/^MemAvailable/ { print $2 }' /proc/meminfo) -gt 6000000 ]] ||
        skip "it needs 6 GB of free memory"
    passes_on auto 2 huge
    passes_on tcp-only 2 huge
}

test_a_program_started_alone_sends_to_itself() {
    assert_succeeds "$(mpi_program netmod/traffic)" 22 3
    assert_count stdout '^ok$' 1
}

test_a_16_mb_dev_shm_is_enough() {
    use_bed netns
    mount -t tmpfs -o size=16m small /dev/shm
    passes_on auto 8 traffic 23 2
    passes_on auto 2 windows
    assert_equal '' "$(ls /dev/shm)"
}
