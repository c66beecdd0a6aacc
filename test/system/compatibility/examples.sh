# shellcheck shell=bash
# The examples give the right answers, however their ranks are laid out.

test_cpi_finds_pi_across_two_sites() {
    mpicc "$TEST_TOP/examples/cpi.c" -o cpi
    assert_succeeds grid_job 1,2 ./cpi 1000000
    assert_count stdout '^rank [0-2] of 3 ' 3
    assert_contains site1.out 'pi is about 3.14159265359'
}

test_cg_converges_on_one_rank_and_across_two_sites() {
    mpicc -O2 "$TEST_TOP/examples/cg.c" -o cg -lm
    assert_succeeds mpirun -np 1 ./cg 50
    local iterations
    read -r iterations _ <stdout
    assert_succeeds grid_job 2,1 ./cg 50
    assert_matches stdout "^$iterations iterations, relative error [0-9.]+e-(0[7-9]|1)"
}
