# shellcheck shell=bash
# The commands with which the user guide begins, as typed.

assert_finds_pi() { assert_matches "$1" '3\.14159'; }

test_cpi_runs_on_a_host_on_a_cluster_and_across_two_sites() {
    use_bed ssh-box
    printf '%s\n' '10.88.1.2 a' '10.88.2.2 b' '10.88.1.1 crmhost' >>/etc/hosts
    cp "$TEST_TOP/examples/cpi.c" .
    assert_succeeds mpicc cpi.c -o cpi
    assert_succeeds mpirun -specfile myrinet -eagerlen 16384 ./cpi
    assert_finds_pi stdout
    assert_succeeds mpirun -np 8 -host a:4,b:4 -specfile tcp ./cpi
    assert_finds_pi stdout
    vmi_crm 2>crm.log &
    wait_until test -e ~/.vmi/secret
    local site sites=()
    for site in a b; do
        ssh "$site" "cd ${PWD@Q} && ${TEST_PREFIX@Q}/bin/mpirun -np 4 -specfile xsite-myrinet-tcp" \
            '-grid-procs 8 -grid-crm crmhost -key gridtest ./cpi' >>sites.out &
        sites+=($!)
    done
    wait "${sites[0]}"
    wait "${sites[1]}"
    assert_finds_pi sites.out
}
