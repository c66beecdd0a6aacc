# shellcheck shell=bash
# shellcheck disable=SC2016 # the ranks' shells expand these
# -stage and -collect.
# shellcheck source=test/lib/logins.sh
source "$TEST_TOP/test/lib/logins.sh"

listing() { (cd "$1" && find . -mindepth 1 ! -name '.vmi-staged' -printf '%p %y %m %l\n' | sort); }

test_files_reach_every_site_and_host_and_results_come_back() {
    use_bed lab 3 3 2 1000
    own_disk east s2h1 s2h2
    own_disk west s3h1
    own_disk west2 s3h2
    own_disk west3 s3h3
    allow_logins s2h1 s2h2 s3h1 s3h2 s3h3
    printf '%s\n' '-site east -login s2h1 -host s2h2' '-site west -login s3h1 -host s3h2,s3h3' \
        '-site here -np 1' >sites
    cp "$(mpi_program launch/where)" job/app
    mkdir -p 'job/in put/empty' job/deep/er
    head -c 3000000 /dev/urandom >'job/in put/*big'
    touch job/deep/er/nothing
    ln -s '*big' 'job/in put/link'
    chmod 640 'job/in put/*big'
    chmod 750 'job/in put/empty'
    echo outer >outer
    local disk job=(-stage app -stage './in put/' -stage deep/er/nothing -stage "$PWD/outer")
    assert_succeeds at_front "${job[@]}" true
    for disk in disks/*; do
        assert_equal "$(listing job)" "$(listing "$disk")"
        assert cmp 'job/in put/*big' "$disk/in put/link"
    done
    assert_succeeds at_front -v "${job[@]}" -collect 'out.*' -collect log -collect results sh -c \
        'mkdir -p results/$PMI_RANK; hostname | tee out.$PMI_RANK log >results/$PMI_RANK/r; echo all >out.same; ./app'
    assert_count stderr 'staging to .*copied 0 files' 6
    assert_count stderr 'staging to host s2h2: .*shares the directory' 1
    assert_equal 's2h2 s3h2 s3h3 s1h1' "$(cat job/out.[0-3] | paste -sd' ')"
    assert_equal 's2h2 s3h2 s3h3 s1h1' "$(cat job/results/*/r | paste -sd' ')"
    assert_equal 's1h1 s2h2 s3h2 s3h3' "$(sort job/log* | paste -sd' ')"
    assert_equal 's1h1 s2h2' "$(cat job/log job/log.east | paste -sd' ')"
    assert_equal job/out.same "$(echo job/out.same*)"
    assert_contains stderr 'its log is here as log.east'
}

test_nothing_of_the_users_is_overwritten_silently() {
    use_bed lab 3 1 2 1000
    two_remote_sites
    echo theirs >disks/east/input
    echo first >job/input
    echo precious >job/out
    echo stale >disks/west/note
    echo edited >job/note
    touch -d '1 hour ago' disks/west/note
    assert_succeeds at_front -stage input -collect out -collect note sh -c 'hostname >out'
    assert_contains stderr 'staging to site "east": the input that was there is now input.~1~'
    assert_contains stderr 'the out that was here is now out.~1~'
    assert_equal 'theirs precious s2h1 s3h1 edited stale' \
        "$(cat disks/east/input.~1~ job/{out.~1~,out,out.west,note,note.west} | paste -sd' ')"
    echo other >job/input
    touch -r disks/east/input job/input
    assert_succeeds at_front -stage input cat input
    assert_count stdout '^other$' 4
    assert_empty stderr
    assert test ! -e disks/east/input.~2~
    cp disks/east/{input,copy}
    mkdir -p outside job/folder
    ln -s ../../outside job/folder/data
    assert_succeeds at_front -stage folder true
    rm job/folder/data
    mkdir job/folder/data
    echo new | tee job/copy >job/folder/data/file
    assert_succeeds at_front -stage copy -stage folder true
    assert_equal 'other new' "$(cat disks/east/{copy.~1~,folder/data/file} | paste -sd' ')"
    assert test ! -e outside/file
}

