# shellcheck shell=bash
# conda-forge's scientific packages give right answers, on one host and across two sites.
# shellcheck source=test/lib/layouts.sh
source "$TEST_TOP/test/lib/layouts.sh"

inputs=$TEST_TOP/test/programs/compatibility
export OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1

script_prints_its_line() {
    assert_succeeds "${mpirun[@]}" -preload "$conda/bin/python" "$inputs/$script" "$argument"
    assert_equal "$result on $ranks ranks" "$(<stdout)"
}

# check_script RANKS SCRIPT ARGUMENT RESULT
check_script() {
    conda=$(fetch_software solvers) ranks=$1 script=$2 argument=$3 result=$4
    # FEniCSx compiles its forms with conda's compiler.
    PATH+=:$conda/bin
    on_both_layouts "$ranks" script_prints_its_line
}

test_petsc_solves_with_its_own_solvers_hypre_and_mumps() {
    check_script 2 petsc_solvers.py 12 '16 solves'
}

test_petsc_converges_on_the_cube_of_the_benchmark() {
    long_only
    conda=$(fetch_software solvers)
    assert_succeeds mpirun -np 4 -preload "$conda/bin/python" "$inputs/petsc_cube.py" 16 100
    assert_matches stdout '^result petsc [0-9.e-]+ s$'
}

test_mumps_is_right_200_times() {
    long_only
    check_script 2 petsc_solvers.py 200 '204 solves'
    check_script 4 petsc_solvers.py 200 '204 solves'
}

test_fenics_partitions_meshes_and_fills_their_ghosts() {
    check_script 4 fenics.py meshes meshes
}

test_fenics_solves_poissons_equation() {
    long_only
    check_script 4 fenics.py poisson poisson
}

test_parallel_hdf5_writes_and_reads_one_file() {
    local rows=2000
    ! is_long || rows=100000
    check_script 4 hdf5_file.py $rows '4 datasets'
}

# on_stock_mpich COMMAND...: runs one rank on the MPICH that conda installed with the program.
on_stock_mpich() {
    MPIR_CVAR_CH4_NETMOD=ofi FI_PROVIDER=tcp "$TEST_TOP/test/beds/netns" "$@"
}

# assert_numbers_agree COUNT EXPECTED ACTUAL: two files of COUNT numbers each, one a line.
assert_numbers_agree() {
    assert_count "$2" . "$1"
    assert_count "$3" . "$1"
    paste "$2" "$3" | awk '$2 !~ /^-?[0-9]/ || ($1 - $2) ^ 2 > 1e-14 * (1 + $1 ^ 2)' >differences
    assert_empty differences
}

energies_of_lammps() { awk 'NF == 4 && $1 ~ /^[0-9]+$/ && $2 ~ /^-?[0-9]/ { print $2; print $3; print $4 }' "$1"; }

lammps_agrees() {
    assert_succeeds "${mpirun[@]}" -preload "${lammps[@]}"
    assert_count stdout '^Loop time of .* on 4 procs' 2
    energies_of_lammps stdout >actual
    assert_numbers_agree $((2 * 3 * (steps / 20 + 1))) expected actual
}

test_lammps_finds_the_energies_that_it_does_on_stock_mpich() {
    local conda cells=8
    conda=$(fetch_software lammps) steps=40
    ! is_long || cells=16 steps=100
    lammps=("$conda/bin/lmp_mpi" -in "$inputs/melt.lammps" -log none -var cells "$cells"
        -var steps "$steps")
    on_stock_mpich "${lammps[@]}" >stock.out
    energies_of_lammps stock.out >expected
    on_both_layouts 4 lammps_agrees
}

energy_of_cp2k() { awk '/ENERGY\| Total/ { print $NF }' "$1"; }

cp2k_agrees() {
    assert_succeeds "${mpirun[@]}" -preload "${cp2k[@]}"
    assert_matches stdout 'number of message passing processes +4$'
    energy_of_cp2k stdout >actual
    assert_numbers_agree 1 expected actual
}

test_cp2k_finds_the_energy_that_it_does_on_stock_mpich() {
    long_only
    local conda glibc
    conda=$(fetch_software cp2k)
    cp2k=("$conda/bin/cp2k.psmp" -i "$inputs/water.cp2k")
    export CP2K_DATA_DIR=$conda/share/cp2k/data
    # It needs a newer glibc than Debian 12's, and conda has one.
    if ldd "${cp2k[0]}" 2>&1 | grep 'GLIBC_.* not found' >/dev/null; then
        glibc=$(echo "$conda"/*-conda-linux-gnu/sysroot/lib64)
        cp2k=("$glibc"/ld-linux-*.so.? --library-path "$glibc:/usr/lib/$(cc -print-multiarch)" "${cp2k[@]}")
    fi
    on_stock_mpich "${cp2k[@]}" >stock.out
    energy_of_cp2k stock.out >expected
    on_both_layouts 4 cp2k_agrees
}
