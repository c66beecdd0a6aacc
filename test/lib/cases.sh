# shellcheck shell=bash
# For programs that check many cases and then print "ok".

# passes_quietly LAUNCHER...
passes_quietly() {
    assert_succeeds "$@"
    assert_count stdout '^ok$' 1
    assert_empty stderr
}

# passes_everywhere RANKS PROGRAM [ARGUMENT...]: on one host, and with half the ranks at each of two
# sites.
passes_everywhere() {
    local program
    program=$(mpi_program "$2")
    passes_quietly mpirun -np "$1" "$program" "${@:3}"
    passes_quietly grid_job $(($1 / 2)),$(($1 / 2)) "$program" "${@:3}"
}
