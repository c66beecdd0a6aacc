# shellcheck shell=bash
# Users' build systems find the installed tree.

assert_cpi_runs() {
    assert_succeeds mpirun -np 2 "$1" 100000
    assert_count stdout '^rank [01] of 2 ' 2
    assert_contains stdout 'pi is about 3.14159265'
}

test_mpicc_show_prints_a_command_that_builds_the_program() {
    assert_succeeds mpicc -show "$TEST_TOP/examples/cpi.c" -o cpi
    assert_not test -e cpi
    bash stdout
    assert_cpi_runs ./cpi
}

test_pkg_config_gives_flags_that_build_a_program() {
    export PKG_CONFIG_PATH=$TEST_PREFIX/lib/pkgconfig
    local name
    for name in mpich-vmi mpich; do
        # shellcheck disable=SC2046 # a list of words
        cc "$TEST_TOP/examples/cpi.c" $(pkg-config --cflags --libs $name) -o $name
        assert_cpi_runs ./$name
    done
}

test_cmake_finds_mpi_for_c_cxx_and_fortran() {
    require_command cmake
    time_limit 180
    cp "$TEST_TOP/examples/cpi.c" .
    cat >hello.cc <<'CXX'
#include <iostream>
#include <mpi.h>
int main()
{
    MPI::Init();
    std::cout << "size " << MPI::COMM_WORLD.Get_size() << std::endl;
    MPI::Finalize();
}
CXX
    cat >hello.f90 <<'FORTRAN'
program hello
    use mpi_f08
    integer :: total
    call MPI_Init()
    call MPI_Allreduce(1, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
    print '(a,i0)', 'size ', total
    call MPI_Finalize()
end program
FORTRAN
    cat >CMakeLists.txt <<'CMAKE'
cmake_minimum_required(VERSION 3.18)
project(user C CXX Fortran)
find_package(MPI 4.0 REQUIRED)
message(STATUS "launcher ${MPIEXEC_EXECUTABLE}")
add_executable(cpi cpi.c)
target_link_libraries(cpi MPI::MPI_C)
add_executable(hello_cxx hello.cc)
target_link_libraries(hello_cxx MPI::MPI_CXX)
add_executable(hello_fortran hello.f90)
target_link_libraries(hello_fortran MPI::MPI_Fortran)
CMAKE
    assert_succeeds cmake -B build .
    assert_contains stdout "launcher $TEST_PREFIX/bin/mpiexec"
    assert_succeeds cmake --build build
    assert_cpi_runs build/cpi
    assert_succeeds mpirun -np 1 build/hello_cxx : -np 1 build/hello_cxx
    assert_count stdout '^size 2$' 2
    assert_succeeds mpirun -np 3 build/hello_fortran
    assert_count stdout '^size 3$' 3
}
