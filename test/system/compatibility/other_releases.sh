# shellcheck shell=bash
# A binary that was built for another release of MPICH finds its symbols and constants here, and they work.
# shellcheck source=test/lib/layouts.sh
source "$TEST_TOP/test/lib/layouts.sh"

inputs=$TEST_TOP/test/programs/compatibility

exports_of() { nm -D --defined-only "$@" | awk 'NF == 3 { print $3 }' | sort -u; }

# The symbols that are for programs, less the extensions that doc/compatibility.md says we lack.
interface_of() {
    exports_of "$@" | grep -iE '^(p?mpi(x?r?)?_|__p?mpi_|mpi(priv|fcmb)|_Z.*N?3MPI)' |
        grep -vE '^(MPIR_(Err|fortran|C)_|P?MPIX_(Async_.*|.*_x)$)'
}

assert_we_export_all_of() {
    local peer name
    peer=$(fetch_software "$1")
    for name in libmpi libmpicxx libmpifort; do
        interface_of "$peer/lib/$name.so.12" >theirs
        assert test "$(wc -l <theirs)" -gt 200
        exports_of "$TEST_PREFIX"/lib/{libmpi,$name}.so.12 | comm -23 theirs - >missing
        assert_empty missing
    done
}

test_our_libraries_export_what_those_of_mpich_5_do() {
    assert_we_export_all_of mpich5
}

test_our_libraries_export_what_those_of_mpich_4_0_did() {
    assert_we_export_all_of mpich4
}

# constants_of PREFIX: prints each name in the file "names" with its value in that mpi.h.
constants_of() {
    {
        printf '%s\n' '#include <mpi.h>' '#include <stdio.h>' 'int main(void) {'
        sed 's/.*/printf("%s %ld\\n", "&", (long) (&));/' names
        echo '}'
    } >constants.c
    cc -I"$1/include" constants.c -o constants
    ./constants
}

test_constants_have_the_values_that_they_have_in_mpich_5() {
    local peer
    peer=$(fetch_software mpich5)
    # Macros and enumerators whose values are numbers.
    cc -dM -E "$peer/include/mpi.h" -I"$peer/include" |
        awk '$2 ~ /^MPIX?_[A-Z0-9_]+$/ && NF > 2 && !/"|_FN/ { print $2 }' >macros
    sed -nE 's/^ +(MPI_[A-Z0-9_]+)( *=.*|,)?$/\1/p' "$peer/include/mpi.h" >enumerators
    printf 'sizeof(MPI_%s)\n' Status F08_status Aint Count Offset Fint >sizes
    sort -u macros enumerators sizes | grep -vE '^MPI_(SUB)?VERSION$' >names
    assert test "$(wc -l <names)" -gt 300
    constants_of "$peer" >theirs
    constants_of "$TEST_PREFIX" >ours
    assert_succeeds diff theirs ours
}

program_says_ok() {
    assert_succeeds "${mpirun[@]}" "${program[@]}"
    assert_matches stdout '^ok$'
}

# build_for PREFIX COMPILER ARGUMENT...: as conda builds its packages, with an RPATH.
build_for() {
    "$2" -I"$1/include" -I"$TEST_TOP/test/programs" -L"$1/lib" "${@:3}" -lmpi \
        -Wl,--disable-new-dtags,-rpath,"$1/lib",--allow-shlib-undefined -o program
}

test_calls_of_mpi_4_1_work() {
    program=("$(mpi_program compatibility/mpi41_calls)")
    on_both_layouts 3 program_says_ok
}

test_calls_of_mpi_5_work() {
    program=("$(mpi_program compatibility/mpi5_calls)")
    on_both_layouts 3 program_says_ok
}

test_datatypes_of_mpi_5_work() {
    program=("$(mpi_program compatibility/sized_types)")
    on_both_layouts 4 program_says_ok
}

