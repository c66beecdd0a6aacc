# shellcheck shell=bash
# MPI_File_open in a grid job. The sites share the working directory, and not /dev/shm.
# shellcheck source=test/lib/networks.sh
source "$TEST_TOP/test/lib/networks.sh"

# use_file STATUS MODE PATH
use_file() {
    local program site
    program=$(mpi_program grid/use_file)
    CRM=10.1.0.1 TOTAL=4
    [[ ${SERVICE_PID:-} ]] || serve s1h1 vmi_crm
    start_subjob s1h1 -np 2 -grid-root "$program" "${@:2}"
    start_subjob s2h1 -np 2 "$program" "${@:2}"
    expect_subjobs "$1"
    for site in 1 2; do
        on s${site}h1 ls -A . /dev/shm >listing
        assert_lacks listing '^\.vmi-'
    done
}

test_sites_write_and_read_a_file_that_they_share() {
    use_bed lab 2 1 0 1000
    use_file 0 write shared
    assert_equal 0123 "$(<shared)"
    use_file 0 read shared
    use_file 0 write /dev/null
}

test_path_that_differs_between_sites_is_not_written() {
    use_bed lab 2 1 0 1000
    local path
    ln -s /dev/shm/out link
    for path in /dev/shm/out link; do
        use_file 3 write $path
        assert_count s1h1.err "MPI_File_open: $path is not the same file at sites \"s1h1\" and \"s2h1\"" 1
        assert_count s2h1.out 'is not the same file' 2
        assert_not on s1h1 test -e /dev/shm/out
        assert_not on s2h1 test -e /dev/shm/out
    done
    use_file 0 per-site /dev/shm/out
    assert_equal 01 "$(on s2h1 cat /dev/shm/out)"
}

test_two_files_of_one_name_are_not_read_as_one() {
    use_bed lab 2 1 0 1000
    on s1h1 'printf 0123 >/dev/shm/in'
    on s2h1 'printf stale >/dev/shm/in'
    use_file 3 read /dev/shm/in
    assert_contains s1h1.err 'is not the same file'
}
