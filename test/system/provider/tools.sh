# shellcheck shell=bash
# libfabric's own tools and tests over the provider: Debian's release 1 and conda-forge's release 2.
# shellcheck source=test/system/provider/common.bash
source "$TEST_TOP/test/system/provider/common.bash"

PINGPONG_PORT=47592 FABTESTS_PORT=3000

test_fi_info_lists_the_provider() {
    use_bed netns
    require_provider
    require_command fi_info man
    assert_succeeds fi_info -p vmi -t FI_EP_RDM -c 'FI_TAGGED|FI_ATOMIC|FI_SOURCE'
    assert_count stdout '^provider: vmi$' 1
    assert_fails fi_info -p vmi -t FI_EP_MSG
    assert_succeeds man --warnings -M "$TEST_PREFIX/share/man" 7 fi_vmi
    assert_empty stderr
}

test_a_bad_tunable_is_named() {
    use_bed netns
    require_provider
    require_command fi_pingpong
    VMI_TLS=sometimes fi_pingpong -p vmi -e rdm >server.out 2>&1 &
    wait_until is_listening here $PINGPONG_PORT
    assert_fails fi_pingpong -p vmi -e rdm 127.0.0.1
    assert_contains server.out 'VMI_TLS: "sometimes" is not one of'
}

test_fi_pingpong_passes_on_one_host_and_between_two() {
    use_bed lab 1 2 0 1000
    require_provider
    require_command fi_pingpong
    time_limit 180
    local pingpong=(fi_pingpong -p vmi -e rdm -c -I 2)
    is_long || pingpong+=(-S 100000)
    server_and_client s1h1 s1h1 $PINGPONG_PORT "${pingpong[@]}" -m msg
    server_and_client s1h1 s1h2 $PINGPONG_PORT "${pingpong[@]}" -m tagged
    assert_matches stdout '^(97k|1m) '
}

# use_fabtests_in BED...: as use_bed, and sets $folder. Nothing can be fetched from inside the bed.
use_fabtests_in() {
    require_provider
    folder=$(fetch_software fabtests)
    use_bed "$@"
}

# fabtests_of KIND: prints those of test/system/provider/fabtests, without their kind.
fabtests_of() { sed -n "s/^$1  *//p" "$TEST_TOP/test/system/provider/fabtests"; }

test_fabtests_for_one_process_pass() {
    use_fabtests_in netns
    local words
    while read -ra words; do
        assert_succeeds "$folder/bin/${words[0]}" -p vmi "${words[@]:1}" </dev/null
        assert_lacks stdout FAIL
    done < <(fabtests_of alone)
}

# fabtests_pass SERVER_HOST CLIENT_HOST KIND...
fabtests_pass() {
    local kind words
    for kind in "${@:3}"; do
        while read -ra words; do
            echo "${words[*]}"
            server_and_client "$1" "$2" $FABTESTS_PORT "$folder/bin/${words[0]}" -p vmi -E \
                "${words[@]:1}" </dev/null
        done < <(fabtests_of "$kind")
    done
}

test_a_few_fabtests_pass_on_one_host() {
    use_fabtests_in netns
    fabtests_pass here here quick
}

test_the_other_fabtests_pass_on_one_host() {
    long_only
    use_fabtests_in netns
    fabtests_pass here here pair
}

test_fabtests_pass_between_hosts() {
    long_only
    use_fabtests_in lab 1 2 0 1000
    fabtests_pass s1h1 s1h2 quick pair
}

test_fabtests_for_several_hosts_pass() {
    long_only
    use_fabtests_in lab 1 2 0 1000
    local method host ranks rank
    for method in msg rma; do
        ranks=()
        for host in s1h1 s1h1 s1h2; do
            on_host $host "$folder/bin/fi_multinode" -p vmi -s s1h1 -n 3 -I 5 -x $method &
            ranks+=($!)
            ((${#ranks[@]} > 1)) || wait_until has_listener $host
        done
        for rank in "${ranks[@]}"; do
            wait_for_exit "$rank" 120
            assert_status 0
        done
    done
}

has_listener() { [[ $(on_host "$1" ss -Hltn) ]]; }
