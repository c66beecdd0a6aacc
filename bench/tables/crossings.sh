# shellcheck shell=bash
# Constructors and one-sided epochs of 8 ranks, two a host, at two sites 20 ms apart

table() { in_bed lab 2 2 20 200 -- rows; }

rows() {
    local job=(launch lab 's1h1:2,s1h2:2,s2h1:2,s2h2:2' bench/programs/crossings.c 7)
    TIME_LIMIT=60
    CONTENDERS=(vmi openmpi)
    measure communicators 'dup idup create-group dup/crowded split split-shared' "${job[@]}"
    measure topologies 'cart-create dist-graph-create' "${job[@]}"
    measure two-groups 'inter-allreduce inter-allreduce/halves merge merge/halves' "${job[@]}"
    measure windows 'win-allocate fence put-fence lock-put-unlock fetch-flush' "${job[@]}"
    measure interleaved 'dup/dealt idup/dealt create-group/dealt' "${job[@]}"
}
