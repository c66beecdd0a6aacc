# shellcheck shell=bash
# Grid jobs on loopback whose sites share no files.

# grid_job_apart SIZES ARGUMENT...: as grid_job, but each site works in a folder of its own, site1 and
# so on.
grid_job_apart() {
    [[ ${CRM:-} ]] || start_crm
    (
        # shellcheck disable=SC2317,SC2329 # grid_job calls it, as "mpirun -np RANKS -site NAME ..."
        mpirun() { mkdir -p "$4" && cd "$4" && exec mpirun "$@"; }
        grid_job "$@"
    )
}
