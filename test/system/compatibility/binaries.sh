# shellcheck shell=bash
# Programs that others built for MPICH run unchanged, on one host and across two sites.
# shellcheck source=test/lib/layouts.sh
source "$TEST_TOP/test/lib/layouts.sh"

use_libraries_of() {
    LD_LIBRARY_PATH=$(echo "$1"/usr/lib/*-linux-*)
    export LD_LIBRARY_PATH
}

netpipe_checks_its_data() {
    assert_succeeds "${mpirun[@]}" "$netpipe/usr/bin/NPmpich2" -i -n 3 -u 4194304
    cat stdout stderr >output
    assert_matches output ' [0-9]{7} bytes .*Integrity check passed'
    assert_lacks output 'failed'
}

test_debians_netpipe_passes_its_integrity_check() {
    netpipe=$(fetch_software netpipe)
    on_both_layouts 2 netpipe_checks_its_data
}

scalapack_passes() {
    local name
    for name in "${programs[@]}"; do
        assert_succeeds "${mpirun[@]}" "$folder/$name"
        assert_matches stdout '^ *[1-9][0-9]* tests completed and passed residual checks'
        assert_matches stdout '^ *0 tests completed and failed'
    done
}

test_debians_scalapack_passes_its_residual_checks() {
    local root
    root=$(fetch_software scalapack)
    folder=$(echo "$root"/usr/lib/*/scalapack/mpich-tests) programs=(xdlu)
    ! is_long || programs=(x{s,d,c,z}{lu,llt,qr,inv})
    use_libraries_of "$root"
    ldd "$folder/xdlu" >libraries
    ! grep -q 'liblapack.*not found' libraries || skip "LAPACK is not installed"
    cp -L "$folder"/*.dat .
    # Its condition estimator branches on an uninitialised variable, so ranks can part and deadlock.
    sed -i '/Test Cond. Est./s/^T/F/' LU.dat LLT.dat
    on_both_layouts 4 scalapack_passes
}

energies_in() { awk '/Total DFT energy/ { printf "%.7f\n", $NF }' "$1"; }

nwchem_agrees() {
    assert_succeeds "${mpirun[@]}" "${nwchem[@]}"
    assert_matches stdout '^ *nproc *= *4$'
    assert_equal "$(energies_in stock.out)" "$(energies_in stdout)"
}

test_debians_nwchem_finds_the_energy_that_it_does_on_stock_mpich() {
    long_only
    local root stock
    root=$(fetch_software nwchem) stock=$(fetch_software debian-mpich)
    nwchem=("$root/usr/bin/nwchem.mpich" "$root/usr/share/doc/nwchem/examples/h2o_rpbe0_cg.nw")
    export NWCHEM_BASIS_LIBRARY=$root/usr/share/nwchem/libraries/
    use_libraries_of "$root"
    # One rank: on two, with Debian's own MPICH, NWChem's iterations can diverge.
    LD_LIBRARY_PATH+=:$(echo "$stock"/usr/lib/*-linux-*) "$TEST_TOP/test/beds/netns" \
        "${nwchem[@]}" >stock.out
    assert_contains stock.out 'Total DFT energy'
    on_both_layouts 4 nwchem_agrees
}

mpi4py_works() {
    local python=(-preload "$conda/bin/python" -m mpi4py.bench)
    assert_succeeds "${mpirun[@]}" "${python[@]}" helloworld
    assert_count stdout '^Hello, World! I am process [0-3] of 4 ' 4
    assert_succeeds "${mpirun[@]}" "${python[@]}" ringtest -n 1000000 -l 5
    assert_matches stdout '^time for 5 loops .*4 processes'
    assert_succeeds "${mpirun[@]}" "${python[@]}" pingpong -p -n 1048576 -l 3 -s 1
    assert_matches stdout '^ *1048576 '
}

test_condas_mpi4py_runs_with_preload() {
    conda=$(fetch_software mpi4py)
    on_both_layouts 4 mpi4py_works
    # Its OpenSSL is newer than the one that our library was linked with.
    assert_succeeds mpirun -np 2 -preload "$conda/bin/python" -c 'from mpi4py import MPI; import ssl'
}

test_fortran_program_built_for_condas_mvapich_or_mpich_runs_with_preload() {
    local name conda
    cat >sum.f90 <<'FORTRAN'
program sum
    include 'mpif.h'
    integer :: error, total = 1
    call MPI_Init(error)
    call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error)
    print '(a,i0)', 'size ', total
    call MPI_Finalize(error)
end program
FORTRAN
    # mpi4py's folder holds an MPICH.
    for name in mvapich mpi4py; do
        conda=$(fetch_software $name)
        gfortran -I"$conda/include" sum.f90 -L"$conda/lib" -lmpifort -lmpi -o sum \
            -Wl,--disable-new-dtags,-rpath,"$conda/lib" -Wl,-rpath-link,"$conda/lib"
        assert_succeeds mpirun -np 2 -preload ./sum
        assert_count stdout '^size 2$' 2
    done
}

osu_validates() {
    local name
    for name in "${programs[@]}"; do
        assert_succeeds "${mpirun[@]}" -preload "$osu/$name" --validation -i 3 -x 1 -m "4:$largest"
        assert_matches stdout "^$largest .* Pass"
        assert_lacks stdout Fail
    done
}

test_condas_osu_benchmarks_pass_their_validation() {
    osu=$(fetch_software mvapich)/libexec/osu-micro-benchmarks/mpi largest=65536
    ! is_long || largest=1048576
    programs=(pt2pt/osu_{latency,bw,bibw})
    ! is_long || programs+=(pt2pt/osu_{mbw_mr,multi_lat})
    on_both_layouts 2 osu_validates
    programs=(collective/osu_{allreduce,alltoall,ibcast})
    ! is_long ||
        programs=(collective/osu_{,i}{allgather{,v},allreduce,alltoall{,v,w},bcast,gather{,v}}
            collective/osu_{,i}{reduce,reduce_scatter,scatter{,v}})
    on_both_layouts 4 osu_validates
}

hpcc_passes() {
    rm -f hpccoutf.txt
    assert_succeeds "${mpirun[@]}" hpcc/hpcc
    assert_matches hpccoutf.txt '^Success=1$'
    assert_matches hpccoutf.txt '^CommWorldProcs=4$'
    assert_matches hpccoutf.txt '^ *1 tests completed and passed residual checks'
    assert_matches hpccoutf.txt '^MPIRandomAccess_Errors=0$'
    assert_matches hpccoutf.txt '^PTRANS_residual=0$'
    assert_lacks hpccoutf.txt FAILED
}

test_hpc_challenge_built_with_mpicc_passes_its_residual_checks() {
    long_only
    cp "$(fetch_software hpcc)/_hpccinf.txt" hpccinf.txt
    "$TEST_TOP/maint/build-hpcc" hpcc mpicc
    on_both_layouts 4 hpcc_passes
}
