# shellcheck shell=bash
# shellcheck disable=SC2016 # the ranks' shells expand these
# Jobs inside a Slurm cluster. Its nodes n1 and n2 share one host name.

test_srun_with_pmix_runs_a_job_on_several_nodes() {
    use_bed slurm-box
    assert_succeeds env VMI_VERBOSE=1 VMI_SPECFILE=tcp-only \
        srun --mpi=pmix -N 2 --ntasks-per-node 2 "$(mpi_program launch/where)"
    assert_count stdout '^rank [0-3] of 4 on .* with 2,' 4
    assert_matches stderr 'inside a host use tcp'
    local dynamic
    dynamic=$(mpi_program launch/dynamic)
    assert_succeeds srun --mpi=pmix -N 2 "$dynamic" spawn "$dynamic"
    assert_count stdout 'counts 4$' 4
    assert_fails srun --mpi=none -n 2 "$(mpi_program launch/where)"
    assert_contains stderr 'srun --mpi=pmix'
    assert_empty stdout
}

test_a_rank_may_reach_finalize_long_after_the_others() {
    long_only
    use_bed slurm-box
    SLURM_PMIX_TIMEOUT=3 VMI_LINK_TIMEOUT=2 srun --mpi=pmix -N 2 --ntasks-per-node 2 \
        "$(mpi_program launch/misbehave)" 0 late-finalize >stdout 2>stderr &
    wait_for_line stdout 'last words'
    sleep 15
    touch go
    wait_for_exit $!
    assert_status 0
    assert_count stdout '^rank [0-3] finished$' 4
}

test_mpirun_takes_the_hosts_of_its_allocation_and_uses_srun() {
    use_bed slurm-box
    local in_allocation=(salloc -Q -N 2 --ntasks-per-node 2)
    assert_succeeds "${in_allocation[@]}" mpirun -rsh false -l \
        sh -c 'echo "$SLURMD_NODENAME $(wc -c)"; exec "$0"' "$(mpi_program launch/where)" \
        < <(head -c 3000000 /dev/urandom)
    assert_count stdout '^\[(0\] n1 3000000|1\] n1 0|[23]\] n2 0)$' 4
    assert_count stdout 'rank [0-3] of 4 on .* with 2,' 4
    assert_empty stderr
}

test_remote_shell_is_used_when_srun_fails_or_is_not_wanted() {
    use_bed slurm-box
    mkdir broken
    printf '#!/bin/sh\necho "$1" >>logins; shift; exec sh -c "$*"\n' >shell
    printf '#!/bin/sh\ntouch tried-srun; exit 1\n' >broken/srun
    chmod +x shell broken/srun
    local mpirun=(salloc -Q -N 2 env "PATH=$PWD/broken:$PATH" mpirun -rsh ./shell)
    assert_succeeds "${mpirun[@]}" -force-shell printenv PMI_SIZE
    assert test ! -e tried-srun
    assert_succeeds "${mpirun[@]}" printenv PMI_SIZE
    assert test -e tried-srun
    assert_count stdout '^2$' 2
    assert_equal 'n1 n1 n2 n2' "$(sort logins | paste -sd' ')"
}

test_scancel_leaves_nothing_behind() {
    use_bed slurm-box
    local job
    job=$(sbatch --parsable -N 2 -o out --wrap "mpirun $(mpi_program launch/misbehave) 1 pause")
    wait_for_line out 'last words'
    assert_not none_running vmieyes
    scancel "$job"
    wait_until -t 10 none_running misbehave vmieyes mpirun srun
}

test_two_batch_jobs_join_as_one_grid_job() {
    use_bed slurm-box
    start_crm
    local where site
    where=$(mpi_program launch/where)
    for site in 1 2; do
        sbatch -Q -w "n$site" -n 2 -o "site$site.out" --wrap \
            "mpirun -grid-procs 4 -grid-crm $CRM -key batch -job-sync-timeout 0 $where; echo status \$?"
    done
    for site in 1 2; do
        wait_for_line "site$site.out" '^status'
        assert_contains "site$site.out" 'status 0'
        assert_count "site$site.out" '^rank [0-3] of 4 on .* with 2,' 2
    done
}
