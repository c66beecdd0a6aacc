# shellcheck shell=bash
# For tests that run one job on one host, and again across two sites.

# on_both_layouts RANKS FUNCTION: calls it with $mpirun set to start that many ranks.
# shellcheck disable=SC2034 # for FUNCTION
on_both_layouts() {
    mpirun=(mpirun -np "$1")
    "$2"
    mpirun=(grid_job "$(($1 / 2)),$(($1 - $1 / 2))")
    "$2"
}
