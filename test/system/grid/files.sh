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

# fixed_folder HOST FILE: /dev/shm/fixed takes no new files there, and its "out" is FILE.
fixed_folder() {
    on "$1" "mkdir /dev/shm/fixed && mount -t tmpfs fixed /dev/shm/fixed && : >/dev/shm/fixed/out &&
        mount -o remount,ro /dev/shm/fixed && mount --bind '$2' /dev/shm/fixed/out"
}

# clone_image HOST: /dev/shm/disk is that host's own copy of the folder "image".
clone_image() {
    on "$1" "cd /dev/shm && mkdir disk upper work &&
        mount -t overlay overlay disk -o 'lowerdir=$PWD/image,upperdir=upper,workdir=work'" ||
        skip "this user may not mount an overlay"
}

test_clones_of_one_image_do_not_pass_for_one_file() {
    use_bed lab 2 1 0 1000
    local host
    mkdir image
    printf 0123 >image/out
    for host in s1h1 s2h1; do
        clone_image $host
        fixed_folder $host /dev/shm/disk/out
    done
    use_file 0 read /dev/shm/disk/out
    use_file 3 write /dev/shm/disk/out
    use_file 3 write /dev/shm/fixed/out
    assert_contains s1h1.err 'is not the same file'
}

test_shared_file_in_a_folder_that_takes_no_files_is_written() {
    use_bed lab 2 1 0 1000
    : >shared
    fixed_folder s1h1 "$PWD/shared"
    fixed_folder s2h1 "$PWD/shared"
    use_file 0 write /dev/shm/fixed/out
    assert_equal 0123 "$(<shared)"
}

test_hosts_of_a_site_may_read_their_own_copies_and_not_write_them() {
    use_bed lab 1 2 0 1000
    local job=(on s1h1 mpirun -rsh "$LAB/on" -host "s1h1,s1h2" "$(mpi_program grid/use_file)")
    on s1h1 'printf 01 >/dev/shm/copy'
    on s1h2 'printf 01 >/dev/shm/copy'
    assert_succeeds "${job[@]}" read /dev/shm/copy
    assert_fails "${job[@]}" write /dev/shm/copy
    assert_contains stderr '/dev/shm/copy is not the same file on hosts "s1h1" and "s1h2"'
    assert_succeeds "${job[@]}" write shared
    assert_equal 01 "$(<shared)"
}
