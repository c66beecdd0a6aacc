# shellcheck shell=bash
# Whole jobs, start-up included: 2 ranks on one host, and 8 on sites 5 ms apart at 1 Gbit/s

table() {
    # The beds have no network to fetch it over.
    "$BENCH_TOP/maint/fetch-software" hpcc >/dev/null
    in_bed netns -- rows one-host shm 2
    in_bed lab 2 2 5 1000 -- rows 2-sites lab s1h1:2,s1h2:2,s2h1:2,s2h2:2
    in_bed lab 4 2 5 1000 -- rows 4-sites lab s1h1,s1h2,s2h1,s2h2,s3h1,s3h2,s4h1,s4h2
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
        report_duration jacobi launch "$1" "$2" "$binary" 1024 16 96 50
}

# Each iteration waits three times for the other sites, so the grid gets a smaller problem.
time_cg() {
    local binary side=512
    [[ $1 != lab ]] || side=24
    binary=$(program examples/cg.c) && report_duration cg launch "$1" "$2" "$binary" $side
}

# Each column of HPL's process grid lies inside a site, as users would arrange it.
time_hpl() {
    local prefix folder grid_rows=1 grid_columns=2
    prefix=$(mpi_prefix)
    folder=$CACHE/hpl/$({ echo "$prefix" && cat "$BENCH_TOP/maint/build-hpcc"; } | cksum | tr ' ' -)
    [[ -x $folder/hpl-alone ]] || "$BENCH_TOP/maint/build-hpcc" "$folder" "cc -I$prefix/include" \
        "-L$prefix/lib" "-Wl,-rpath,$prefix/lib" -lmpi || return
    [[ $1 != lab ]] || grid_rows=2 grid_columns=4
    sed -E "s/^[0-9]+( +Ns)/1500\1/; s/^0( +PMAP)/1\1/; s/^[0-9]+( +Ps)/$grid_rows\1/
        s/^[0-9]+( +Qs)/$grid_columns\1/" "$folder/_hpccinf.txt" >hpccinf.txt
    rm -f hpccoutf.txt
    report_duration hpl launch "$1" "$2" "$folder/hpl-alone" >hpl.out &&
        grep -q PASSED hpccoutf.txt && cat hpl.out
}