test_c_and_fortran_programs_built_for_mpich_5_use_its_additions() {
    local peer name
    peer=$(fetch_software mpich5) program=(-preload ./program)
    for name in mpi41_calls mpi5_calls sized_types; do
        build_for "$peer" cc -D_GNU_SOURCE "$inputs/$name.c"
        on_both_layouts 2 program_says_ok
    done
    build_for "$peer" gfortran "$inputs/newer_entries.f90" -lmpifort
    on_both_layouts 2 program_says_ok
}

test_cxx_program_built_for_mpich_5_or_mvapich_gets_our_cxx_library() {
    local name peer
    cat >sum.cc <<'CXX'
#include <mpi.h>
#include <fstream>
#include <iostream>
int main()
{
    MPI::Init();
    int total = 1;
    MPI::COMM_WORLD.Allreduce(MPI::IN_PLACE, &total, 1, MPI::INT, MPI::SUM);
    MPI::COMM_WORLD.Set_errhandler(MPI::ERRORS_THROW_EXCEPTIONS);
    try {
        MPI::COMM_WORLD.Send(&total, 1, MPI::INT, total, 0);
    } catch (MPI::Exception &error) {
        if (error.Get_error_class() == MPI::ERR_RANK && MPI::COMM_WORLD.Get_rank() == 0)
            std::cout << "size " << total << "\n" << std::ifstream("/proc/self/maps").rdbuf();
    }
    MPI::Finalize();
}
CXX
    for name in mpich5 mvapich; do
        peer=$(fetch_software $name)
        build_for "$peer" c++ sum.cc -lmpicxx
        assert_succeeds mpirun -np 2 -preload ./program
        assert_matches stdout '^size 2$'
        assert_contains stdout "$(realpath "$TEST_PREFIX")/lib/libmpicxx.so"
        assert_lacks stdout "$peer/lib/libmpi"
    done
}

# Makes ./program and module.so, which call a function that MPICH 5 has and we lack.
build_with_missing_symbol() {
    peer=$(fetch_software mpich5)
    cat >async.c <<'C'
#include <mpi.h>
int main(void)
{
    MPI_Init(0, 0);
    return MPIX_Async_start(0, 0, MPIX_STREAM_NULL);
}
C
    build_for "$peer" cc async.c -shared -fPIC
    mv program module.so
    build_for "$peer" cc async.c
}

missing_symbol_is_named() {
    assert_fails "${mpirun[@]}" -preload program
    assert_status 127
    assert_matches stderr 'rank [0-3] on host .* needs the symbol MPIX_Async_start, which MPICH-VMI lacks'
    assert_contains stderr "/program was built for MPICH 5.0.2 ($(realpath "$peer/lib/libmpi.so.12"))"
}

test_mpirun_names_a_missing_symbol_and_the_mpi_that_has_it() {
    build_with_missing_symbol
    on_both_layouts 4 missing_symbol_is_named
    assert_fails mpirun -np 2 -preload python3 -c 'import ctypes; ctypes.CDLL("./module.so")'
    assert_status 1
    assert_contains stderr 'needs the symbol MPIX_Async_start'
    assert_contains stderr './module.so was built for MPICH 5.0.2'
}

test_missing_symbol_is_named_where_its_mpi_is_not_installed() {
    echo 'void MPI_Of_tomorrow(void) {}' >library.c
    echo 'void MPI_Of_tomorrow(void); int main(void) { MPI_Of_tomorrow(); }' >main.c
    cc -shared -fPIC -Wl,-soname,libmpi.so.12 library.c -o elsewhere.so
    cc main.c elsewhere.so -o program
    assert_fails env -u LD_LIBRARY_PATH mpirun -np 2 ./program
    assert_count stderr 'needs the symbol MPI_Of_tomorrow' 1
    assert_contains stderr 'MPICH whose libmpi.so.12 is not on this host'
}

test_other_complaints_of_the_loader_are_not_blamed_on_mpi() {
    assert_fails mpirun -np 1 sh -c 'echo "a.so: undefined symbol: compile_it" >&2; exit 3'
    assert_contains stderr 'exited with code 3'
    assert_succeeds mpirun -np 1 sh -c 'echo "a.so: undefined symbol: MPI_Optional" >&2'
    assert_lacks stderr 'needs the symbol'
}
