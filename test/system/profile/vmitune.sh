# shellcheck shell=bash

test_built_in_benchmark_gives_a_table_and_three_files() {
    assert_succeeds vmitune -np 2 -specfile tcp-only -repeats 2 -sweep rdmachunk=64k,1M
    assert_count stdout '^(baseline|rdmachunk=(64k|1M)) +2 ' 3
    assert_count stderr '\[[1-6]/6\]' 6
    assert_count vmitune.csv . 4
    assert_count vmitune.svg '<circle' 3
    assert_succeeds mpirun -np 4 -stats -specfile vmitune.xml "$(mpi_program profile/skip_ring)"
    assert_contains stderr 'device shm messages=0 '
    assert_succeeds vmicollect -list
    assert_count stdout 'benchmark' 0
}

# A program whose speed depends on its setting alone.
write_program() {
    cat >program <<'END'
#!/bin/sh
echo "$VMI_EAGERLEN $(cat) $*" >>log
case $VMI_EAGERLEN in
1k) echo 'no room' >&2 && exit 3 ;;
2k) echo vmitune-seconds 1 ;;
3k) exec sleep 100 ;;
*) echo vmitune-seconds 2 ;;
esac
END
    chmod +x program
}

test_winner_is_written_although_a_setting_fails() {
    write_program
    echo input >input
    assert_succeeds vmitune -np 1 -eagerlen 8k -o best -repeats 3 -sweep eagerlen=1k,2k,4k \
        ./program -sweep x <input
    assert_matches stdout '^eagerlen=1k .*failed: exit code 3: no room'
    assert_matches stdout '^eagerlen=2k +3 .*-50.0% +faster, winner'
    assert_matches stdout '^eagerlen=4k .*within noise'
    assert_count log '^8k input -sweep x$' 4
    assert test "$(uniq log | wc -l)" -gt 5
    assert_succeeds mpirun -v -np 1 -specfile best.xml true
    assert_contains stderr ' eagerlen=2K/2K/1M '
}

test_setting_that_equals_the_baseline_is_not_timed_again() {
    write_program
    # On one host, 4 is the pipeline of every link.
    assert_succeeds vmitune -np 1 -eagerlen 8k -repeats 2 -sweep eagerlen=2k,8192 \
        -sweep rdmapipeline=4 ./program
    assert_matches stdout '^eagerlen=8192 rdmapipeline=4 +0 .*same as baseline$'
    assert_matches stdout '^eagerlen=2k rdmapipeline=4 +2 '
    assert_count stderr '\[[1-4]/4\]' 4
    assert_lacks log '^8192'
}

test_interrupted_sweep_keeps_its_runs() {
    write_program
    vmitune -np 1 -sweep eagerlen=3k ./program >table 2>progress &
    wait_for_line log '^3k'
    kill $!
    wait_for_exit $!
    assert_status 143
    assert_matches table '^eagerlen=3k .*too few runs'
    assert_count vmitune.csv . 3
    wait_until none_running mpirun sleep
}

test_wrong_command_ends_the_sweep_at_once() {
    assert_fails vmitune -np 1 ./absent
    assert_contains stderr absent
    assert_not test -e vmitune.xml
    run vmitune -sweep rdmachunk=64k,1k
    assert_status 2
    assert_contains stderr '"1k" is not a size from 4K'
    run vmitune -sweep rdmachnk=64k
    assert_contains stderr 'the nearest is rdmachunk'
}

test_front_skips_what_equals_the_baseline_of_every_site() {
    use_bed netns
    printf '%s\n' '-site a -np 1' '-site b -np 1' >sites
    assert_succeeds vmitune -grid sites -repeats 2 -sweep wan-eagerlen=1M -sweep rdmachunk=256k true
    assert_matches stdout '^wan-eagerlen=1M rdmachunk=256k +0 .*same as baseline$'
}

test_two_sites_sweep_in_step() {
    start_crm
    local sweep=(vmitune -np 1 -grid-procs 2 -grid-crm "$CRM" -key tune -repeats 2
        -sweep 'wan-eagerlen=16k,1M' -sweep 'rdmachunk=256k')
    # 16k is the baseline of one site alone, and 1M of the other, so both are timed.
    "${sweep[@]}" -site west -wan-eagerlen 16k -o west >west.out 2>west.err &
    assert_succeeds "${sweep[@]}" -site east -o east
    wait $!
    assert_count east.csv '^"[^,]*","[^,]*",2,' 3
    assert_equal "$(<east.csv)" "$(<west.csv)"
}
