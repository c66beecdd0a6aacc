# shellcheck shell=bash
# shellcheck disable=SC2016 # the ranks' shells expand these
# What scripts for Hydra, Open MPI and the batch systems pass, besides placement and output.

# A remote shell that notes its words in ./logins, and runs the last of them here.
make_shell() {
    cat >"$1" <<'END'
#!/bin/bash
echo "${*:1:$#-1}" >>logins
exec env -i PATH="$PATH" HOME="$HOME" sh -c "${*: -1}"
END
    chmod +x "$1"
}

test_programs_come_from_a_config_file() {
    local show='echo "$PMI_RANK $OWN $ALL $*"' expected=$'0 a all two  words $HOME\n1 b all #\n2 b all #'
    printf '%s\n' '-genv ALL all' "-n 1 -env OWN a sh -c '$show' sh \"two  words\" \$HOME" \
        "-np 2 -x OWN=b sh -c '$show' sh \\#" >plain
    assert_succeeds mpiexec -configfile plain
    assert_equal "$expected" "$(sort stdout)"
    {
        printf '\xef\xbb\xbf# mine\r\n\r\n'
        sed 's/ sh -c/ \\\r\n\tsh -c/; s/$/ # why\r/' plain
    } >saved
    assert_succeeds mpirun --app saved -np 1
    assert_equal "$expected" "$(sort stdout)"
    echo '-n 1 -host b echo' >placed
    assert_succeeds mpirun -launcher fork -prepend-pattern %h -host a,b -app placed
    assert_equal b "$(<stdout)"
}

test_bad_config_file_is_refused_with_its_line() {
    local line
    for line in '-npp 2 true' '-np 0 true' 'echo "open' '-np 2' '-app programs'; do
        printf 'touch started\n\n%s\n' "$line" >programs
        run mpirun -configfile programs
        assert_status 2
        assert_matches stderr '^mpirun: programs:3: '
    done
    assert_fails mpirun -configfile programs touch started
    assert_contains stderr 'the command line can name none'
    assert test ! -e started
}

test_environment_can_be_withheld_or_listed() {
    make_shell shell
    export A=a B=b
    local host show=(sh -c 'echo "$PMI_RANK:$A:$B:$C:$VMI_EAGERLEN"')
    for host in localhost far; do
        assert_succeeds mpirun -rsh ./shell -host "$host" -genvnone -genv C c -eagerlen 1k \
            "${show[@]}" : -envlist B,UNSET "${show[@]}" : -envall "${show[@]}"
        assert_equal '0:::c:1k 1::b:c:1k 2:a:b:c:1k' "$(sort stdout | paste -sd' ')"
    done
    assert_succeeds mpirun -genvlist A "${show[@]}" : -envnone "${show[@]}"
    assert_equal '0:a::: 1::::' "$(sort stdout | paste -sd' ')"
    assert_succeeds mpirun -np 1 -genvall "${show[@]}"
    assert_equal 0:a:b:: "$(<stdout)"
    assert_succeeds mpirun -np 2 -genvnone "$(mpi_program launch/where)"
    assert_count stdout '^rank [01] of 2 ' 2
}

test_usize_sets_the_universe() {
    local pair
    for pair in 9:9 SYSTEM:3 INFINITE:-1; do
        assert_succeeds env MPIEXEC_UNIVERSE_SIZE=7 mpiexec -host localhost:3 -n 1 -usize "${pair%:*}" \
            "$(mpi_program launch/where)"
        assert_matches stdout "universe ${pair#*:}\$"
    done
}

assert_logs_in() {
    : >logins
    assert_succeeds mpirun -host far "${@:2}" echo ran
    assert_equal "ran $1" "$(<stdout) $(<logins)"
}

test_launcher_and_its_program_can_be_chosen() {
    local name
    for name in rsh blaunch qrsh 'my $shell'; do make_shell "$name"; done
    PATH=$PWD:$PATH
    assert_logs_in far -launcher rsh
    assert_logs_in far -launcher lsf
    assert_logs_in '-inherit far' -launcher sge
    SLURM_JOB_ID=1 assert_logs_in far -launcher ssh -launcher-exec './my $shell'
    assert_logs_in '-q -p 22 ;x far' --mca plm_rsh_agent 'rsh -q : ssh' --mca plm_rsh_args '-p 22 ;x'
    assert_logs_in '' -launcher fork
    assert_fails mpirun -host far -launcher slurm -launcher-exec false true
    assert_contains stderr 'cannot start vmieyes on host far: false exited'
}

