# shellcheck shell=bash
# Applications by their own timers: 2 ranks on one host, and 4 on sites 5 ms apart at 1 Gbit/s

table() {
    # The beds have no network to fetch them over.
    local fetch=$BENCH_TOP/maint/fetch-software
    HPCC=$("$fetch" hpcc) LAMMPS=$("$fetch" lammps)
    PETSC_FOR_MPICH=$("$fetch" solvers) PETSC_FOR_OPENMPI=$("$fetch" petsc-openmpi)
    export HPCC LAMMPS PETSC_FOR_MPICH PETSC_FOR_OPENMPI OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
    in_bed netns -- rows one-host shm 2
    in_bed lab 2 2 5 1000 -- rows 2-sites lab s1h1,s1h2,s2h1,s2h2
    in_bed lab 4 1 5 1000 -- rows 4-sites lab s1h1,s2h1,s3h1,s4h1
}

# rows GROUP TRANSPORT PLACES. The sizes make each run last 10 s or more.
rows() {
    TIME_LIMIT=300
    compare_over "$2"
    [[ $2 != shm ]] || CONTENDERS=(vmi openmpi mpich mvapich)
    measure "$1" hpl time_hpl "$2" "$3"
    measure "$1" petsc time_petsc "$2" "$3"
    leave_out_openmpi
    measure "$1" lammps time_lammps "$2" "$3"
}

time_petsc() {
    local script=$BENCH_TOP/test/programs/compatibility/petsc_cube.py iterations=6500
    [[ $1 != lab ]] || iterations=500
    if [[ $MPI == openmpi ]]; then
        launch "$1" "$2" "$PETSC_FOR_OPENMPI/bin/python" "$script" 64 $iterations
    else
        launch_binary "$1" "$2" "$PETSC_FOR_MPICH/bin/python" "$script" 64 $iterations
    fi
}

time_lammps() {
    local steps=500
    [[ $1 != lab ]] || steps=80
    launch_binary "$1" "$2" "$LAMMPS/bin/lmp_mpi" -log none -var cells 20 -var steps $steps \
        -in "$BENCH_TOP/test/programs/compatibility/melt.lammps" |
        awk '/^Loop time of/ { sum += $4 } END { if (sum) print "result lammps", sum, "s" }'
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
    sed -E "s/^[0-9]+( +Ns)/6100\1/; s/^0( +PMAP)/1\1/; s/^[0-9]+( +Ps)/$grid_rows\1/
        s/^[0-9]+( +Qs)/$grid_columns\1/" "$HPCC/_hpccinf.txt" >hpccinf.txt
    rm -f hpccoutf.txt
    launch "$1" "$2" "$binary" && grep -q PASSED hpccoutf.txt &&
        awk '$1 ~ /^W[CR][0-9]/ { print "result hpl", $6, "s" }' hpccoutf.txt
}
