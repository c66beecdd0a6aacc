# shellcheck shell=bash
# shellcheck source=test/lib/networks.sh
source "$TEST_TOP/test/lib/networks.sh"

# assert_whole_lines FILE REGEX: each line is the program's, whole, or else matches.
assert_whole_lines() {
    grep -Ev "^(ready|first half, second half)$|$2" "$1" >others || true
    assert_empty others
}

VERDICT='^(verdict|also|  why|  change|  gain|job|site|wait|link): '

test_log_gets_plain_lines_between_those_of_the_program() {
    mpirun -np 4 -watch "$(mpi_program profile/endings)" talk 2>&1 | cat >log &
    wait_for_line log '^watch: .* 4 ranks, [0-9]+% waiting, [1-9][0-9]* messages/s, [1-9][0-9.]* KiB/s inside, 0 B/s to other sites$'
    touch stop
    wait $!
    assert_whole_lines log "^watch: [0-9]+ s: [^,]+, |$VERDICT"
    assert_matches log '^verdict: '
    assert_lacks log $'\033'
}

test_terminal_shows_a_table_in_place_and_keeps_only_the_output() {
    require_command tmux
    local tmux=(tmux -S "$PWD/tmux" -f /dev/null)
    screen_has() { "${tmux[@]}" capture-pane -p -J -S - >screen && grep -Eq "$1" screen; }
    "${tmux[@]}" new-session -d -x 100 -y 8 \
        "mpirun -np 4 -site here -watch $(mpi_program profile/endings) talk; echo over; exec cat"
    for _ in 1 2; do
        wait_until screen_has '^here +4 +[0-9]+% .* KiB/s +0 B/s'
        assert_count screen '^site +ranks +waiting' 1
        sleep 1
    done
    touch stop
    wait_until screen_has '^over'
    "${tmux[@]}" kill-server
    sed -i 's/ *$//' screen
    assert_whole_lines screen "^(over|)$|$VERDICT"
    assert_matches screen 'first half'
}

test_one_site_watches_all_and_sees_a_link_break() {
    use_bed lab 2 2 5 1000
    require_command jq
    local program
    program=$(mpi_program profile/endings)
    CRM=s1h1 TOTAL=4
    serve s1h1 vmi_crm
    start_subjob s1h1 -host s1h1,s1h2 -link-timeout 20 -grid-root -watch "$program" talk
    start_subjob s2h1 -host s2h1,s2h2 -link-timeout 20 "$program" talk
    wait_for_line s1h1.err '^watch: .* s2h1: 2 ranks, .*KiB/s to other sites; link to s1h1 up, [1-9][0-9.]+ ms$'
    toggle_wan
    wait_for_line s1h1.err ' s1h1: 2 ranks, 100% waiting, .*link to s2h1 silent for'
    wait_for_line s1h1.err ' s2h1: no news for'
    sleep 3
    toggle_wan
    wait_for_line s1h1.err 'link to s2h1 up, .* resumes?$'
    touch stop
    expect_subjobs 0
    assert_lacks s2h1.err '^watch'
    assert_succeeds vmicollect -j last -format json
    assert jq -e '.links | all(.trunks == 2 and .resumes > 0)' stdout
}

test_front_watches_all_sites_and_gives_one_verdict() {
    use_bed netns
    printf '%s\n' '-site a -np 2' '-site b -np 2' >sites
    mpirun -grid sites -watch "$(mpi_program profile/endings)" talk 2>&1 | cat >log &
    wait_for_line log '^watch: [0-9]+ s: a: 2 ranks, .*KiB/s to other sites; link to b up'
    wait_for_line log '^watch: [0-9]+ s: b: 2 ranks, .*KiB/s to other sites; link to a up'
    touch stop
    wait $!
    assert_whole_lines log "^watch: [0-9]+ s: [ab]: |$VERDICT"
    assert_count log '^verdict: ' 1
    echo '-site c -watch' >>sites
    assert_fails mpirun -grid sites true
    assert_contains stderr 'belongs on the command line'
}

test_the_verdict_starts_a_line_and_waits_for_no_stalled_reader() {
    local where
    where=$(mpi_program launch/where)
    # shellcheck disable=SC2016 # the rank's shell expands it
    mpirun -np 1 -watch sh -c '"$0"; printf result' "$where" >out 2>&1
    assert_count out '^result$' 1
    assert_matches out '^verdict:'
    mkfifo pipe
    exec 4<>pipe
    # shellcheck disable=SC2016 # likewise
    mpirun -np 1 -watch -timeout 2 sh -c '"$0"; yes' "$where" >pipe 2>&1 &
    wait_for_exit $!
    assert_status 124
}
