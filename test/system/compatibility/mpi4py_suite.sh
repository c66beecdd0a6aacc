# shellcheck shell=bash
# mpi4py's own tests pass, on one host and across two sites.
# shellcheck source=test/lib/layouts.sh
source "$TEST_TOP/test/lib/layouts.sh"

export OPENBLAS_NUM_THREADS=1
local_files='test_(datatype|pack|util_dtlib)\.py'

# A rank that fails a test ends the job, since the others would wait for it.
selection_passes() {
    # These assume one host: that all ranks share memory, and that no barrier overtakes a message.
    local excluded=()
    [[ ${mpirun[0]} != grid_job ]] ||
        excluded=(-x TestWinAllocateSharedWorld -x testStartCompletePostTest)
    assert_succeeds "${mpirun[@]}" -preload "$conda/bin/python" -B "$conda/source/test/main.py" \
        --no-builddir --failfast "${selection[@]}" "${excluded[@]}"
    assert_count stderr '^Ran [1-9][0-9]* tests? in' "$ranks"
    assert_count stderr '^OK' "$ranks"
}

# check_suite RANKS ARGUMENT...: the arguments choose files by -i and -e, and tests by -k and -x.
check_suite() {
    conda=$(fetch_software mpi4py-suite) ranks=$1 selection=("${@:2}")
    ! is_long || time_limit 2400
    on_both_layouts "$ranks" selection_passes
}

test_short_files_of_mpi4pys_suite_pass() {
    check_suite 2 -i 'test_(attributes|comm.*|err.*|file|.*request|info|op|p2p_obj.*|session|status|win)\.py'
}

# The suite relies on this, and meets the case only now and then.
test_one_win_test_sees_an_epoch_that_has_ended() {
    assert_succeeds mpirun -np 2 "$(mpi_program compatibility/one_win_test)"
    assert_matches stdout '^ok$'
}

test_mpi4pys_tests_of_collectives_pass() {
    long_only
    check_suite 3 -i test_cco_
}

test_mpi4pys_tests_of_windows_and_files_pass() {
    long_only
    check_suite 3 -i 'test_(rma|io)'
}

# These send nothing. mpi4py 4.0 has no type code for MPI_REAL2, so one fails on MPICH 5 too.
test_mpi4pys_tests_of_datatypes_pass() {
    long_only
    conda=$(fetch_software mpi4py-suite) ranks=1 mpirun=(mpirun -np 1)
    selection=(-i "$local_files" -x testCodeCharStr)
    selection_passes
}

test_mpi4pys_other_tests_pass() {
    long_only
    check_suite 3 -e 'test_(cco_|rma|io)' -e "$local_files"
}
