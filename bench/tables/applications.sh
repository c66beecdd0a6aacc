# shellcheck shell=bash
# Whole jobs, start-up included: 2 ranks on one host, and 4 on sites 5 ms apart at 1 Gbit/s

table() {
    # The beds have no network to fetch it over.
    HPCC=$("$BENCH_TOP/maint/fetch-software" hpcc)
    export HPCC
    in_bed netns -- rows one-host shm 2
    in_bed lab 2 2 5 1000 -- rows 2-sites lab s1h1,s1h2,s2h1,s2h2
    in_bed lab 4 1 5 1000 -- rows 4-sites lab s1h1,s2h1,s3h1,s4h1
}

# rows GROUP TRANSPORT PLACES
rows() {
    compare_over "$2"
    local name
    for name in hpl jacobi cg; do
        measure "$1" $name "time_$name" "$2" "$3"
    done
}

time_jacobi() {
    local binary
    binary=$(program examples/jacobi.c) &&
        report_duration jacobi launch "$1" "$2" "$binary" 1024 16 96 30
}

# Each iteration waits three times for the other sites, so the grid gets a smaller problem.
time_cg() {
    local binary side=384
    [[ $1 != lab ]] || side=16
    binary=$(program examples/cg.c) && report_duration cg launch "$1" "$2" "$binary" $side
}

# Compiling HPL is slow, so the cache keeps it, and the MPIs with MPICH's ABI share one copy.
link_hpl() {
    local prefix link abi=mpich
    prefix=$(mpi_prefix) link=("-L$prefix/lib" "-Wl,-rpath,$prefix/lib" -lmpi)
    [[ $MPI != openmpi ]] || abi=openmpi
    local folder=$CACHE/hpl/$abi
    [[ -f $folder/hpl-alone.a ]] ||
        "$BENCH_TOP/maint/build-hpcc" "$folder" "cc -I$prefix/include" "${link[@]}" || return
    cc "$folder/hpl-alone.a" "${link[@]}" -lblas -lm -o "$1"
}

# Each column of HPL's process grid lies inside a site, as users would arrange it.
time_hpl() {
    local binary=$BENCH_WORK/hpl-$MPI grid_rows=1 grid_columns=2
    [[ -x $binary ]] || link_hpl "$binary" || return
    case $2 in
    *s4h1) grid_columns=4 ;;
    *s2h2) grid_rows=2 ;;
    esac
    sed -E "s/^[0-9]+( +Ns)/1000\1/; s/^0( +PMAP)/1\1/; s/^[0-9]+( +Ps)/$grid_rows\1/
        s/^[0-9]+( +Qs)/$grid_columns\1/" "$HPCC/_hpccinf.txt" >hpccinf.txt
    rm -f hpccoutf.txt
    report_duration hpl launch "$1" "$2" "$binary" >hpl.out &&
        grep -q PASSED hpccoutf.txt && cat hpl.out
}
