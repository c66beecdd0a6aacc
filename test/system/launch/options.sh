# shellcheck shell=bash
# shellcheck disable=SC2016 # the ranks' shells expand these
# mpirun on one host: sizes, programs, environment, binding and bad command lines.

test_ranks_form_one_job() {
    assert_succeeds mpiexec -n 5 "$(mpi_program launch/where)"
    assert_count stdout '^rank [0-4] of 5 on .* with 5, program 0, universe ' 5
    assert_equal 5 "$(sort -u stdout | wc -l)"
    assert_empty stderr
}

test_256_ranks_run_on_one_host() {
    time_limit 180
    assert_succeeds mpirun -np 256 "$(mpi_program launch/where)"
    assert_count stdout '^rank [0-9]+ of 256 on .* with 256,' 256
}

test_default_size_is_one_rank_for_each_allowed_core() {
    local first
    first=$(taskset -cp $$ | sed 's/.*: //; s/[-,].*//')
    assert_succeeds taskset -c "$first" mpirun printenv PMI_SIZE
    assert_equal 1 "$(<stdout)"
}

test_program_without_mpirun_is_a_job_of_one() {
    assert_succeeds "$(mpi_program launch/where)"
    assert_matches stdout '^rank 0 of 1 '
    assert_empty stderr
}

test_script_can_run_several_mpi_programs_in_turn() {
    assert_succeeds mpirun -np 3 sh -c '"$0" && "$0"' "$(mpi_program launch/where)"
    assert_count stdout '^rank [0-2] of 3 ' 6
}

test_programs_between_colons_share_a_job_and_keep_their_own_settings() {
    local where
    where=$(mpi_program launch/where)
    assert_succeeds env MPIEXEC_UNIVERSE_SIZE=9 mpirun -np 1 "$where" : -np 2 "$where"
    assert_count stdout '^rank 0 of 3 .* program 0, universe 9$' 1
    assert_count stdout '^rank [12] of 3 .* program 1, universe 9$' 2
    mkdir inner
    local show='echo "$PMI_RANK ${OWN:-none} $SHARED ${PWD##*/}"'
    assert_succeeds mpirun -genv SHARED s -env OWN first sh -c "$show" : -wdir inner sh -c "$show"
    assert_equal "0 first s ${PWD##*/}"$'\n''1 none s inner' "$(sort stdout)"
}

test_variables_can_be_set_in_each_common_form() {
    export PASSED=on INHERITED=yes
    assert_succeeds mpirun -np 1 -x PASSED -x 'A=1 2' -genv B=3 -env C '' --genv D -4 \
        sh -c 'echo "$INHERITED/$PASSED/$A/$B/${C-unset}/$D"'
    assert_equal 'yes/on/1 2/3//-4' "$(<stdout)"
}

test_flag_beats_a_variable_wherever_it_stands() {
    assert_succeeds mpirun -np 1 -eagerlen 1k -genv VMI_EAGERLEN 2k printenv VMI_EAGERLEN
    assert_matches stdout '^(1k|1K|1024)$'
    assert_succeeds mpirun -np 1 -eagerlen 1k -env VMI_EAGERLEN 2k printenv VMI_EAGERLEN : -np 1 true
    assert_matches stdout '^(1k|1K|1024)$'
    run mpirun -np 1 true : -np 1 -env VMI_EAGERLEN lots true
    assert_status 2
}

test_program_is_found_in_the_working_directory() {
    printf 'echo "ran $1"\n' >script-without-interpreter
    chmod +x script-without-interpreter
    assert_succeeds mpirun -np 1 script-without-interpreter -np
    assert_equal 'ran -np' "$(<stdout)"
}

test_ranks_get_the_descriptors_of_the_command_line_and_no_others() {
    assert_succeeds mpirun -np 1 cat <(echo substituted)
    assert_equal substituted "$(<stdout)"
    assert_succeeds mpirun -np 3 sh -c 'ls -l /proc/$$/fd | grep -c socket:'
    local inherited
    inherited=$(find /proc/$$/fd/ -lname 'socket:*' -not -name '[012]' | wc -l)
    assert_count stdout "^$((inherited + 1))\$" 3 # PMI_FD
}

allowed_processors() { mpirun "$@" awk '/^Cpus_allowed_list/ { print $2 }' /proc/self/status; }

test_ranks_are_bound_apart_unless_there_are_too_many() {
    local all cores
    all=$(awk '/^Cpus_allowed_list/ { print $2 }' /proc/self/status)
    cores=$(mpirun printenv PMI_SIZE | wc -l)
    ((cores > 1)) || skip "needs two cores"
    assert_equal "$cores" "$(allowed_processors | sort -u | wc -l)"
    assert_equal "$all" "$(allowed_processors -np 1)"
    assert test "$all" != "$(allowed_processors -np 1 -bind-to core)"
    assert_equal "$all" "$(allowed_processors -bind-to none | sort -u)"
    assert_equal "$all" "$(allowed_processors -np $(($(nproc) + 1)) -bind-to core | sort -u)"
}

assert_rejected() {
    local message=$1
    shift
    run mpirun "$@"
    assert_status 2
    assert_contains stderr "$message"
    assert_count stderr '^mpirun: ' 1
    assert test ! -e started
}

test_bad_command_lines_exit_with_2_before_anything_starts() {
    assert_rejected 'the nearest is -np' -npp 2 touch started
    assert_rejected '-np: "0" is not a whole number' -np 0 touch started
    assert_rejected '-bind-to: "rack" is not one of' -bind-to rack touch started
    assert_rejected '-eagerlen' -eagerlen lots touch started
    assert_rejected 'no program is named' -np 2
    assert_rejected 'no program is named after the colon' touch started :
    assert_rejected 'is not a host name' -host -oProxyCommand=x touch started
    assert_rejected 'cannot read absent' -f absent touch started
    assert_rejected 'the nearest is -map-by' --mapby socket touch started
    assert_rejected '-grid-crm' -grid-procs 4 -key k touch started
    assert_rejected 'more than -grid-procs 2' -np 3 -grid-procs 2 -key k -grid-crm localhost true
    MPIEXEC_TIMEOUT=soon assert_rejected 'MPIEXEC_TIMEOUT: "soon"' touch started
}

test_program_that_cannot_run_gives_one_message() {
    run mpirun -np 4 ./absent
    assert_status 127
    assert_count stderr . 1
    assert_contains stderr 'cannot run ./absent: No such file or directory'
    touch plain
    run mpirun -np 2 touch started : ./plain
    assert_status 126
    assert_contains stderr 'cannot run ./plain: Permission denied'
    assert test ! -e started
    printf '#!/absent/interpreter\n' >script
    chmod +x script
    run mpirun -np 4 ./script
    assert_status 126
    assert_count stderr . 1
    assert_contains stderr 'interpreter or loader is missing'
    assert_fails mpirun -wdir absent true
    assert_contains stderr "cannot enter the directory $PWD/absent"
}
