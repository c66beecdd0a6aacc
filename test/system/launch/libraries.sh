# shellcheck shell=bash
# Programs that were linked with another MPI. The real ones come from bench's peers, if installed.

source_file=$TEST_TOP/test/programs/launch/where.c

test_program_linked_under_either_soname_finds_our_library() {
    local soname
    for soname in libmpi.so.12 libmpich.so.12; do
        nm -D --defined-only "$TEST_PREFIX/lib/libmpi.so.12" |
            awk '$3 ~ /^MPI_/ && $2 ~ /[TW]/ { print "void " $3 "(void) {}" }' >names.c
        cc -shared -fPIC -Wl,-soname,"$soname" names.c -o linked-with.so
        cc -I"$TEST_PREFIX/include" "$source_file" linked-with.so -o where
        assert_succeeds env -u LD_LIBRARY_PATH mpirun -np 2 ./where
        assert_count stdout '^rank [01] of 2 ' 2
    done
}

link_with_peer() {
    peer=$TEST_CACHE/mpich-vmi/peers/$1
    [[ -d $peer ]] || peer=$TEST_CACHE/peers/$1
    [[ -d $peer ]] || skip "the peer $1 is not installed"
    cc -I"$peer/include" "$source_file" -L"$peer/lib" -Wl,--disable-new-dtags,-rpath,"$peer/lib" \
        -lmpi -o where
}

test_program_whose_rpath_names_mpich_is_stopped_and_runs_with_preload() {
    use_bed netns
    link_with_peer mpich
    assert_fails mpirun -np 2 ./where
    assert_contains stderr "loaded another MPI, $peer/lib/libmpi.so.12"
    assert_contains stderr -preload
    assert_empty stdout
    assert_succeeds mpirun -np 2 -preload ./where
    assert_count stdout '^rank [01] of 2 ' 2
}

test_program_built_for_open_mpi_is_stopped() {
    use_bed netns
    link_with_peer openmpi
    assert_fails mpirun -np 2 ./where
    assert_contains stderr "MPICH-VMI's mpicc"
    assert_empty stdout
    assert_fails mpirun -np 2 sh -c './where; exit'
    assert_contains stderr "MPICH-VMI's mpicc"
}
