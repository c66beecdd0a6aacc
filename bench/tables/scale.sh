# shellcheck shell=bash
# Start-up time, and each rank's memory and idle cost, as a job on one host grows

table() { in_bed netns -- rows; }

rows() {
    local ranks
    for ranks in 8 64 256; do
        # MPICH and MVAPICH spin as they start, and 256 such ranks take minutes on a few cores.
        CONTENDERS=(vmi openmpi)
        ((ranks > 64)) || CONTENDERS+=(mpich mvapich)
        measure "$ranks-ranks" start-up time_empty_job $ranks
        measure "$ranks-ranks" 'memory poll idle' launch shm $ranks bench/programs/footprint.c
    done
}