test_prefix_names_the_tree_on_other_hosts() {
    make_shell shell
    local tree="$PWD/it's there"
    mkdir -p "$tree/bin"
    cp "$TEST_PREFIX/bin/vmieyes" "$tree/bin"
    cp -rs "$TEST_PREFIX/lib" "$tree/lib"
    assert_succeeds mpirun -rsh ./shell --prefix "$tree" -host localhost,far -l \
        sh -c 'echo "$(readlink "/proc/$PPID/exe") ${LD_LIBRARY_PATH%%:*}"'
    assert_contains stdout "[0] $(realpath "$TEST_PREFIX")/bin/vmieyes"
    assert_contains stdout "[1] $tree/bin/vmieyes $tree/lib"
    assert_succeeds grid_job 2,2 -rsh ./shell --prefix "$tree" -host a,b -map-by ppr:1:socket -grid-check
}

test_mca_settings_are_applied_or_get_one_line() {
    local show=(sh -c 'echo "$VMI_IFACE $VMI_SPECFILE $VMI_PORT_RANGE"')
    assert_succeeds mpirun -np 1 --mca btl_tcp_if_include lo --mca btl self,tcp \
        --mca btl_tcp_port_min_v4 23100 --mca btl_tcp_port_range_v4 50 "${show[@]}"
    assert_equal 'lo tcp-only 23100:23149' "$(<stdout)"
    assert_empty stderr
    assert_succeeds mpirun -np 1 -iface lo --mca btl_tcp_if_include eth9 printenv VMI_IFACE
    assert_equal lo "$(<stdout)"
    assert_succeeds mpirun -np 2 -H localhost:2 --verbose --allow-run-as-root --oversubscribe \
        -bind-to none -map-by slot -x UNSET_NAME -mca pml ob1 -mca btl ^openib \
        "$(mpi_program launch/where)"
    assert_count stdout '^rank [01] of 2 ' 2
    assert_count stderr 'has no effect' 3
    assert_contains stderr 'mpirun: -mca btl ^openib has no effect here'
    assert_succeeds mpirun -np 1 -mca pml ob1 -q true
    assert_empty stderr
}

hosts_under() {
    env "$@" mpirun -launcher fork -prepend-pattern '%r %h' echo | sort -n | cut -d' ' -f2 | paste -sd' '
}

test_hosts_and_slots_come_from_pbs_lsf_and_grid_engine() {
    printf 'a\nb\na\n' >nodes
    assert_equal 'a a b' "$(hosts_under PBS_JOBID=1.server PBS_NODEFILE=nodes)"
    assert_equal 'a a b' "$(hosts_under LSB_JOBID=1 LSB_MCPU_HOSTS='a 2 b 1 ')"
    assert_equal 'a a b' "$(hosts_under LSB_JOBID=1 LSB_DJOB_HOSTFILE=nodes)"
    assert_equal 'a a b' "$(hosts_under LSB_JOBID=1 LSB_HOSTS='a a b')"
    printf 'A 1 all.q@a UNDEFINED\r\n\r\nb\t1\tall.q@b\t0,0\r\na 1 long.q@a <NULL>' >nodes
    assert_equal 'a a b' "$(hosts_under JOB_ID=1 PE_HOSTFILE=nodes)"
    echo 'a many all.q@a' >nodes
    run env JOB_ID=1 PE_HOSTFILE=nodes mpirun -launcher fork true
    assert_status 2
    assert_contains stderr 'PE_HOSTFILE: nodes:1: bad number of slots'
}

test_batch_hosts_keep_their_order_for_seq_and_may_be_out_of_reach() {
    printf '%s\n' a a b a >nodes
    export PBS_JOBID=1 PBS_NODEFILE=nodes
    assert_succeeds mpirun -launcher fork -map-by seq:PE=1 -prepend-pattern '%r %h' -oversubscribe echo
    assert_equal 'a a b a' "$(sort -n stdout | cut -d' ' -f2 | paste -sd' ')"
    rm nodes
    assert_succeeds mpirun -np 1 true
    assert_matches stderr 'PBS_NODEFILE: cannot read nodes.*Only this host'
}

test_command_line_gives_defaults_to_every_line_of_a_config_file() {
    printf '%s\n' 'printenv A' '-n 1 -env A own printenv A' 'printenv A' >programs
    assert_succeeds mpirun -n 2 -env A all -configfile programs
    assert_equal 'all all all all own' "$(sort stdout | paste -sd' ')"
    printf '%s\n' "echo a \\" '' 'echo b' >programs
    assert_fails mpirun -configfile programs
    assert_contains stderr 'programs:2: an empty line follows a backslash'
}

test_environment_is_withheld_even_by_a_launcher_that_exports_it() {
    printf '#!/bin/sh\nexec sh -c "$2"\n' >shell
    chmod +x shell
    A=a B=b assert_succeeds mpirun -rsh ./shell -host far -genvlist B sh -c 'echo "$A:$B:$HOME"'
    assert_equal ":b:$HOME" "$(<stdout)"
}
