# shellcheck shell=bash
# MPI_File_open in a grid job. The sites share the working directory, and not /dev/shm.
# shellcheck source=test/lib/networks.sh
source "$TEST_TOP/test/lib/networks.sh"

# at_both_sites MPIRUN_ARGUMENT...
at_both_sites() {
    local site
    CRM=10.1.0.1 TOTAL=4
    [[ ${SERVICE_PID:-} ]] || serve s1h1 vmi_crm
    start_subjob s1h1 -np 2 -grid-root "$@"
    start_subjob s2h1 -np 2 "$@"
    expect_subjobs 0
    for site in 1 2; do
        on s${site}h1 ls -A . /dev/shm >listing
        assert_lacks listing '^\.vmi-'
    done
}

# use_file direct|forwarded MODE PATH: the first word is how the second site reaches the file.
use_file() {
    at_both_sites "$(mpi_program grid/use_file)" "${@:2}"
    assert_count s1h1.out '^direct$' 2
    assert_count s2h1.out "^$1\$" 2
}

test_sites_write_and_read_a_file_that_they_share() {
    use_bed lab 2 1 0 1000
    use_file direct write shared
    assert_equal 0123 "$(<shared)"
    use_file direct read shared
    use_file direct write /dev/null
}

test_path_that_differs_between_sites_is_written_at_rank_0() {
    use_bed lab 2 1 0 1000
    local path
    ln -s /dev/shm/out link
    for path in /dev/shm/out link; do
        use_file forwarded write $path
        assert_equal 0123 "$(on s1h1 'cat /dev/shm/out && rm /dev/shm/out')"
        assert_not on s2h1 test -e /dev/shm/out
    done
    use_file direct per-site /dev/shm/out
    assert_equal 01 "$(on s2h1 cat /dev/shm/out)"
}

test_of_two_files_of_one_name_rank_0s_is_read() {
    use_bed lab 2 1 0 1000
    on s1h1 'printf 0123 >/dev/shm/in'
    on s2h1 'printf stale >/dev/shm/in'
    use_file forwarded read /dev/shm/in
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
    use_file direct read /dev/shm/disk/out
    use_file forwarded write /dev/shm/disk/out
    use_file forwarded write /dev/shm/fixed/out
}

test_shared_file_in_a_folder_that_takes_no_files_is_written() {
    use_bed lab 2 1 0 1000
    : >shared
    fixed_folder s1h1 "$PWD/shared"
    fixed_folder s2h1 "$PWD/shared"
    use_file direct write /dev/shm/fixed/out
    assert_equal 0123 "$(<shared)"
}

test_hosts_of_a_site_that_share_no_files_use_rank_0s() {
    use_bed lab 1 2 0 1000
    local mode job=(on s1h1 mpirun -rsh "$LAB/on" -host "s1h1,s1h2" "$(mpi_program grid/use_file)")
    on s1h2 'printf stale >/dev/shm/copy'
    for mode in write read; do
        VMI_VERBOSE=1 assert_succeeds "${job[@]}" $mode /dev/shm/copy
        assert_count stderr "this host does not have rank 0's /dev/shm/copy" 1
        assert_count stdout '^forwarded$' 1
    done
    assert_equal 01stale "$(on s1h1 cat /dev/shm/copy && on s1h2 cat /dev/shm/copy)"
    assert_succeeds "${job[@]}" write shared
    assert_count stdout '^direct$' 2
    assert_equal 01 "$(<shared)"
}

# Both hosts of the first site have the file, one of the second, and none of the third.
test_hosts_with_and_without_the_file_write_it_together() {
    use_bed lab 3 2 0 1000
    local host name program
    program=$(mpi_program io/forwarded)
    mkdir home
    for host in s{1,2,3}h{1,2}; do
        on "$host" mkdir /dev/shm/work
    done
    for host in s1h1 s1h2 s2h1; do
        on $host mount --bind "$PWD/home" /dev/shm/work
    done
    CRM=10.1.0.1 TOTAL=9
    serve s1h1 vmi_crm
    for name in interleaved_writes many_stripes; do
        start_subjob s1h1 -grid-root -host s1h1:2,s1h2 -wdir /dev/shm/work "$program" $name
        start_subjob s2h1 -host s2h1,s2h2 -wdir /dev/shm/work "$program" $name
        start_subjob s3h1 -host s3h1:2,s3h2:2 -wdir /dev/shm/work "$program" $name
        expect_subjobs 0
        assert_count s1h1.out '^ok$' 1
    done
}

test_disk_that_fills_up_fails_the_rank_that_wrote() {
    use_bed lab 2 1 0 1000
    on s1h1 mount -o remount,size=1m /dev/shm
    at_both_sites -wdir /dev/shm "$(mpi_program io/forwarded)" small_disk
    assert_count s1h1.out '^ok$' 1
}