test_files_come_back_after_a_crash_a_timeout_and_an_interrupt() {
    use_bed lab 3 2 2 1000
    two_remote_sites
    own_disk west2 s3h2
    allow_logins s3h2
    sed -i '2s/$/ -host s3h2/' sites
    local script='echo $2 >$2.$PMI_RANK; exec "$0" 3 $1' misbehave
    misbehave=$(mpi_program launch/misbehave)
    run at_front -collect 'crash.*' sh -c "$script" "$misbehave" crash crash
    assert_status 139
    run at_front -timeout 3 -collect 'late.*' sh -c "$script" "$misbehave" pause late
    assert_status 124
    front -collect 'ended.*' sh -c "$script" "$misbehave" pause ended >said 2>stderr &
    wait_for_line said 'last words'
    kill -INT $!
    wait_for_exit $!
    assert_status 130
    assert_equal 12 "$(cat job/{crash,late,ended}.[0-3] | wc -l)"
    assert_succeeds at_front -collect 'none*' true
    assert_contains stderr 'nothing matched -collect'
}

test_a_long_transfer_shows_progress_survives_a_drop_and_leaves_no_part() {
    long_only
    use_bed lab 3 1 2 40
    two_remote_sites
    sed -i 2d sites
    head -c 30000000 /dev/urandom >job/big
    front -stage big true 2>stderr &
    wait_for_line stderr 'staging to site "east": [0-9.]+ of 28.6 MiB'
    kill -KILL $!
    assert_nothing_is_left 20
    assert_equal '' "$(ls -A disks/east)"
    : >stderr
    front -stage big true 2>stderr &
    wait_for_line stderr MiB
    kill -KILL "$(processes_named ssh)"
    wait_for_exit $!
    assert_status 0
    assert cmp job/big disks/east/big
    rm job/big
    : >stderr
    front -collect big true 2>stderr &
    wait_for_line stderr 'collecting from site "east": [0-9.]+ of 28.6 MiB'
    kill -INT $!
    wait_for_exit $!
    assert_status 130
    assert_equal '' "$(ls -A job)"
}

test_comparing_a_huge_file_can_be_interrupted() {
    use_bed lab 3 1 2 1000
    two_remote_sites
    truncate -s 1T job/here disks/east/there
    local option
    for option in -stage=here -collect=there; do
        : >stderr
        front "$option" true 2>stderr &
        wait_for_line stderr 'comparing the files'
        kill -INT $!
        wait_for_exit $!
        assert_status 130
        assert_nothing_is_left
    done
}

test_a_full_disk_is_named_and_leaves_no_part() {
    use_bed lab 3 1 2 1000
    two_remote_sites
    on s3h1 mount -t tmpfs -o size=1M small job
    head -c 3000000 /dev/zero >job/big
    assert_fails at_front -stage big touch ran
    assert_contains stderr 'staging to site "west" failed: cannot write big: No space left on device'
    assert_equal '' "$(on s3h1 ls -A "$PWD/job")"
    assert test ! -e disks/east/ran
    # The copy to east may have been stopped when the one to west failed.
    cp job/big disks/east
    on s1h1 mount -t tmpfs -o size=1M small job
    assert_fails at_front -collect big -collect small sh -c 'echo >small'
    assert_matches stderr 'collecting from site "east" failed: cannot write big: No space'
    assert_contains stderr 'Its files are still in'
    assert_equal small "$(on s1h1 ls -A "$PWD/job")"
}

test_links_never_lead_a_collected_file_out_of_the_directory() {
    use_bed lab 3 1 2 1000
    two_remote_sites
    mkdir outside
    echo mine >outside/file
    ln -s ../outside job/results
    ln -s ../outside/file job/out
    assert_fails at_front -collect results -collect out -collect link sh -c \
        'mkdir -p results; echo theirs | tee out >results/file; ln -sf out link'
    assert_contains stderr 'cannot write results/file: its path has a file or a link'
    assert_equal 'mine theirs theirs' "$(cat outside/* job/out job/link | paste -sd' ')"
    assert test ! -L job/link
}

test_a_job_at_one_site_stages_to_hosts_that_share_no_files() {
    use_bed lab 1 3 2 1000
    own_disk second s1h2
    cp "$(mpi_program launch/where)" job/app
    assert_succeeds on s1h1 "cd job && mpirun -rsh on -host s1h1,s1h2,s1h3 -wdir new -stage app \
        -collect 'out.*' sh -c './app >out.\$PMI_RANK'"
    assert_equal 3 "$(cat job/out.[0-2] | grep -c 'of 3 on')"
    assert test -x disks/second/new/app
    assert_empty stderr
    mkdir a b
    touch a/x b/x
    run mpirun -stage "$PWD/a/x" -stage "$PWD/b/x" true
    assert_status 2
    assert_contains stderr 'would both be named x'
}
