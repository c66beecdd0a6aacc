# shellcheck shell=bash
# The test beds give what their users rely on.

test_netns_has_only_loopback() {
    use_bed netns
    assert_equal lo "$(ip -o link show up | awk -F': ' '{ print $2 }')"
}

test_lab_carries_and_counts_traffic_between_sites_until_it_is_cut() {
    use_bed lab 2 2 1 100
    assert_equal s2h2 "$(on s2h2 hostname)"
    # Nothing listens there, so a refusal shows that packets went both ways.
    local knock='timeout 2 bash -c ": </dev/tcp/s2h2/9"'
    run on s1h1 "$knock"
    assert_contains stderr 'Connection refused'
    assert test "$(<"$LAB/bytes")" -gt 0
    kill -USR1 "$(<"$LAB/wan.pid")"
    run on s1h1 "$knock"
    assert_status 124
}

test_ssh_box_logs_in_to_each_host() {
    use_bed ssh-box
    assert_equal h2 "$(ssh h2 hostname)"
    assert_equal h1 "$(ssh -F "$SSH_BOX_CONFIG" h1 hostname)"
}

test_slurm_box_runs_a_step_on_each_node() {
    use_bed slurm-box
    assert_equal 'n1 n2' "$(srun -N2 printenv SLURMD_NODENAME | sort | paste -sd' ')"
}
