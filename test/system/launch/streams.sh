# shellcheck shell=bash
# shellcheck disable=SC2016 # the ranks' shells expand these
# Standard input, output and error through mpirun.

test_lines_written_in_pieces_never_mix() {
    mpirun -np 4 bash -c 'for i in {1..200}; do
        printf "<$PMI_RANK"; printf "$PMI_RANK"; printf "$PMI_RANK>\n"
        printf "<$PMI_RANK$PMI_RANK" >&2; printf "$PMI_RANK>\n" >&2
    done' >both 2>&1
    assert_count both '^<(000|111|222|333)>$' 1600
}

test_lines_of_megabytes_never_mix() {
    mpirun -np 3 sh -c 'for i in 1 2; do head -c 3000000 /dev/zero | tr "\0" "$PMI_RANK"; echo; done' |
        tee >(wc -c >size) | tr -s 012 >squeezed
    assert_count squeezed '^[012]$' 6
    wait_for_line size '^18000006$'
}

test_last_line_without_a_newline_is_kept_apart() {
    assert_succeeds mpirun -np 2 printf end
    assert_equal $'end\nend.' "$(cat stdout && echo .)"
}

test_labels_name_the_rank_on_both_streams() {
    assert_succeeds mpirun -np 2 -l sh -c 'echo "out $PMI_RANK"; echo "error $PMI_RANK" >&2'
    assert_equal $'[0] out 0\n[1] out 1' "$(sort stdout)"
    assert_equal $'[0] error 0\n[1] error 1' "$(sort stderr)"
}

test_prompt_is_shown_before_its_answer_is_given() {
    mkfifo answers
    mpirun -np 1 sh -c 'printf "size? "; read -r size; echo "got $size"' <answers >shown &
    exec 9>answers
    wait_for_line shown 'size\? '
    echo 7 >&9
    wait_for_exit $!
    assert_equal 'size? got 7' "$(<shown)"
}

test_mpi_program_shows_its_lines_and_prompts_without_flushing() {
    mkfifo answers
    mpirun -np 2 "$(mpi_program launch/misbehave)" 0 ask <answers > >(cat >shown) &
    exec 9>answers
    wait_for_line shown 'go on\? '
    assert_contains shown 'last words'
    echo >&9
    wait_for_exit $!
    assert_status 0
}

test_100_MB_of_input_reach_rank_0_whole_and_come_back() {
    head -c 100000000 /dev/urandom >data
    mpirun -np 2 cat <data >returned
    cmp data returned
    assert_equal 100000000 "$(head -c 100000000 /dev/zero | mpirun -np 1 wc -c)"
}

peak_kilobytes() { awk '/^VmHWM/ { print $2 }' "/proc/$1/status"; }
bytes_read() { awk '/^rchar/ { print $2 }' "/proc/$1/io"; }

has_stopped_reading() {
    local before
    before=$(bytes_read "$1")
    sleep 0.3
    ((before > 1000000 && $(bytes_read "$1") - before < 1000))
}

assert_launcher_stalls_with_little_memory() {
    wait_until has_stopped_reading "$1"
    local process
    for process in $(processes_named mpirun vmieyes); do
        assert test "$(peak_kilobytes "$process")" -lt 40000
    done
}

test_input_is_read_no_faster_than_rank_0_takes_it() {
    mpirun -np 1 sleep 60 </dev/zero &
    assert_launcher_stalls_with_little_memory $!
}

test_stalled_reader_holds_the_ranks_back_and_loses_nothing() {
    mkfifo pipe
    mpirun -np 2 seq 5000000 >pipe &
    exec 9<pipe
    assert_launcher_stalls_with_little_memory $!
    assert_equal 10000000 "$(wc -l <&9)"
    wait_for_exit $!
    assert_status 0
}

test_stalled_reader_loses_nothing_that_a_ranks_child_still_holds() {
    assert_equal 1000000 "$(mpirun -np 1 bash -c 'exec > >(tac); seq 1000000' | (sleep 3 && wc -l))"
}

test_stalled_reader_does_not_keep_a_job_from_timing_out() {
    mkfifo pipe
    exec 9<>pipe
    run sh -c 'mpirun -np 2 -timeout 1 yes >pipe'
    assert_status 124
    assert_contains stderr 'timed out'
}

test_reader_that_closes_early_ends_the_job_quietly() {
    run bash -o pipefail -c 'mpirun -np 3 yes | head -n 1'
    assert_status 141
    assert_empty stderr
    assert none_running yes vmieyes
}

test_rank_that_ignores_its_input_ends_normally() {
    assert_succeeds mpirun -np 2 true </dev/zero
    assert_succeeds mpirun -np 2 cat <&-
}

test_output_that_cannot_be_written_fails_the_job() {
    run sh -c 'mpirun -np 1 echo result >/dev/full'
    assert_status 1
    assert_contains stderr 'No space left on device'
}
