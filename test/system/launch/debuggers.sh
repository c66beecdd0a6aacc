# shellcheck shell=bash
# -debugger gdb, and the MPIR interface with gdb as the tool.

test_gdb_gives_one_prompt_and_merges_the_answers() {
    require_command gdb
    time_limit 180
    assert_succeeds mpirun -np 3 -debugger gdb "$(mpi_program launch/where)" <<'END'
break MPI_Comm_split_type
run
print 6 * 7
define twice
  if $arg0 > 0
    output 2 * $arg0
    echo \n
  end
end
twice 11
ranks 1-2
print 1 + 1
ranks 9
ranks 0
continue &
ranks all
continue
END
    assert_count stdout '^\[0-2\] [$]1 = 42$' 1
    assert_count stdout '^\[0-2\] [ >]*22$' 1
    assert_count stdout '^\[1-2\] [$]2 = 2$' 1
    assert_contains stdout '(gdb 1-2) print 1 + 1'
    assert_count stdout '^\[[0-2]\] rank [0-2] of 3 ' 3
    assert_contains stderr '"9" is no set of ranks'
}

test_interrupt_stops_the_ranks_under_gdb_and_quit_ends_them() {
    require_command gdb
    time_limit 180
    printf '%s\n' run 'print 6 * 7' quit >commands
    mpirun -np 2 -debugger gdb "$(mpi_program launch/misbehave)" 1 pause <commands >stdout 2>stderr &
    wait_until -t 120 grep -q 'last words' stdout
    kill -INT $!
    wait_for_exit $!
    assert_status 0
    assert_contains stdout 'received signal SIGINT'
    assert_matches stdout '^\[0-1\] [$]1 = 42$'
    assert none_running gdb misbehave
}

write_table_commands() {
    cat >>commands <<'END'
set $i = 0
while $i < MPIR_proctable_size
  printf "entry %s %s %d\n", MPIR_proctable[$i].host_name, MPIR_proctable[$i].executable_name, MPIR_proctable[$i].pid
  set $i = $i + 1
end
END
}

test_tool_that_launches_mpirun_gets_the_ranks_before_they_leave_mpi_init() {
    require_command gdb
    time_limit 180
    printf '%s\n' 'break main' run 'set var MPIR_being_debugged = 1' 'break MPIR_Breakpoint' \
        continue 'print MPIR_debug_state' >commands
    write_table_commands
    printf '%s\n' 'shell sleep 1; ls passed* >early' continue >>commands
    # It stands in for TotalView, which is called as "totalview PROGRAM -a ARGUMENT...".
    # shellcheck disable=SC2016
    printf '#!/bin/sh\nprogram=$1; shift 2; exec gdb -q -batch -x commands --args "$program" "$@"\n' >tool
    chmod +x tool
    # shellcheck disable=SC2016
    TOTALVIEW=./tool assert_succeeds mpirun -tv -np 2 sh -c '"$0" && touch "passed$$"' \
        "$(mpi_program launch/where)"
    assert_matches stdout '^[$]1 = 1$'
    assert_empty early
    assert_equal "$(printf '%s\n' passed* | sort)" \
        "$(awk '/^entry/ { print "passed" $4 }' stdout | sort)"
}

test_tool_can_attach_to_a_running_job() {
    require_command gdb
    time_limit 180
    local program launcher
    program=$(mpi_program launch/misbehave)
    mpirun -np 2 "$program" 1 pause >output &
    launcher=$!
    wait_for_line output 'last words'
    write_table_commands
    run gdb -q -batch -x commands -p "$launcher"
    ! grep -q 'Operation not permitted' stderr || skip "ptrace may not attach here"
    assert_count stdout "^entry $(uname -n) $program " 2
    assert_equal "$(processes_named misbehave | sort)" "$(awk '/^entry/ { print $4 }' stdout | sort)"
    touch go
    wait_for_exit "$launcher"
    assert_status 0
}

test_missing_totalview_is_named() {
    run env TOTALVIEW=absent-debugger mpirun -debugger totalview true
    assert_status 127
    assert_contains stderr 'cannot run absent-debugger'
}
